#include "sources.hpp"

namespace regio::data {
namespace {

Request request_for(const Model& model, const Options& options, bool labelled) {
  Metadata recorded = options.like;
  recorded.insert(model.metadata().begin(), model.metadata().end());
  return {model.inputs(), model.outputs(), recorded, labelled, options};
}

}  // namespace

std::unique_ptr<Dataset> open_source(const std::string& path, const Request& request) {
  return open_array_dataset(File::open(path), request);
}

std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, true));
}

std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, false));
}

}  // namespace regio::data
