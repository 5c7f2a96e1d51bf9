#include "tools/libregio/train/flat_weights.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/checksum.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// Calls `visit` with each parameter's weight and its part of `flat`, in the weight's shape.
void visit_parts(const TrainStep& step, const Tensor& flat, void (*visit)(Variable&, const Tensor&)) {
  int64_t begin = 0;
  for (const bool statistics : {false, true}) {
    for (const Parameter& parameter : step.state().parameters) {
      if (step.tuning().statistics.contains(parameter.name) != statistics) continue;
      const int64_t end = begin + element_count(parameter.weight->shape());
      visit(*parameter.weight, flat.rows(begin, end).reshaped(parameter.weight->shape()));
      begin = end;
    }
  }
}

void require_finite_values(const Tensor& flat, const char* what) {
  if (const int64_t at = first_non_finite(flat); at >= 0) fail("value {} of the {} is not finite", at, what);
}

Tensor checked_flat(const TrainState& state, std::span<const float> values) {
  const int64_t size = std::ssize(values);
  if (size != flat_size(state)) {
    fail("{} flat weights were given, but {} values train; the model and the options must be the same on both sides",
         size, flat_size(state));
  }
  Tensor flat = Tensor::borrow(DType::Float32, {size}, const_cast<float*>(values.data()));
  require_finite_values(flat, "given weights");
  return flat;
}

}  // namespace

int64_t flat_size(const TrainState& state) {
  int64_t size = 0;
  for (const Parameter& parameter : state.parameters) size += element_count(parameter.weight->shape());
  return size;
}

Tensor flat_weights(TrainStep& step) {
  require_built<kFleetsPart>();
  const int64_t size = flat_size(step.state());
  step.session().make_room();
  step.session().require_room(size * int64_t{sizeof(float)});
  Tensor flat(DType::Float32, {size});
  visit_parts(step, flat, [](Variable& weight, const Tensor& part) {
    const Tensor values = weight.peek().cast(DType::Float32);
    std::copy_n(values.data(), values.size_bytes(), part.data());
  });
  require_finite_values(flat, "trained weights");
  return flat;
}

void set_flat_weights(TrainStep& step, std::span<const float> weights) {
  require_built<kFleetsPart>();
  TrainState& state = step.state();
  const Tensor flat = checked_flat(state, weights);
  if (!step.options().checkpoint_directory.empty()) {
    fail("a fit would resume from TrainOptions::checkpoint_directory, and so undo these weights; leave that out");
  }
  step.session().make_room();
  visit_parts(step, flat, [](Variable& weight, const Tensor& part) { weight.write(part); });
  state.restart_optimizer();
  step.start_own_loop();
  state.given_weights = static_cast<int64_t>(checksum(bytes_of(flat)) >> 1);
}

Tensor flat_delta(TrainStep& step, std::span<const float> start, double clip_norm, double noise_multiplier) {
  require_built<kFleetsPart>();
  checked_flat(step.state(), start);
  const double deviation = noise_multiplier * clip_norm;
  if (clip_norm < 0 || noise_multiplier < 0 || !std::isfinite(deviation) || (noise_multiplier > 0 && deviation == 0)) {
    fail("the clipping norm and the noise multiplier must be finite and at least 0, and noise needs a clipping norm");
  }
  if (deviation > 0 && !step.tuning().statistics.empty()) {
    fail("noise could make a running variance negative; leave TrainOptions::train_mode out");
  }
  Tensor delta = flat_weights(step);
  const std::span<float> values = delta.values<float>();
  double squares = 0;
  for (size_t k = 0; k < values.size(); ++k) {
    values[k] -= start[k];
    squares += static_cast<double>(values[k]) * values[k];
  }
  // A little short of the bound, which rounding to float32 then cannot pass.
  const double bound = clip_norm * (1 - std::numeric_limits<float>::epsilon());
  const double scale = clip_norm > 0 && squares > bound * bound ? bound / std::sqrt(squares) : 1;
  // Every draw is the system's: a seeded generator could be worked out from the values that did not change.
  std::random_device entropy;
  std::normal_distribution<double> normal;
  for (float& value : values) {
    value = static_cast<float>(value * scale + (deviation > 0 ? deviation * normal(entropy) : 0));
  }
  require_finite_values(delta, "delta");
  return delta;
}

}  // namespace regio
