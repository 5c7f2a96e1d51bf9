// A loss over wide rows, such as a language model's logits, of which only a chunk ever exists.
#pragma once

#include "geometry/builder/row_tail.hpp"

namespace regio {

/// The scalar loss of some rows, [count, width]. `picks` are their numbers in the whole.
using LossOfRows = std::function<Value(Value rows, Value picks)>;

/// The sum of the losses of the rows `picks` of a tail's result, `chunk_rows` or fewer at a time. Each chunk's gradient
/// is taken on the spot, back to the start of the tail, so no row is kept or computed twice. All of it belongs to
/// Phase::Backward, in which the builder is left.
Value chunked_loss(const RowTail& tail, Value picks, int64_t chunk_rows, const LossOfRows& loss_of);

}  // namespace regio
