#include <algorithm>

#include "backend_cpu/cpu_backend.hpp"
#include "core/parts.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/edit/export/adapter_file.hpp"
#include "tools/libregio/edit/export/folder_export.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/folder/folder.hpp"
#include "tools/libregio/recipe/probe/detector_kind.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

OnnxReadOptions read_options(const LoadOptions& options) {
  return {options.limits, options.data_directory, options.scratch_directory};
}

Model loaded(TunedNetwork tuned, const char* path) {
  tuned.stored_weights = std::make_shared<const Tensors>(tuned.network.graph.initializers);
  if constexpr (!kFoldersPart.is_built) return Model(std::make_shared<const Model::State>(std::move(tuned)));
  return model_in_folder(std::move(tuned), path);
}

Model joined_model(const ModelFiles& files, const LoadOptions& options) {
  std::vector<OnnxModel> networks;
  networks.reserve(files.networks.size());
  for (const std::string& name : files.networks)
    networks.push_back(read_onnx_file(files.folder + name, read_options(options)));
  return loaded(join_networks(files, networks, options.limits), (files.folder + files.networks[0]).c_str());
}

/// `path` is empty for a model in memory.
Model model_of(OnnxModel file, const LoadOptions& options, const char* path = "") {
  // scikit-learn's classifiers give a label as a string beside their scores, which are of use without it.
  std::vector<Port>& outputs = file.network.graph.outputs;
  const auto is_string = [](const Port& output) { return output.unsupported == "string"; };
  if (!std::all_of(outputs.begin(), outputs.end(), is_string)) std::erase_if(outputs, is_string);
  return loaded({std::move(file.network), std::move(file.source), options.limits}, path);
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
  for (const Port* port : required_inputs(network->graph())) {
    inputs.push_back(spec_of(*port));
    inputs.back().batch_axis = network->batch_layout().input_axes.at(port->name);
  }
  for (const Port& port : network->graph().outputs) outputs.push_back(spec_of(port));
}

std::unique_ptr<Backend> Model::State::shared_backend(int threads) const {
  check_threads(threads);
  const std::scoped_lock lock(mutex_);
  if (!first_backend_) first_backend_ = make_backend(1);
  return first_backend_->fork(threads);
}

Session Model::State::session(const RunOptions& options, const char* budget_option) const {
  network->require_supported();
  Session made(network, shared_backend(options.threads), options.cached_plans);
  made.set_precision(options.precision);
  made.set_budget(options.memory_budget_bytes, budget_option);
  return made;
}

OutputMeaning Model::State::meaning_of(const std::string& output, const Tensors& given) const {
  const Session session(network, shared_backend(1), 1, true);
  return probe(session, conformed_inputs(network->graph(), given, &network->batch_layout()), {{output}})
      .outputs.at(output);
}

std::optional<OutputMeaning> Model::State::guessed_meaning(const std::string& output) const {
  try {
    return meaning_of(output, placeholder_inputs(network->graph(), network->batch_layout(), 1));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal || error.kind() == ErrorKind::Io) throw;
  }
  return std::nullopt;
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  if constexpr (!kFoldersPart.is_built) return model_of(read_onnx_file(path, read_options(options)), options);
  if constexpr (kSeveralFilesPart.is_built) {
    if (const ModelFiles files = joined_files_of(path); !files.networks.empty()) return joined_model(files, options);
  }
  const std::string file = model_file_of(path);
  return model_of(read_onnx_file(file, read_options(options)), options, file.c_str());
}

Model Model::from_bytes(std::span<const std::byte> bytes, const LoadOptions& options,
                        std::shared_ptr<const void> owner) {
  return model_of(read_onnx_buffer(bytes, read_options(options), std::move(owner)), options);
}

Model Model::from_descriptor(int descriptor, int64_t offset, int64_t size_bytes, const LoadOptions& options) {
  return model_of(read_onnx_descriptor(descriptor, offset, size_bytes, read_options(options)), options);
}

Model Model::with_adapter(const std::string& path) const {
  return edited_model(*this, with_adapter_file(state_->network->tuned(), path, AdapterBase::Own), path);
}

Model Model::with_foreign_adapter(const std::string& path) const {
  return edited_model(*this, with_adapter_file(state_->network->tuned(), path, AdapterBase::Any), path);
}

Model Model::requantised() const {
  TunedNetwork tuned = state_->network->tuned();
  requantise_adapters(tuned);
  return edited_model(*this, std::move(tuned));
}

void Model::save(const std::string& path) const {
  if constexpr (kFoldersPart.is_built) check_destination(path);
  export_onnx(state_->network->tuned(), {}, path);
}

void Model::check_destination(const std::string& path) const {
  if (kSeveralFilesPart.is_built && state_->network->tuned().joining)
    return check_folder_destination(*state_->network->tuned().joining, path);
  check_onnx_destination(*state_->network->tuned().source, path);
  if constexpr (kFoldersPart.is_built) require_no_file_of(*this, path);
}

const std::vector<std::string>& Model::files() const { return state_->files; }

const std::vector<TensorSpec>& Model::inputs() const { return state_->inputs; }

const std::vector<TensorSpec>& Model::outputs() const { return state_->outputs; }

const Metadata& Model::metadata() const { return state_->network->network().metadata; }

std::string Model::scored_output() const { return regio::scored_output(state_->network->network()); }

bool Model::needs_labels() const {
  const std::vector<LossTerm> terms = recorded_loss(metadata()).terms;
  const auto has_arrays = [](const LossTerm& term) { return term.labels != kLabelsArray; };
  return std::ranges::none_of(terms, has_arrays);
}

std::vector<std::string> Model::class_names() const { return recorded_classes(metadata()); }

bool Model::finds_boxes() const { return regio::finds_boxes(state_->network->network()); }

bool Model::gives_probabilities() const {
  const std::optional<OutputMeaning> meaning = state_->guessed_meaning(scored_output());
  if (meaning) return meaning->kind != OutputMeaning::Kind::Scores;
  return is_plainly_probability(GraphIndex(state_->network->graph()), scored_output());
}

bool Model::gives_probabilities(const Tensors& inputs) const {
  return state_->meaning_of(scored_output(), inputs).kind != OutputMeaning::Kind::Scores;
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
