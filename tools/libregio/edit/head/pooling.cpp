#include "tools/libregio/edit/head/pooling.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

/// Of the mask's shape: 1 at the last token that it keeps, on whichever side the padding is, and 0 elsewhere.
std::string last_of_mask(NodeList& list, const std::string& mask) {
  const std::string axis = list.constant(Tensor::of<int64_t>({}, {2}));
  const std::string later = list.add("CumSum", {mask, axis}, {{"exclusive", int64_t{1}}, {"reverse", int64_t{1}}});
  return list.add("Relu", {list.add("Sub", {mask, later})});
}

/// The poolings but the mean. `mask` is [batch, 1, tokens], or empty.
std::string picked_tokens(NodeList& list, const std::string& tokens, const std::string& mask, HeadEdit::Kind kind) {
  require_built<kFoldersPart>();
  if (list.opset() < 11) fail(ErrorKind::Unsupported, "the model's pooling needs opset 11. Export it with a later one");
  if (kind == HeadEdit::Kind::OnTokenMax) {
    std::string x = list.add("Transpose", {tokens}, {{"perm", std::vector<int64_t>{0, 2, 1}}});
    const auto number = [&](float value) { return list.constant(Tensor::of<float>({}, {value})); };
    if (!mask.empty()) x = list.add("Add", {x, list.add("Mul", {list.add("Sub", {mask, number(1)}), number(1e9)})});
    return list.add("GlobalMaxPool", {x});
  }
  const bool is_last = kind == HeadEdit::Kind::OnLastToken;
  if (is_last && !mask.empty()) return list.add("MatMul", {last_of_mask(list, mask), tokens});
  return list.add("Gather", {tokens, list.extents({is_last ? -1 : 0})}, {{"axis", int64_t{1}}});
}

}  // namespace

std::optional<HeadEdit::Kind> pooling_named(std::string_view name) {
  if (name == "mean") return HeadEdit::Kind::OnTokenMean;
  if (name == "cls") return HeadEdit::Kind::OnFirstToken;
  if (name == "lasttoken") return HeadEdit::Kind::OnLastToken;
  if (name == "max") return HeadEdit::Kind::OnTokenMax;
  return std::nullopt;
}

HeadEdit::Kind recorded_pooling(const Metadata& metadata) {
  if (!metadata.contains(kPoolingKey)) return HeadEdit::Kind::OnTokenMean;
  if (const std::optional<HeadEdit::Kind> kind = pooling_named(metadata.at(kPoolingKey))) return *kind;
  fail(ErrorKind::Unsupported,
       "the model's modules.json pools its tokens by {}, but regio has only one of mean, cls, max and lasttoken. "
       "Export the model with those steps in its graph",
       metadata.at(kPoolingKey));
}

std::string pooled_tokens(NodeList& list, const Graph& graph, const std::string& tokens, HeadEdit::Kind kind) {
  const std::string mask_name(hints::kAttentionMask.word);
  const Attributes swap_last{{"perm", std::vector<int64_t>{0, 2, 1}}};
  const bool has_mask = std::ranges::count(graph.inputs, mask_name, &Port::name) > 0;
  const std::string mask = has_mask ? list.reshape(list.to_float(mask_name), {0, 1, -1}) : "";
  std::string pooled;
  if (kFoldersPart.is_built && kind != HeadEdit::Kind::OnTokenMean) {
    pooled = picked_tokens(list, tokens, mask, kind);
  } else if (has_mask) {
    const std::string total = list.add("MatMul", {mask, tokens});
    pooled = list.add("Div", {total, list.add("MatMul", {mask, list.add("Transpose", {mask}, swap_last)})});
  } else {
    pooled = list.add("GlobalAveragePool", {list.add("Transpose", {tokens}, swap_last)});
  }
  return list.add("Flatten", {pooled});
}

std::string embedded_output(const Network& network, const std::string& scored) {
  const bool can_pool = network.metadata.contains(kPoolingKey) && pooling_named(network.metadata.at(kPoolingKey));
  const bool is_pooled = std::ranges::count(network.graph.outputs, hints::kPooledEmbedding, &Port::name) > 0;
  return is_pooled && !can_pool ? hints::kPooledEmbedding : scored;
}

void add_embedding(TunedNetwork& tuned, const std::string& output, bool has_tokens) {
  Network& network = tuned.network;
  NodeList list(tuned, "embedding");
  std::string pooled = list.to_float(output);
  if (has_tokens) pooled = pooled_tokens(list, network.graph, pooled, recorded_pooling(network.metadata));
  const std::string embedding = list.add("LpNormalization", {pooled});
  list.replace(embedding);
  network.graph.outputs.push_back({embedding, DType::Float32});
  network.metadata[kScoredOutputKey] = embedding;
}

}  // namespace regio
