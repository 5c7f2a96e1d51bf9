#include "backend_cpu/cpu_backend.hpp"
#include "core/text.hpp"
#include "geometry/api/model_state.hpp"
#include "geometry/train/adapter_file.hpp"
#include "geometry/train/classes.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/head.hpp"
#include "schema/onnx_writer.hpp"

namespace regio {
namespace {

OnnxReadOptions read_options(const LoadOptions& options) {
  return {options.limits, options.data_directory, options.scratch_directory};
}

Model model_of(OnnxModel file, const LoadOptions& options) {
  return Model(std::make_shared<const Model::State>(
      TunedNetwork{std::move(file.network), std::move(file.source), options.limits}));
}

void check_threads(int threads) {
  if (threads < 0) fail("the number of threads is {}, but must be at least 0", threads);
}

}  // namespace

std::unique_ptr<Backend> make_backend(int threads) {
  check_threads(threads);
  return make_cpu_backend(threads);
}

Model::State::State(TunedNetwork tuned) : network(std::make_shared<const ReadyNetwork>(std::move(tuned))) {
  for (const Port* port : required_inputs(network->graph())) inputs.push_back(spec_of(*port));
  for (const Port& port : network->graph().outputs) outputs.push_back(spec_of(port));
}

std::unique_ptr<Backend> Model::State::shared_backend(int threads) const {
  check_threads(threads);
  const std::scoped_lock lock(mutex_);
  if (!first_backend_) first_backend_ = make_backend(1);
  return first_backend_->fork(threads);
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  return model_of(read_onnx_file(path, read_options(options)), options);
}

Model Model::from_bytes(std::span<const std::byte> bytes, const LoadOptions& options,
                        std::shared_ptr<const void> owner) {
  return model_of(read_onnx_buffer(bytes, read_options(options), std::move(owner)), options);
}

Model Model::from_descriptor(int descriptor, int64_t offset, int64_t size_bytes, const LoadOptions& options) {
  return model_of(read_onnx_descriptor(descriptor, offset, size_bytes, read_options(options)), options);
}

Model Model::with_adapter(const std::string& path) const {
  return Model(std::make_shared<const State>(with_adapter_file(state_->network->tuned(), path)));
}

void Model::save(const std::string& path) const { export_onnx(*state_->network, {}, path); }

void Model::check_destination(const std::string& path) const {
  check_onnx_destination(*state_->network->tuned().source, path);
}

const std::vector<TensorSpec>& Model::inputs() const { return state_->inputs; }

const std::vector<TensorSpec>& Model::outputs() const { return state_->outputs; }

const Metadata& Model::metadata() const { return state_->network->network().metadata; }

std::vector<std::string> Model::class_names() const { return recorded_classes(metadata()); }

bool Model::gives_probabilities() const {
  return end_of_output(GraphIndex(state_->network->graph()), "").activation != OutputEnd::Activation::None;
}

std::vector<std::string> Model::weight_names() const {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : state_->network->graph().initializers) names.push_back(name);
  return names;
}

Tensor Model::weight(const std::string& name) const {
  const Tensors& weights = state_->network->graph().initializers;
  if (!weights.contains(name)) fail("the model has no weight \"{}\"", name);
  return weights.at(name).clone();
}

}  // namespace regio
