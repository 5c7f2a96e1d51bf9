#include "geometry/grad/chunked_loss.hpp"

#include "geometry/builder/ops.hpp"
#include "geometry/grad/gradient.hpp"

namespace regio {
namespace {

/// What one chunk reads. Each value has a stand-in, at which the chunk's own backward pass ends: a weight of the tail
/// may also be used before it, as a tied embedding is.
class ChunkInputs {
 public:
  Value stand_in_for(Value value) {
    if (!is_float(value.dtype()) || value.builder().is_constant(value)) return value;
    for (size_t k = 0; k < values.size(); ++k) {
      if (values[k].id() == value.id()) return stand_ins[k];
    }
    values.push_back(value);
    return stand_ins.emplace_back(stop_gradient(value));
  }

  Values values;
  Values stand_ins;
};

}  // namespace

Value chunked_loss(const RowTail& tail, Value picks, int64_t chunk_rows, const LossOfRows& loss_of) {
  Builder& builder = picks.builder();
  const std::string origin = "the head and its loss";
  builder.set_origin(origin);
  builder.set_phase(Phase::Backward);
  // Even chunks would let fewer rows take more memory than many do.
  Value total;
  std::map<ValueId, Value> slopes;
  for (int64_t first = 0; first < picks.size(); first += chunk_rows) {
    const Value own_picks = slice(picks, 0, first, std::min(chunk_rows, picks.size() - first));
    ChunkInputs inputs;
    const Value rows = tail.rebuild([&](Value matrix) { return inputs.stand_in_for(gather(matrix, own_picks, 0)); },
                                    [&](Value shared) { return inputs.stand_in_for(shared); });
    const Value loss = loss_of(rows, own_picks);
    total = total ? total + loss : loss;
    const Values own_slopes = gradients({{loss, builder.scalar(1, loss.dtype())}}, inputs.stand_ins);
    builder.set_origin(origin);  // the backward pass has left another
    for (size_t k = 0; k < own_slopes.size(); ++k) {
      Value& slope = slopes[inputs.values[k].id()];
      slope = slope ? slope + own_slopes[k] : own_slopes[k];
    }
  }

  Values inputs;
  for (const auto& [id, slope] : slopes) inputs.emplace_back(&builder, id);
  return with_gradient(total, inputs, [slopes](Value dy) {
    Values scaled;
    for (const auto& [id, slope] : slopes) scaled.push_back(slope * cast(dy, slope.dtype()));
    return scaled;
  });
}

}  // namespace regio
