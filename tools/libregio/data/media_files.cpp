#include "media_files.hpp"

#include <algorithm>
#include <cstdlib>

#include "array_file.hpp"
#include "class_list.hpp"
#include "core/os/path.hpp"
#include "fail.hpp"
#include "image.hpp"
#include "split_names.hpp"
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

/// By its extension or, without a known one, by its content. Notes and annotations may lie among the examples.
MediaFile classified(const fs::path& path, int64_t label) {
  MediaFile file{path.string(), medium_by_extension(path.string()), label};
  std::error_code failed;
  if (file.medium == Medium::None && fs::is_regular_file(path, failed)) {
    file.medium = medium_of(*File::open(file.path));
  }
  return file;
}

void list_under(const fs::path& path, int64_t label, int depth, std::vector<MediaFile>& files) {
  if (!is_folder(path)) return files.push_back(classified(path, label));
  for (fs::path above = path.parent_path(); depth > 0 && above.has_relative_path(); above = above.parent_path()) {
    std::error_code failed;
    if (fs::equivalent(path, above, failed)) fail("{} is a link to a folder that holds it", path.string());
  }
  if (depth > kDeepestFolder)
    fail(ErrorKind::Limit, "{} lies more than {} folders deep", path.string(), kDeepestFolder);
  for (const fs::path& entry : sorted_entries(path)) list_under(entry, label, depth + 1, files);
}

void list_class_folders(const Request& request, MediaFiles& media) {
  const std::string& root = media.root;
  if (!is_folder(to_path(root))) fail("{} is one example. Give the folder that holds one folder for each class", root);
  ClassList classes(request.classes);
  std::vector<fs::path> folders;
  std::vector<std::string> loose;
  for (const fs::path& entry : sorted_entries(to_path(root))) {
    if (is_folder(entry)) {
      classes.add(folders.emplace_back(entry).filename().string());
    } else if (const Medium medium = classified(entry, 0).medium; medium == Medium::Image || medium == Medium::Sound) {
      loose.push_back(entry.filename().string());
    }
  }
  if (folders.empty()) fail("{} holds no class folders. Put the files of each class into a folder of its name", root);
  media.classes = classes.finish();
  if (const std::vector<std::string> splits = splits_among(media.classes); !splits.empty()) {
    fail("{} holds the splits {}, not classes. Give one of them, or rename them if they are classes", root,
         quoted_list(splits));
  }
  for (const fs::path& folder : folders)
    list_under(folder, classes.number_of(folder.filename().string()), 1, media.files);
  std::stable_sort(media.files.begin(), media.files.end(), [](auto& a, auto& b) { return a.label < b.label; });
  if (loose.empty()) return;
  request.note(fmt::format("Ignored {} files outside the class folders: {}.", loose.size(), quoted_list(loose, 3)));
}

Medium medium_to_read(const std::vector<MediaFile>& files, const Request& request) {
  const auto holds = [&](Medium medium) {
    return std::any_of(files.begin(), files.end(), [&](const MediaFile& file) { return file.medium == medium; });
  };
  if (holds(Medium::Image) != holds(Medium::Sound)) return holds(Medium::Image) ? Medium::Image : Medium::Sound;
  if (!holds(Medium::Image) && holds(Medium::Recording)) return Medium::Recording;
  const bool too_few_axes = !request.inputs.empty() && request.inputs[0].shape.value_or(Shape(4)).size() < 4;
  return too_few_axes ? Medium::Sound : Medium::Image;
}

/// Whether the file starts as a sound does, even one of a format that cannot be read.
bool looks_like_sound(const File& file) {
  using std::string_view_literals::operator""sv;
  // '?' is any byte.
  constexpr std::string_view kStarts[] = {
      "RIFF????WAVE", "RIFX????WAVE", "RF64????WAVE", "riff.\x91\xCF\x11", "FORM????AIFF", "FORM????AIFC", "fLaC",
      "OggS",         "caff\0"sv,     ".snd\0"sv,     "NIST_1A\n",         "ID3?\0"sv,     "????ftypM4A ", "#!AMR"};
  const std::string start = file.start(4096);
  const auto starts_it = [&](std::string_view pattern) {
    return pattern.size() <= start.size() &&
           std::equal(pattern.begin(), pattern.end(), start.begin(),
                      [](char wanted, char byte) { return wanted == '?' || wanted == byte; });
  };
  // MPEG without a tag starts with eleven ones. So does UTF-16's mark, and text in other encodings, which has no zeros.
  const bool is_mpeg =
      starts_it("\xFF?") && (start[1] & 0xE0) == 0xE0 && start[1] != '\xFE' && start.find('\0') != std::string::npos;
  return is_mpeg || std::ranges::any_of(kStarts, starts_it);
}

}  // namespace

bool is_folder(const fs::path& path) {
  std::error_code failed;
  return fs::is_directory(path, failed);
}

bool is_present(const fs::path& path) {
  std::error_code failed;
  return fs::exists(path, failed);
}

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

fs::path written_path(std::string text) {
  std::ranges::replace(text, '\\', '/');
  const char* home = std::getenv("HOME");
  return to_path(text.starts_with("~/") && home != nullptr ? home + text.substr(1) : text);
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

std::vector<MediaFile> files_under(const fs::path& folder) {
  std::vector<MediaFile> files;
  list_under(folder, 0, 0, files);
  return files;
}

Medium medium_of(const File& file) {
  if (looks_like_image(file)) return Medium::Image;
  if (holds_arrays(file)) return Medium::None;
  if (looks_like_sound(file)) return Medium::Sound;
  const Medium named = medium_by_extension(file.name());
  return named == Medium::Recording ? Medium::None : named;
}

std::vector<std::string> example_files(const std::string& path) {
  if (!is_folder(to_path(path))) return {path};
  std::vector<std::string> paths;
  for (MediaFile& file : files_under(to_path(path))) {
    if (file.medium != Medium::None) paths.push_back(std::move(file.path));
  }
  return paths;
}

Medium medium_by_extension(const std::string& path) {
  constexpr std::string_view kImages[] = {".jpg",  ".jpeg", ".jpe", ".jfif", ".png", ".heic", ".heif",
                                          ".avif", ".webp", ".gif", ".bmp",  ".tif", ".tiff"};
  constexpr std::string_view kSounds[] = {".wav",  ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif",
                                          ".aiff", ".aifc", ".caf",  ".m4a", ".aac", ".wma",  ".amr"};
  const std::string extension = extension_of(to_path(path));
  if (std::count(std::begin(kImages), std::end(kImages), extension) > 0) return Medium::Image;
  if (extension == ".csv" || extension == ".tsv" || extension == ".npy") return Medium::Recording;
  return std::count(std::begin(kSounds), std::end(kSounds), extension) > 0 ? Medium::Sound : Medium::None;
}

const char* MediaFiles::plural() const {
  if (medium == Medium::Recording) return "recordings";
  return medium == Medium::Sound ? "sounds" : "images";
}

void MediaFiles::require_examples() const {
  std::vector<bool> seen(classes.size() + 1);
  for (const MediaFile& file : files) seen[file.label] = true;
  std::vector<std::string> empty;
  for (size_t label = 0; label < classes.size(); ++label) {
    if (!seen[label]) empty.push_back(classes[label]);
  }
  if (!empty.empty()) {
    fail("{}: {} of the class folders are empty of readable {}: {}. Fill or remove them", root, empty.size(), plural(),
         quoted_list(empty));
  }
  if (files.empty()) fail("{} holds no {}", root, plural());
}

MediaFiles list_media(const std::string& root, const Request& request) {
  MediaFiles media{root};
  if (request.labelled) {
    list_class_folders(request, media);
  } else {
    list_under(to_path(root), 0, 0, media.files);
  }
  if (media.files.size() == 1 && !is_folder(to_path(root))) {  // whatever it is called
    const Medium shown = medium_of(*File::open(root));
    if (shown != Medium::None) media.files[0].medium = shown;
  }
  media.medium = medium_to_read(media.files, request);
  std::vector<std::string> others;
  for (const MediaFile& file : media.files) {
    if (file.medium != media.medium) others.push_back(file.path);
  }
  std::erase_if(media.files, [&](const MediaFile& file) { return file.medium != media.medium; });
  if (!others.empty()) {
    request.note(
        fmt::format("Ignored {} files that are not {}: {}.", others.size(), media.plural(), quoted_list(others, 3)));
  }
  media.require_examples();
  return media;
}

}  // namespace regio::data
