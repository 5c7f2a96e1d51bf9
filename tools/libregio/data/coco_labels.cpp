// COCO's JSON: lists of images, categories and annotations, whose boxes are a corner and a size in pixels.
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "box_labels.hpp"
#include "core/os/path.hpp"
#include "csv_numbers.hpp"
#include "fail.hpp"
#include "image.hpp"
#include "text_reader.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

namespace fs = std::filesystem;
using CocoJson = nlohmann::json;

/// Feeds the parser piece by piece. One without a reader is the end.
struct TextIterator {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  TextReader* reader = nullptr;

  char operator*() const { return static_cast<char>(reader->peek()); }
  TextIterator& operator++() {
    reader->take();
    return *this;
  }
  bool operator==(const TextIterator& other) const { return is_at_end() == other.is_at_end(); }
  bool is_at_end() const { return reader == nullptr || reader->peek() == TextReader::kEnd; }
};

struct CocoAnnotation {
  std::string id;
  std::string category;
  std::array<double, 4> box{};  ///< NaN if it has none.
};

struct CocoImage {
  std::string id;
  std::string file;
  ImageSize size;  ///< As the labelling tool saw it; 0 if the file does not say.
};

struct CocoCategory {
  std::string id;
  std::string name;
  std::string parent;
};

/// Tools write ids as numbers or as text.
std::string text_at(const CocoJson& object, const char* key) {
  const auto value = object.find(key);
  if (value == object.end() || value->is_null()) return "";
  if (value->is_number_float()) return fmt::format("{}", value->get<double>());
  return value->is_string() ? value->get<std::string>() : value->dump();
}

double number_of(const CocoJson& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_string()) return parse_number(value.get<std::string>()).value_or(NAN);
  return value.is_number() ? value.get<double>() : NAN;
}

/// What is needed of the file. Each item is dropped once it is read, and outlines, which are most of it, are not kept.
struct CocoFile {
  std::vector<CocoImage> images;
  std::vector<CocoCategory> categories;
  std::map<std::string, std::vector<CocoAnnotation>> annotations;  ///< By the image's id.
  int64_t crowds = 0;

  CocoFile(const std::string& path, const Options& options) {
    using Event = CocoJson::parse_event_t;
    TextReader reader(File::open(path), options.encoding);
    std::string list;
    const auto keeps = [&](int depth, Event event, const CocoJson& parsed) {
      if (event == Event::key && depth == 1) list = parsed.get<std::string>();
      if (event == Event::key) return parsed != "segmentation";
      if (event != Event::object_end || depth != 2) return true;
      add(list, parsed);
      return false;
    };
    try {
      std::ignore = CocoJson::parse(TextIterator{&reader}, TextIterator{}, keeps);
    } catch (const CocoJson::exception& error) {
      const std::string_view what = error.what();
      fail("{}", what.substr(what.find("] ") + 2, 300));
    }
    if (images.empty() || categories.empty())
      fail("it is not COCO's JSON, which lists \"images\", \"annotations\" and \"categories\"");
  }

  void add(const std::string& list, const CocoJson& item) {
    const auto number = [&](const char* key) { return item.contains(key) ? number_of(item[key]) : 0; };
    const auto side = [&](const char* key) { return number(key) > 0 ? std::llround(std::min(number(key), 1e9)) : 0; };
    const std::string id = text_at(item, "id");
    if (list == "images") images.push_back({id, text_at(item, "file_name"), {side("height"), side("width")}});
    if (list == "categories") categories.push_back({id, text_at(item, "name"), text_at(item, "supercategory")});
    if (list != "annotations") return;
    if (number("iscrowd") > 0 || number("ignore") > 0) {
      ++crowds;
      return;
    }
    CocoAnnotation annotation{id, text_at(item, "category_id")};
    const bool has_box = item.contains("bbox") && item["bbox"].is_array() && item["bbox"].size() == 4;
    for (size_t k = 0; k < 4; ++k) annotation.box[k] = has_box ? number_of(item["bbox"][k]) : NAN;
    annotations[text_at(item, "image_id")].push_back(std::move(annotation));
  }
};

/// Where the photos are, and whether their names lose the folders that the labelling tool had them in.
struct PhotoFolder {
  fs::path path;
  bool drops_folders = false;

  fs::path of(const CocoImage& image) const {
    const fs::path name = written_path(image.file);
    return path / (drops_folders ? name.filename() : name);
  }
};

/// The usual place that holds most of the photos. Splits may use the same names, so one that is called after the file,
/// as val2017 is after instances_val2017.json, comes first.
PhotoFolder find_photos(const fs::path& file, const std::vector<CocoImage>& images) {
  const std::string stem = file.stem().string();
  std::vector<std::string> splits{stem.substr(stem.find_last_of("_-.") + 1), stem.substr(0, stem.find_first_of("_-.")),
                                  stem};
  if (splits[0].starts_with("val")) splits.insert(splits.end(), {"val", "valid", "validation"});
  splits.emplace_back();
  PhotoFolder best{file.parent_path()};
  int64_t most = 0;
  for (const bool drops_folders : {false, true}) {
    for (const std::string& name : splits) {
      for (const fs::path& root : {file.parent_path(), file.parent_path() / ".."}) {
        const fs::path split = to_path(name);
        for (const fs::path& path : {root / split, root / "images" / split, root / split / "images",
                                     root / split / "data", root / split / "JPEGImages"}) {
          if (!is_folder(path / ".")) continue;
          PhotoFolder folder{path, drops_folders};
          const int64_t count = std::ranges::count_if(images, [&](auto& each) { return is_present(folder.of(each)); });
          if (count == std::ssize(images)) return folder;
          if (count > most) std::tie(best, most) = std::pair(folder, count);
        }
      }
    }
  }
  return best;
}

/// The picture on which the boxes were drawn.
struct LabelledView {
  ImageSize size;
  Orientation to_upright;

  /// Tools that know EXIF state the upright size, and others the stored one. A photo may have been scaled since.
  static LabelledView of(const CocoImage& image, const ImageHeader& header) {
    const ImageSize upright = header.orientation.turned(header.size);
    const ImageSize stated = image.size;
    if (stated.height == 0 || stated.width == 0) return {upright};
    const auto is_like = [&](ImageSize own) {
      const int64_t rounding = std::max(own.height + own.width, stated.height + stated.width);
      return std::abs(own.height * stated.width - own.width * stated.height) <= rounding;
    };
    if (is_like(upright)) return {stated};
    if (is_like(header.size)) return {stated, header.orientation};
    fail("image {}: it is said to be {} wide and {} high, but {} is {} wide and {} high", image.id, stated.width,
         stated.height, image.file, upright.width, upright.height);
  }

  std::array<double, 4> fractions_of(const std::array<double, 4>& box) const {
    const auto along = [](double start, double extent, int64_t side, bool is_mirrored) {
      const double first = start / static_cast<double>(side);
      const double last = (start + extent) / static_cast<double>(side);
      return is_mirrored ? std::pair(1 - last, 1 - first) : std::pair(first, last);
    };
    auto x = along(box[0], box[2], size.width, to_upright.mirror_columns);
    auto y = along(box[1], box[3], size.height, to_upright.mirror_rows);
    if (to_upright.transpose) std::swap(x, y);
    return {x.first, y.first, x.second, y.second};
  }
};

class CocoReader {
 public:
  CocoReader(const std::string& path, const Request& request)
      : path_(path), request_(request), file_(path, request.options) {}

  BoxLabels read() && {
    number_classes();
    refuse_fractions();
    const PhotoFolder folder = find_photos(to_path(path_), file_.images);
    std::set<std::string> ids;
    for (const CocoImage& image : file_.images) {
      if (!ids.insert(image.id).second) fail("two images have the id {}", image.id);
      try {
        labels_.photos.push_back(photo_of(image, folder.of(image)));
      } catch (const Error& error) {
        labels_.faults.add(path_, error.what());
      }
      file_.annotations.erase(image.id);
    }
    for (const auto& [image, some] : file_.annotations)
      labels_.faults.add(fmt::format("{}: annotation {}", path_, some[0].id),
                         fmt::format("no image has the id {}", image));
    if (file_.crowds > 0) request_.note(fmt::format("Ignored {} crowds in {}.", file_.crowds, path_));
    if (!flat_.empty())
      request_.note(fmt::format("Ignored the annotations {} of {}, which have no area.", quoted_list(flat_), path_));
    return std::move(labels_);
  }

 private:
  void number_classes() {
    std::set<std::string> used;
    for (const auto& [image, some] : file_.annotations) {
      for (const CocoAnnotation& annotation : some) used.insert(annotation.category);
    }
    std::vector<CocoCategory>& all = file_.categories;
    std::ranges::stable_sort(all, {}, [](const CocoCategory& each) { return std::pair(each.id.size(), each.id); });
    for (const CocoCategory& category : all) {
      // Roboflow lists the name of the whole set as a category.
      const auto is_child = [&](const CocoCategory& other) {
        return other.parent == category.name && category.parent != category.name;
      };
      if (!used.contains(category.id) && std::ranges::any_of(all, is_child)) continue;
      if (category.name.empty()) fail("category {} has no name", category.id);
      if (!labels_by_id_.emplace(category.id, static_cast<int32_t>(labels_.classes.size())).second)
        fail("two categories have the id {}", category.id);
      labels_.classes.push_back(category.name);
    }
  }

  void refuse_fractions() const {
    const auto is_fraction = [](double number) { return number <= 1; };
    for (const auto& [image, some] : file_.annotations) {
      if (!std::ranges::all_of(some, [&](auto& each) { return std::ranges::all_of(each.box, is_fraction); })) return;
    }
    if (file_.annotations.empty()) return;
    fail("annotation {}: its bbox, like all the others, holds fractions, but COCO's are in pixels",
         file_.annotations.begin()->second[0].id);
  }

  LabelledPhoto photo_of(const CocoImage& image, const fs::path& path) {
    LabelledPhoto photo{path.string()};
    if (image.file.empty()) fail("image {}: it has no file_name", image.id);
    if (!is_present(path)) fail("image {}: there is no photo {}", image.id, photo.path);
    const ImageHeader header = within(fmt::format("image {}: {}", image.id, photo.path),
                                      [&] { return read_image_header(*File::open(photo.path), request_.options); });
    const LabelledView view = LabelledView::of(image, header);
    for (const CocoAnnotation& annotation : file_.annotations[image.id]) {
      const std::array<double, 4>& box = annotation.box;
      const auto label = labels_by_id_.find(annotation.category);
      if (label == labels_by_id_.end())
        fail("annotation {}: its class is unknown: no category has the id {}", annotation.id, annotation.category);
      if (!std::isfinite(box[0] + box[1] + box[2] + box[3]) || box[2] < 0 || box[3] < 0)
        fail("annotation {}: it needs a bbox of 4 numbers: left, top, width and height", annotation.id);
      if (box[2] == 0 || box[3] == 0) {  // as a few of COCO's own are
        flat_.push_back(annotation.id);
        continue;
      }
      const std::optional<BoxLabel> inside = box_within_photo(label->second, view.fractions_of(box));
      if (!inside) {
        fail("annotation {}: the box at ({}, {}), {} wide and {} high, lies outside {}, which is {} wide and {} high",
             annotation.id, box[0], box[1], box[2], box[3], image.file, view.size.width, view.size.height);
      }
      photo.boxes.push_back(*inside);
    }
    return photo;
  }

  std::string path_;
  const Request& request_;
  CocoFile file_;
  std::map<std::string, int32_t> labels_by_id_;
  std::vector<std::string> flat_;
  BoxLabels labels_;
};

}  // namespace

BoxLabels read_coco_labels(const std::string& path, const Request& request) {
  return within(path, [&] { return CocoReader(path, request).read(); });
}

}  // namespace regio::data
