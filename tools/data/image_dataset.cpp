#include <zlib.h>

#include <algorithm>
#include <filesystem>

#include "fail.hpp"
#include "image_recipe.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 16;

/// What systems and archivers leave beside people's files.
bool is_clutter(const fs::path& path) {
  const std::string name = lower_case(path.filename().string());
  return name.starts_with('.') || name == "__macosx" || name == "thumbs.db" || name == "desktop.ini" ||
         name == "@eadir" || name == "icon\r";
}

/// By its extension or, without a known one, by its content. Notes and annotations may lie among the photos.
bool is_meant_as_image(const fs::path& path) {
  constexpr std::string_view kExtensions[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif",
                                              ".avif", ".webp", ".gif", ".bmp",  ".tif", ".tiff"};
  if (std::count(std::begin(kExtensions), std::end(kExtensions), lower_case(path.extension().string())) > 0)
    return true;
  std::error_code failed;
  return fs::is_regular_file(path, failed) && looks_like_image(*File::open(path));
}

bool is_folder(const fs::path& path) {
  std::error_code failed;
  return fs::is_directory(path, failed);
}

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code failed;
  for (fs::directory_iterator entry(folder, failed); !failed && entry != fs::directory_iterator();
       entry.increment(failed)) {
    if (!is_clutter(entry->path())) entries.push_back(entry->path());
  }
  if (failed) fail(ErrorKind::Io, "cannot list {}: {}", folder.string(), failed.message());
  std::sort(entries.begin(), entries.end());
  return entries;
}

uint64_t scrambled(uint64_t seed, uint64_t row) {
  uint64_t bits = seed;
  for (const uint64_t addend : {uint64_t{0x9E3779B97F4A7C15}, row + 1, uint64_t{0}}) {
    bits = (bits + addend) * 0xD6E8FEB86659FD93;
    bits ^= bits >> 32;
  }
  return bits;
}

/// Every image is decoded once, which also finds the bad ones before training. The small copies go to a scratch file.
class ImageDataset : public Dataset {
 public:
  ImageDataset(const std::string& path, const Request& request)
      : recipe_(request), augments_(request.options.images.flip || request.options.images.crop) {
    request.labelled ? list_classes(path, request) : list_images(path, 0, 0);
    if (!others_.empty())
      request.note(fmt::format("Ignored {} files that are not images: {}.", others_.size(), quoted_list(others_, 3)));
    require_images(path);
    decode_all(request);
    if (request.labelled) require_images(path);
  }

  int64_t size() const override { return std::ssize(examples_); }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    const Tensor labels = read_labels(rows);
    const Tensor pixels = recipe_.new_batch(std::ssize(rows));
    Image image;
    for (int64_t k = 0; k < std::ssize(rows); ++k) {
      const Example& example = examples_[rows[k]];
      image.size = example.size;
      image.pixels.resize(3 * example.size.height * example.size.width);
      store_->read(example.offset_bytes, image.pixels.data(), std::ssize(image.pixels));
      recipe_.fill(image, augmentation ? std::optional(scrambled(*augmentation, rows[k])) : std::nullopt,
                   pixels.rows(k, k + 1));
    }
    return {{{recipe_.input(), pixels.cast(recipe_.type())}}, classes_.empty() ? Tensor() : labels};
  }

  Tensor read_labels(std::span<const int64_t> rows) override {
    std::vector<int64_t> labels;
    for (const int64_t row : rows) {
      if (row < 0 || row >= size()) fail("row {} is outside the {} examples", row, size());
      labels.push_back(examples_[row].label);
    }
    return Tensor::of<int64_t>({std::ssize(rows)}, labels);
  }

  bool augments() const override { return augments_; }
  std::vector<std::string> class_names() const override { return classes_; }
  Metadata metadata() const override { return recipe_.record(); }
  std::string describe(int64_t row) const override { return examples_.at(row).path; }
  std::optional<std::string> fingerprint() const override { return fingerprint_; }

 private:
  struct Example {
    std::string path;
    int64_t label = 0;
    ImageSize size;
    int64_t offset_bytes = 0;
  };

  void list_images(const fs::path& path, int64_t label, int depth) {
    if (!is_folder(path)) {
      depth == 0 || is_meant_as_image(path) ? examples_.push_back({path.string(), label})
                                            : others_.push_back(path.string());
      return;
    }
    for (fs::path above = path.parent_path(); depth > 0 && above.has_relative_path(); above = above.parent_path()) {
      std::error_code failed;
      if (fs::equivalent(path, above, failed)) fail("{} is a link to a folder that holds it", path.string());
    }
    if (depth > kDeepestFolder)
      fail(ErrorKind::Limit, "{} lies more than {} folders deep", path.string(), kDeepestFolder);
    for (const fs::path& entry : sorted_entries(path)) list_images(entry, label, depth + 1);
  }

  void list_classes(const std::string& root, const Request& request) {
    if (!is_folder(root)) fail("{} is one image. Give the folder that holds one folder for each class", root);
    std::vector<std::string> loose;
    for (const fs::path& entry : sorted_entries(root)) {
      if (is_folder(entry)) {
        list_images(entry, std::ssize(classes_), 1);
        classes_.push_back(entry.filename().string());
      } else if (is_meant_as_image(entry)) {
        loose.push_back(entry.filename().string());
      }
    }
    if (classes_.empty())
      fail("{} holds no class folders. Put the images of each class into a folder of its name", root);
    const auto is_split = [](const std::string& name) {
      return name == "train" || name == "val" || name == "valid" || name == "validation" || name == "test";
    };
    if (std::all_of(classes_.begin(), classes_.end(), is_split)) {
      fail("{} holds the splits {}, not classes. Give one of them", root, quoted_list(classes_));
    }
    if (!loose.empty())
      request.note(
          fmt::format("Ignored {} images outside the class folders: {}.", loose.size(), quoted_list(loose, 3)));
  }

  void require_images(const std::string& root) const {
    std::vector<bool> seen(classes_.size() + 1);
    for (const Example& example : examples_) seen[example.label] = true;
    std::vector<std::string> empty;
    for (size_t label = 0; label < classes_.size(); ++label) {
      if (!seen[label]) empty.push_back(classes_[label]);
    }
    if (!empty.empty()) {
      fail("{}: {} of the class folders are empty of readable images: {}. Fill or remove them", root, empty.size(),
           quoted_list(empty));
    }
    if (examples_.empty()) fail("{} holds no images", root);
  }

  void decode_all(const Request& request) {
    const Options& options = request.options;
    store_ = File::scratch(options.scratch_directory);
    std::map<std::string, std::vector<std::string>> unreadable;  // by the cause
    uLong crc = 0;
    for (Example& example : examples_) {
      if (options.on_progress) options.on_progress(&example - examples_.data(), size());
      Image image;
      try {
        image = read_image(
            *File::open(example.path), [&](ImageSize upright) { return recipe_.framing(upright); }, options.max_pixels);
      } catch (const Error& error) {
        unreadable[error.what()].push_back(example.path);
        continue;
      }
      example.size = image.size;
      example.offset_bytes = store_->size_bytes();
      store_->append(image.pixels.data(), std::ssize(image.pixels));
      crc = crc32_z(crc, image.pixels.data(), image.pixels.size());
    }
    if (options.on_progress) options.on_progress(size(), size());

    fingerprint_ = fmt::format("pixels {:08x} flip {} crop {}", crc, options.images.flip, options.images.crop);
    for (const auto& [key, value] : recipe_.record()) fingerprint_ += " " + value;
    if (unreadable.empty()) return;
    const int64_t total = size();
    const size_t count = std::erase_if(examples_, [](const Example& example) { return example.size.width == 0; });
    std::string causes;
    for (const auto& [cause, paths] : unreadable) {
      if (causes.size() < 2000) causes += fmt::format("\n  {}: {}", quoted_list(paths, 3), cause);
    }
    if (total == 1 && !options.images.skip_unreadable) fail("{}", causes.substr(3));
    if (!options.images.skip_unreadable)
      fail("{} of {} images cannot be read; --skip-bad-images leaves them out:{}", count, total, causes);
    request.note(fmt::format("Skipped {} of {} images:{}", count, total, causes));
  }

  ImageRecipe recipe_;
  bool augments_;
  std::vector<std::string> classes_;
  std::vector<Example> examples_;
  std::vector<std::string> others_;
  std::shared_ptr<File> store_;
  std::string fingerprint_;
};

}  // namespace

std::unique_ptr<Dataset> open_image_dataset(const std::string& path, const Request& request) {
  return std::make_unique<ImageDataset>(path, request);
}

}  // namespace regio::data
