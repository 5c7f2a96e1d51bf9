#include <algorithm>

#include "backend_cpu/cpu_backend.hpp"
#include "core/os/directory.hpp"
#include "core/parts.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/edit/export/adapter_file.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/folder/folder.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/recipe/resolve/head.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

OnnxReadOptions read_options(const LoadOptions& options) {
  return {options.limits, options.data_directory, options.scratch_directory};
}

Model model_with_files(TunedNetwork tuned, std::vector<std::string> files) {
  const auto state = std::make_shared<Model::State>(std::move(tuned));
  state->files = std::move(files);
  return Model(state);
}

OutputMeaning meaning_for(const Model::State& state, const std::string& output, const Tensors& inputs) {
  const ReadyNetwork& network = *state.network;
  const Session session(state.network, state.shared_backend(1), 1, true);
  return probe(session, conformed_inputs(network.graph(), inputs, &network.batch_layout()), {{output}})
      .outputs.at(output);
}

/// For stand-in inputs. Nothing where the model does not take their sizes, which are guesses.
std::optional<OutputMeaning> guessed_meaning(const Model::State& state, const std::string& output) {
  try {
    return meaning_for(state, output, placeholder_inputs(state.network->graph(), state.network->batch_layout(), 1));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal || error.kind() == ErrorKind::Io) throw;
  }
  return std::nullopt;
}

bool scores_classes(const TunedNetwork& tuned, int64_t count) {
  if (tuned.network.graph.outputs.empty()) return false;
  const std::string output = scored_output(tuned.network);
  const auto extent_in = [](const Shape& shape) {
    return shape.empty() ? -1 : shape[shape.size() > 3 ? 1 : shape.size() - 1];
  };
  const int64_t declared =
      extent_in(spec_of(port_named(tuned.network.graph.outputs, output, "output")).shape.value_or(Shape()));
  if (declared >= 0) return declared == count;
  const std::optional<OutputMeaning> meaning = guessed_meaning(Model::State(tuned), output);
  return meaning && extent_in(meaning->shape) == count;
}

/// Adds what the folder says to the metadata. Gives the model's files.
std::vector<std::string> take_folder(const std::string& path, TunedNetwork& tuned) {
  const GraphFacts graph{output_names(tuned.network.graph),
                         [&](int64_t count) { return scores_classes(tuned, count); }};
  std::vector<std::string> files;
  if (!path.empty()) files.push_back(path);
  for (const auto& [location, bytes] : tuned.source->data_files()) {
    if (!path.empty()) files.push_back(text("{}/{}", directory_of(path), location));
  }
  const std::vector<std::string> folders = path.empty() ? std::vector<std::string>() : folders_of(path);
  std::ranges::copy(read_folder(folders, graph, tuned.network.metadata), std::back_inserter(files));
  return files;
}

/// `path` is empty for a model in memory.
Model model_of(OnnxModel file, const LoadOptions& options, const char* path = "") {
  // scikit-learn's classifiers give a label as a string beside their scores, which are of use without it.
  std::vector<Port>& outputs = file.network.graph.outputs;
  const auto is_string = [](const Port& output) { return output.unsupported == "string"; };
  if (!std::all_of(outputs.begin(), outputs.end(), is_string)) std::erase_if(outputs, is_string);
  TunedNetwork tuned{std::move(file.network), std::move(file.source), options.limits};
  tuned.stored_weights = std::make_shared<const Tensors>(tuned.network.graph.initializers);
  if constexpr (!kFoldersPart.is_built) return Model(std::make_shared<const Model::State>(std::move(tuned)));
  std::vector<std::string> files = take_folder(path, tuned);
  return model_with_files(std::move(tuned), std::move(files));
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
  Session made(network, shared_backend(options.threads), options.cached_plans, options.memory_budget_bytes > 0);
  made.set_budget(options.memory_budget_bytes, budget_option);
  return made;
}

Model edited_model(const Model& model, TunedNetwork tuned, const std::string& read) {
  if constexpr (!kFoldersPart.is_built) return Model(std::make_shared<const Model::State>(std::move(tuned)));
  std::vector<std::string> files = model.files();
  if (!files.empty() && !read.empty()) {
    const std::optional<FileStatus> status = path_status(read);
    const bool is_peft = status && status->kind == FileKind::Directory;
    files.push_back(is_peft ? read + "/adapter_config.json" : read);
    if (is_peft) files.push_back(read + "/adapter_model.safetensors");
  }
  return model_with_files(std::move(tuned), std::move(files));
}

Model with_embedding(const Model& model) {
  if constexpr (!kFoldersPart.is_built) return model;
  const Model::State& state = *model.state();
  const Network& network = state.network->network();
  if (std::ranges::count(network.graph.inputs, hints::kTokenIds.word, &Port::name) == 0) return model;
  const std::string output = model.scored_output();
  const std::optional<Shape> declared = std::ranges::find(state.outputs, output, &TensorSpec::name)->shape;
  if ((declared && declared->size() != 3) || !recorded_loss(network.metadata).terms.empty()) return model;
  const std::optional<OutputMeaning> meaning = guessed_meaning(state, output);
  if (!meaning || meaning->shape.size() != 3 || meaning->batch_axis != 0) return model;
  // Only the folder can tell an encoder that ends in a projection from a classifier of tokens.
  const bool has_head =
      !model.class_names().empty() || meaning->kind != OutputMeaning::Kind::Scores ||
      (!network.metadata.contains(kPoolingKey) && head_of(network.graph, output, [&] { return *meaning; }));
  if (has_head) return model;
  TunedNetwork tuned = state.network->tuned();
  add_embedding(tuned, output);
  return edited_model(model, std::move(tuned));
}

Model Model::load(const std::string& path, const LoadOptions& options) {
  if constexpr (!kFoldersPart.is_built) return model_of(read_onnx_file(path, read_options(options)), options);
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

void Model::save(const std::string& path) const { export_onnx(state_->network->tuned(), {}, path); }

void Model::check_destination(const std::string& path) const {
  check_onnx_destination(*state_->network->tuned().source, path);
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

bool Model::gives_probabilities() const {
  const std::optional<OutputMeaning> meaning = guessed_meaning(*state_, scored_output());
  if (meaning) return meaning->kind != OutputMeaning::Kind::Scores;
  return is_plainly_probability(GraphIndex(state_->network->graph()), scored_output());
}

bool Model::gives_probabilities(const Tensors& inputs) const {
  return meaning_for(*state_, scored_output(), inputs).kind != OutputMeaning::Kind::Scores;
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
