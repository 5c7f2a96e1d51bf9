// Finding the images, sounds or recordings in a folder.
#pragma once

#include <filesystem>

#include "sources.hpp"

namespace regio::data {

enum class Medium { None, Image, Sound, Recording };

struct MediaFile {
  std::string path;  ///< Of an example in memory, its name.
  Medium medium = Medium::None;
  int64_t label = 0;
};

struct MediaFiles {
  std::string root;
  Medium medium = Medium::Image;
  std::vector<MediaFile> files;
  std::vector<std::string> classes;  ///< Empty unless the labels are names.

  /// Such as "images".
  const char* plural() const;
  /// Throws unless there is a file, and one of each class.
  void require_examples() const;
};

bool is_folder(const std::filesystem::path& path);
bool is_present(const std::filesystem::path& path);
/// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);
/// A path as a file of settings gives it, which may come from Windows or start with "~/".
std::filesystem::path written_path(std::string text);
/// Without what systems and archivers leave beside people's files.
std::vector<std::filesystem::path> sorted_entries(const std::filesystem::path& folder);
/// Likewise, at any depth and of any medium.
std::vector<MediaFile> files_under(const std::filesystem::path& folder);

/// Image or Sound if the start of the file shows that, even in a format that cannot be read, or else if its extension
/// does. Otherwise None.
Medium medium_of(const File& file);
Medium medium_by_extension(const std::string& path);

/// The files in the class folders of `root`; without labels, all under it, or that file itself. Where images and sounds
/// lie together, the model's input chooses. Tables and arrays count only where there are neither.
MediaFiles list_media(const std::string& root, const Request& request);

}  // namespace regio::data
