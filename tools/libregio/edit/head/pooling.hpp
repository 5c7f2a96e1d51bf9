// From the tokens of a text to one vector.
#pragma once

#include "regio/model.hpp"
#include "tools/libregio/edit/graph/node_list.hpp"

namespace regio {

/// How a text encoder's folder pools, in the words of sentence-transformers.
constexpr const char* kPoolingKey = "regio.pooling";

/// Nothing if regio lacks it.
std::optional<HeadEdit::Kind> pooling_named(std::string_view name);
/// What the metadata states, or else the mean. Throws if regio lacks it.
HeadEdit::Kind recorded_pooling(const Metadata& metadata);

/// [batch, tokens, features] to [batch, features], from the tokens that the model's mask keeps.
std::string pooled_tokens(NodeList& list, const Graph& graph, const std::string& tokens, HeadEdit::Kind kind);

/// What embeddings are made of: `scored`, or the output that the graph has pooled, unless the metadata says how to
/// pool.
std::string embedded_output(const Network& network, const std::string& scored);
/// Makes the scored output the embedding of each example: `output` at unit length, pooled as recorded if it
/// `has_tokens`.
void add_embedding(TunedNetwork& tuned, const std::string& output, bool has_tokens);

}  // namespace regio
