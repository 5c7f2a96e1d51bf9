// Where the hub puts a model's files.
#include <algorithm>
#include <set>

#include "core/os/directory.hpp"
#include "core/os/path.hpp"
#include "core/text.hpp"
#include "tools/libregio/folder/folder.hpp"
#include "tools/libregio/folder/settings.hpp"

namespace regio {
namespace {

constexpr std::string_view kOnnxExtension = ".onnx";

/// How exporters mark a variant of a model, in its file's name or its subfolder's. The lowest rank is the most exact.
struct Variant {
  std::string_view mark;
  int rank;
};
constexpr Variant kVariants[] = {
    {"fp32", 1}, {"O1", 2},    {"O2", 3},    {"O3", 4},     {"fp16", 5}, {"O4", 6},   {"bf16", 7}, {"quant", 8},
    {"int8", 8}, {"uint8", 8}, {"qint8", 8}, {"quint8", 8}, {"q8", 8},   {"int4", 9}, {"q4", 9},   {"bnb4", 9},
};

struct Candidate {
  std::string path;   ///< From the model's folder.
  std::string model;  ///< Its name without the mark of a variant.
  int rank = 0;
};

Candidate candidate_of(const std::string& subfolder, const std::string& name) {
  const std::string stem = name.substr(0, name.size() - kOnnxExtension.size());
  for (size_t at = stem.find_first_of("_-."); at != std::string::npos; at = stem.find_first_of("_-.", at + 1)) {
    for (const Variant& variant : kVariants) {
      if (stem.substr(at + 1).starts_with(variant.mark)) return {subfolder + name, stem.substr(0, at), variant.rank};
    }
  }
  return {subfolder + name, stem};
}

bool is_directory(const std::string& path) {
  const std::optional<FileStatus> status = path_status(path);
  return status && status->kind == FileKind::Directory;
}

std::set<std::string> names_in(const std::string& directory) {
  std::set<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator at(to_path(directory), error), end; at != end; at.increment(error)) {
    const std::u8string name = at->path().filename().u8string();
    names.emplace(name.begin(), name.end());
  }
  if (error) fail(ErrorKind::Io, "cannot open {}: {}", directory, error.message());
  return names;
}

}  // namespace

std::string model_file_of(const std::string& path) {
  if (!is_directory(path)) return path;
  const std::string folder = path.ends_with('/') ? path : path + "/";
  std::vector<Candidate> all;
  for (const std::string subfolder : {"", "onnx/"}) {
    if (!is_directory(folder + subfolder)) continue;
    for (const std::string& name : names_in(folder + subfolder)) {
      if (name.ends_with(kOnnxExtension) && !name.starts_with('.')) all.push_back(candidate_of(subfolder, name));
    }
  }
  if (all.empty())
    fail("{} is a directory without an .onnx file, in itself or in onnx/. Export the model to ONNX", path);

  // The hub's name wins over others, such as that of a tuned file which was saved there.
  if (std::ranges::count(all, "model", &Candidate::model) > 0)
    std::erase_if(all, [](const Candidate& file) { return file.model != "model"; });
  const Candidate best = *std::ranges::min_element(all, {}, &Candidate::rank);
  const auto is_rival = [&](const Candidate& file) {
    return file.model != best.model || (file.rank == best.rank && file_name_of(file.path) != file_name_of(best.path));
  };
  if (std::ranges::none_of(all, is_rival)) return folder + best.path;
  std::vector<std::string> paths(all.size());
  std::ranges::transform(all, paths.begin(), &Candidate::path);
  fail("{} holds several models, or a model of several files: {}. Name one of them", path, joined(paths));
}

std::vector<std::string> folders_of(const std::string& file) {
  const std::string folder = directory_of(file);
  const std::string whole = resolved_path(folder);
  const std::string name = file_name_of(whole);
  if (name == "onnx" || name == "quantized" || std::ranges::count(kVariants, name, &Variant::mark) > 0)
    return {folder, directory_of(whole)};
  return {folder};
}

}  // namespace regio
