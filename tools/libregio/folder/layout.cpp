// Where the hub puts a model's files.
#include <algorithm>

#include "core/os/directory.hpp"
#include "core/text.hpp"
#include "schema/listing.hpp"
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

  /// Its path without the model's name.
  std::string variant() const { return std::string(path).erase(path.find('/') + 1, model.size()); }
};

constexpr std::string_view kEncoderFile = "encoder_model";
/// What a tuned folder takes along. Other files there may be the user's own, such as data.
// clang-format off
constexpr const char* kSettingsFiles[] = {
    "config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json", "ort_config.json",
    "quantize_config.json", "quant_config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "normalizer.json", "vocab.json", "vocab.txt", "merges.txt", "chat_template.jinja",
    "tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "source.spm", "target.spm"};
// clang-format on

Candidate candidate_of(const std::string& subfolder, const std::string& name) {
  const std::string stem = name.substr(0, name.size() - kOnnxExtension.size());
  for (size_t at = stem.find_first_of("_-."); at != std::string::npos; at = stem.find_first_of("_-.", at + 1)) {
    for (const Variant& variant : kVariants) {
      if (stem.substr(at + 1).starts_with(variant.mark)) return {subfolder + name, stem.substr(0, at), variant.rank};
    }
  }
  return {subfolder + name, stem};
}

std::vector<Candidate> candidates_in(const std::string& folder) {
  std::vector<Candidate> all;
  for (const std::string subfolder : {"", "onnx/"}) {
    for (const std::string& name : names_in(folder + subfolder)) {
      if (name.ends_with(kOnnxExtension) && !name.starts_with('.')) all.push_back(candidate_of(subfolder, name));
    }
  }
  return all;
}

/// The most exact file of this model whose path is `encoder`'s with the model's name, or of all if that is null.
const Candidate* best_of(const std::vector<Candidate>& all, std::string_view model, const Candidate* encoder) {
  const Candidate* best = nullptr;
  for (const Candidate& file : all) {
    const bool fits = file.model == model && (encoder == nullptr || file.variant() == encoder->variant());
    if (fits && (best == nullptr || file.rank < best->rank)) best = &file;
  }
  return best;
}

/// The decoder's files, in the variant of `encoder` unless that is null.
std::vector<std::string> decoder_files(const std::vector<Candidate>& all, const Candidate* encoder) {
  const Candidate* merged = best_of(all, "decoder_model_merged", encoder);
  const Candidate* first = best_of(all, "decoder_model", encoder);
  if (merged != nullptr && (first == nullptr || merged->rank <= first->rank)) return {merged->path};
  if (first == nullptr) return {};
  const Candidate* cached = best_of(all, "decoder_with_past_model", first);
  return cached == nullptr ? std::vector{first->path} : std::vector{first->path, cached->path};
}

}  // namespace

ModelFiles joined_files_of(const std::string& path) {
  if (!is_directory(path)) return {};
  ModelFiles files{path.ends_with('/') ? path : path + "/"};
  const std::vector<Candidate> all = candidates_in(files.folder);
  if (std::ranges::count(all, "model", &Candidate::model) > 0) return {};
  const Candidate* encoder = nullptr;
  for (const Candidate& file : all) {
    if (file.model != kEncoderFile || decoder_files(all, &file).empty()) continue;
    if (encoder == nullptr || file.rank < encoder->rank) encoder = &file;
  }
  // Without a variant that has both, the folder holds a mix on purpose, such as a float encoder and a 4-bit decoder.
  files.networks = decoder_files(all, encoder);
  if (encoder == nullptr) encoder = best_of(all, kEncoderFile, nullptr);
  if (encoder == nullptr || files.networks.empty()) return {};
  files.networks.insert(files.networks.begin(), encoder->path);
  for (const char* subfolder : {"", "onnx/"}) {
    for (const char* name : kSettingsFiles) {
      const std::string file = text("{}{}", subfolder, name);
      (path_status(files.folder + file) ? files.settings : files.absent_settings).push_back(file);
    }
  }
  return files;
}

std::string model_file_of(const std::string& path) {
  if (!is_directory(path)) return path;
  const std::string folder = path.ends_with('/') ? path : path + "/";
  std::vector<Candidate> all = candidates_in(folder);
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
