#include "tools/libregio/loss/objective.hpp"

#include "core/text.hpp"
#include "tools/libregio/session/output_gradients.hpp"

namespace regio {

Tensors Minibatch::feeds(const BatchLayout& layout, const MicroBatch& part) const {
  const bool is_whole = part.end - part.begin == rows && part.rows == rows;
  Tensors all = is_whole ? inputs : part.of_inputs(layout, inputs);
  for (const auto& [name, tensor] : targets.feeds) {
    if (!is_whole && (tensor.rank() == 0 || tensor.shape()[0] != rows)) {
      fail("a gradient of shape {} cannot be split along a batch of {} examples", to_string(tensor.shape()), rows);
    }
    all[name] = is_whole ? tensor : part.of_targets(tensor);
  }
  return all;
}

LoweredLoss GivenGradients::lower(const Trace& trace) const {
  return {.sum = trace.builder.scalar(0), .seeds = fed_seeds(trace, outputs_)};
}

void require_counted_labels(double total) {
  if (total > 0) return;
  fail("no label of the data counts: all are ignored (LossOptions::ignore_index) or have a class weight of 0");
}

}  // namespace regio
