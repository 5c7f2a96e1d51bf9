// What a model's folder means for the model: its metadata, its files, and the embedding that it predicts.
#include <algorithm>

#include "core/os/directory.hpp"
#include "core/parts.hpp"
#include "regio/generator.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/edit/lora/peft.hpp"
#include "tools/libregio/folder/folder.hpp"
#include "tools/libregio/recipe/resolve/head.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

Model model_with_files(TunedNetwork tuned, std::vector<std::string> files) {
  const auto state = std::make_shared<Model::State>(std::move(tuned));
  state->files = std::move(files);
  return Model(state);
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
  const std::optional<OutputMeaning> meaning = Model::State(tuned).guessed_meaning(output);
  return meaning && extent_in(meaning->shape) == count;
}

}  // namespace

Model model_in_folder(TunedNetwork tuned, const std::string& path) {
  std::vector<std::string> files;
  std::vector<std::string> folders;
  if (!path.empty()) {
    files = {path};
    folders = folders_of(path);
    for (const auto& [location, bytes] : tuned.source->data_files())
      files.push_back(text("{}/{}", folders[0], location));
  }
  for (size_t k = 1; kSeveralFilesPart.is_built && tuned.joining && k < tuned.joining->sources.size(); ++k) {
    files.push_back(tuned.joining->files.folder + tuned.joining->files.networks[k]);
    for (const auto& [location, bytes] : tuned.joining->sources[k]->data_files())
      files.push_back(text("{}/{}", folders[0], location));
  }
  const GraphFacts graph{output_names(tuned.network.graph), [&](int64_t count) { return scores_classes(tuned, count); },
                         tuned.joining != nullptr};
  std::ranges::copy(read_folder(folders, graph, tuned.network.metadata), std::back_inserter(files));
  return model_with_files(std::move(tuned), std::move(files));
}

Model edited_model(const Model& model, TunedNetwork tuned, const std::string& read) {
  if constexpr (!kFoldersPart.is_built) return Model(std::make_shared<const Model::State>(std::move(tuned)));
  std::vector<std::string> files = model.files();
  if (!files.empty() && !read.empty()) {
    const std::optional<FileStatus> status = path_status(read);
    const bool is_peft = status && status->kind == FileKind::Directory;
    files.push_back(is_peft ? read + kPeftConfig : read);
    if (is_peft) files.push_back(read + kPeftTensors);
  }
  return model_with_files(std::move(tuned), std::move(files));
}

void require_no_file_of(const Model& model, const std::string& path) {
  const std::optional<FileStatus> target = path_status(path);
  for (const std::string& file : model.files()) {
    const std::optional<FileStatus> status = path_status(file);
    if (target && status && status->identity == target->identity)
      fail("cannot write {}: it is the input {}. Choose another name.", path, file);
  }
}

Model with_embedding(const Model& model) {
  if constexpr (!kFoldersPart.is_built) return model;
  const Model::State& state = *model.state();
  const Network& network = state.network->network();
  const LossRecipe recorded = recorded_loss(network.metadata);
  const bool was_tuned_to_embed = !recorded.terms.empty() && recorded.task == TaskKind::Embedding;
  const std::string scored = model.scored_output();
  const bool is_for_labels = scored.starts_with("logits") || !model.class_names().empty() || !recorded.terms.empty();
  if (!was_tuned_to_embed && (!takes_tokens(model) || is_for_labels)) return model;
  const std::string output = was_tuned_to_embed ? recorded.terms[0].output : embedded_output(network, scored);
  const std::optional<Shape> declared = spec_of(port_named(network.graph.outputs, output, "output")).shape;
  const bool is_embedding = was_tuned_to_embed || output == hints::kPooledEmbedding;
  if (!is_embedding && declared && declared->size() != 3) return model;
  OutputMeaning meaning = state.guessed_meaning(output).value_or(OutputMeaning{.shape = declared.value_or(Shape())});
  const bool has_tokens = meaning.shape.size() == 3;
  if (!is_embedding) {
    if (!has_tokens || meaning.batch_axis != 0 || meaning.kind != OutputMeaning::Kind::Scores) return model;
    // Only the folder can tell an encoder that ends in a projection from a classifier of tokens.
    if (!network.metadata.contains(kPoolingKey) && head_of(network.graph, output, [&] { return meaning; }))
      return model;
  }
  TunedNetwork tuned = state.network->tuned();
  add_embedding(tuned, output, has_tokens);
  return edited_model(model, std::move(tuned));
}

}  // namespace regio
