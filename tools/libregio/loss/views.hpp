// An example may have several views, such as a question and its answer, each of which goes through the model.
// The first is the batch's inputs. The others are arrays of the data, named as Dataset::views says.
#pragma once

#include "tools/libregio/loss/terms.hpp"

namespace regio {

/// Stands for `lower_views`, where the embeddings were computed apart.
constexpr const char* kEmbeddingsFeed = "regio.embeddings";

/// The feeds of one view, under the names and in the types of the model's inputs.
Tensors inputs_of_view(const Tensors& inputs, int64_t view);

/// [rows, features] at unit length, of the inputs that are bound.
Value lower_embedding(const Trace& trace, const LossTerm& term);
/// Those of all views, one view after another.
Value lower_views(const Trace& trace, const LossTerm& term, int64_t views);

}  // namespace regio
