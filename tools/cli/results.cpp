#include "results.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/os/path.hpp"
#include "job.hpp"
#include "regio/files.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<std::string>;

bool names_folder(const std::string& path) {
  std::error_code absent;
  return fs::is_directory(to_path(path), absent);
}

bool names_device(const std::string& path) {
  std::error_code absent;
  return fs::is_other(to_path(path), absent);
}

/// The same for every spelling of a path, whether or not it exists.
fs::path resolved(const std::string& path) {
  const fs::path whole = fs::weakly_canonical(fs::absolute(to_path(path)));
  return whole.has_filename() ? whole : whole.parent_path();
}

Paths adapter_files(const std::string& path, bool is_peft) {
  if (!is_peft || path.empty()) return {path};
  return {path + "/adapter_config.json", path + "/adapter_model.safetensors"};
}

Paths input_files(const Arguments& arguments, const Model& model) {
  Paths inputs = model.files();
  const auto add = [&](const Paths& more) { inputs.insert(inputs.end(), more.begin(), more.end()); };
  add(arguments.functions);
  add(adapter_files(arguments.adapter, names_folder(arguments.adapter)));
  add({arguments.model, arguments.train.loss.file, arguments.inputs, arguments.output_gradients});
  const std::string& tokenizer = arguments.data_options.tokenizer;
  add(language::Tokenizer::possible_files(tokenizer.empty() ? arguments.model : tokenizer));
  add(data::example_files(arguments.data));
  add(data::example_files(arguments.validation));
  return inputs;
}

Paths result_files(const Arguments& arguments) {
  Paths results = adapter_files(arguments.adapter_out, arguments.peft_format);
  results.insert(results.end(), {arguments.out, arguments.log, arguments.curve});
  const std::string& checkpoints = arguments.train.checkpoint_directory;
  if (!checkpoints.empty()) results.push_back(checkpoints + "/checkpoint.safetensors");
  std::erase_if(results, [](const std::string& path) { return path.empty() || names_device(path); });
  return results;
}

/// The one of `files` that writing `result` would replace, or null.
const std::string* replaced_by(const std::string& result, const Paths& files) {
  std::error_code absent;
  if (!fs::exists(to_path(result), absent)) return nullptr;
  const auto is_it = [&](const std::string& file) { return fs::equivalent(to_path(result), to_path(file), absent); };
  const auto found = std::ranges::find_if(files, is_it);
  return found == files.end() ? nullptr : &*found;
}

[[noreturn]] void refuse_result(const std::string& result, const std::string& reason) {
  throw Error(ErrorKind::Invalid, fmt::format("cannot write {}: {}. Choose another name.", result, reason));
}

}  // namespace

void check_outputs(const Arguments& arguments, const Model& model) {
  const bool has_peft_folder = arguments.peft_format && names_folder(arguments.adapter_out);
  std::error_code absent;
  if (arguments.peft_format && !has_peft_folder && fs::exists(to_path(arguments.adapter_out), absent)) {
    refuse_result(arguments.adapter_out, "it is a file, but PEFT's adapter is a folder");
  }
  std::string adapter = adapter_files(arguments.adapter_out, has_peft_folder).front();
  while (arguments.peft_format && adapter.size() > 1 && adapter.ends_with('/')) adapter.pop_back();
  for (const std::string& output : {arguments.out, adapter, arguments.log, arguments.curve}) {
    if (output.empty()) continue;
    const bool is_beside_folder = has_encoder(model) && output != arguments.out;  // such a model is saved as a folder
    is_beside_folder ? OutputFile::check_writable(output) : model.check_destination(output);
  }
  const Paths inputs = input_files(arguments, model);
  const Paths results = result_files(arguments);
  for (const std::string& result : results) {
    if (const std::string* input = replaced_by(result, inputs)) refuse_result(result, "it is the input " + *input);
  }

  Paths folders{arguments.train.checkpoint_directory, arguments.peft_format ? arguments.adapter_out : ""};
  std::erase(folders, "");
  std::set<fs::path> taken;
  for (const std::string& folder : folders) {
    const fs::path place = *taken.insert(resolved(folder)).first;
    if (place.filename().string().starts_with('.')) continue;  // which data sets skip
    const Paths data{arguments.data, arguments.validation};
    if (const std::string* root = replaced_by(place.parent_path().string(), data)) {
      refuse_result(folder, "it would be a class of " + *root);
    }
  }
  for (const std::string& result : results) {
    if (!taken.insert(resolved(result)).second) throw UsageError(fmt::format("{} is named for two results", result));
  }
}

std::string interrupted_path(const std::string& result, const Arguments& arguments, const Model& model) {
  if (result.empty() || names_device(result)) return "";
  Paths taken = input_files(arguments, model);
  for (const std::string& other : result_files(arguments)) taken.push_back(other);
  fs::path whole = to_path(result).lexically_normal();
  if (!whole.has_filename() || whole.filename() == "." || whole.filename() == "..") whole = resolved(result);
  for (int number = 1;; ++number) {
    const std::string mark = number == 1 ? ".interrupted" : fmt::format(".interrupted-{}", number);
    std::string path = fs::path(whole).replace_extension(to_path(mark + whole.extension().string())).string();
    const auto is_free = [&](const std::string& file) { return replaced_by(file, taken) == nullptr; };
    if (std::ranges::all_of(adapter_files(path, names_folder(path)), is_free)) return path;
  }
}

}  // namespace regio::cli
