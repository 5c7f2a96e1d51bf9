#include "drawings.hpp"

#include <fmt/format.h>

#include "core/os/path.hpp"
#include "regio/memory.hpp"

namespace regio::cli {
namespace {

namespace fs = std::filesystem;

std::string in_small_letters(std::string name) {
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return name;
}

/// The same for every spelling of a path, also on a disk that ignores case.
std::string identity_of(const fs::path& path) {
  std::error_code failed;
  return in_small_letters(fs::weakly_canonical(fs::absolute(path), failed).string());
}

}  // namespace

Drawings::Drawings(const Arguments& arguments, const Model& model) : arguments_(arguments) {
  if (arguments.drawings.empty()) return;
  if (!model.finds_boxes()) {
    throw Error(ErrorKind::Invalid, fmt::format("--draw draws a detector's boxes, but {} finds none", arguments.model));
  }
  for (const std::string& path : arguments.files) {
    for (const std::string& file : data::example_files(path)) taken_.insert(identity_of(to_path(file)));
  }
  std::error_code failed;
  fs::create_directories(to_path(arguments.drawings), failed);
  if (failed) {
    throw Error(ErrorKind::Io, fmt::format("cannot make the folder {}: {}", arguments.drawings, failed.message()));
  }
}

void Drawings::add(const Dataset& examples, int64_t row, const Prediction& prediction) {
  if (arguments_.drawings.empty()) return;
  const std::string photo = examples.describe(row);
  if (!prediction.boxes || !examples.placement(row)) {
    throw Error(ErrorKind::Invalid, fmt::format("--draw needs a photo and its boxes, which {} does not give", photo));
  }
  open_within_budget(arguments_.train.memory_budget_bytes,
                     [&] { data::draw_boxes(photo, *prediction.boxes, free_path(photo), arguments_.data_options); });
}

std::string Drawings::free_path(const std::string& photo) {
  const fs::path own = to_path(photo);
  const std::string kind = in_small_letters(own.extension().string());
  const std::string extension = kind == ".png" || kind == ".jpg" || kind == ".jpeg" ? own.extension().string() : ".jpg";
  for (int64_t number = 1;; ++number) {
    const std::string mark = number == 1 ? "" : fmt::format(".boxes{}", number == 2 ? "" : std::to_string(number - 1));
    const fs::path path =
        to_path(arguments_.drawings) / to_path(fmt::format("{}{}{}", own.stem().string(), mark, extension));
    if (taken_.insert(identity_of(path)).second) return path.string();
  }
}

}  // namespace regio::cli
