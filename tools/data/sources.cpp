#include "sources.hpp"

#include <filesystem>

#include "array_file.hpp"
#include "image.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

Request request_for(const Model& model, const Options& options, bool labelled) {
  Metadata recorded = options.like;
  recorded.insert(model.metadata().begin(), model.metadata().end());
  return {model.inputs(), model.outputs(), recorded, labelled, options};
}

}  // namespace

std::unique_ptr<Dataset> open_source(const std::string& path, const Request& request) {
  std::error_code absent;
  if (std::filesystem::is_directory(path, absent)) return open_image_dataset(path, request);
  const std::shared_ptr<const File> file = File::open(path);
  if (looks_like_image(*file)) return open_image_dataset(path, request);
  // Content decides. The extension only picks the right complaint about a file that is no such thing.
  const std::string extension = lower_case(std::filesystem::path(path).extension().string());
  if (holds_arrays(*file) || extension == ".npz" || extension == ".npy" || extension == ".safetensors") {
    return open_array_dataset(file, request);
  }
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".png") return open_image_dataset(path, request);
  return open_csv_dataset(file, request);
}

std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, true));
}

std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, false));
}

}  // namespace regio::data
