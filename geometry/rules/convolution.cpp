// Convolutions of any rank, and their transposes.
#include "geometry/rules/common.hpp"
#include "geometry/rules/window.hpp"

namespace regio::rules {
namespace {

Shape kernel_of(const Rule& r, Value x, Value w) {
  if (x.rank() < 3 || w.rank() != x.rank()) {
    fail("the input (shape {}) and the weights (shape {}) must have one rank, of 3 or more", to_string(x.shape()),
         to_string(w.shape()));
  }
  Shape kernel = spatial_shape(w);
  if (r.ints_attr("kernel_shape", kernel) != kernel) {
    fail("kernel_shape = {} differs from the weights' {}", to_string(r.ints_attr("kernel_shape")), to_string(kernel));
  }
  return kernel;
}

[[noreturn]] void refuse_channels(Value x, Value w, int64_t groups) {
  fail("the channels of the input (shape {}) do not fit the weights (shape {}) with group = {}", to_string(x.shape()),
       to_string(w.shape()), groups);
}

Value with_channel_bias(const Rule& r, Value y) {
  return r.has_input(2) ? y + along(r.shaped_input(2, {y.extent(1)}), 1, y.rank()) : y;
}

Outputs conv_rule(Rule& r) { return conv(r); }

Outputs conv_transpose_rule(Rule& r) {
  const Value x = r.float_input(0, 3);
  const Value w = r.input(1);
  const Window window = Window::transposed(r, spatial_shape(x), kernel_of(r, x, w));
  const int64_t groups = r.int_attr("group", 1);
  if (groups < 1 || x.extent(1) % groups != 0 || x.extent(1) != w.extent(0)) refuse_channels(x, w, groups);
  const Index n = index(x.extent(0));
  const Index g = index(groups);
  const Index c = merge({g, index(x.extent(1) / groups)});
  const Index m = index(w.extent(1));
  Shape shape = window.image();
  shape.insert(shape.begin(), {x.extent(0), checked_mul(groups, w.extent(1))});
  const Indices at = join({n, merge({g, m})}, window.position());
  const Element signal = x(join({n, c}, window.stops()));
  const Element filter = w(join({c, m}, window.taps()));
  // The sum runs as a gather by stride phase. Its gradients are plainer as those of the scatter: convolutions.
  const auto gradient = [=](Value dy) {
    return Values{scatter_sum(x.shape(), signal.at, {dy.padded(at), filter}),
                  scatter_sum(w.shape(), filter.at, {signal, dy.padded(at)})};
  };
  return with_channel_bias(r, with_gradient(scatter_sum(shape, at, {signal, filter}), {x, w}, gradient));
}

/// A depthwise convolution along one axis. Its state is the inputs that the next call will reach back to.
Outputs causal_conv_with_state_rule(Rule& r) {
  const Value x = r.float_input(0, 3, 3);
  const int64_t taps = r.input(1, 3, 3).extent(2);
  const Value w = r.shaped_input(1, {x.extent(1), 1, taps});
  const int64_t dilation = r.int_attr("dilation", 1);
  if (taps < 1 || dilation < 1) fail("the {} taps and dilation = {} must both be positive", taps, dilation);
  const Shape state = with_entry(x.shape(), 2, checked_mul(taps - 1, dilation));
  const Value all = concat({r.has_input(3) ? r.shaped_input(3, state) : full(r.builder(), state, 0, x.dtype()), x}, 2);
  const Indices i = indices(x.shape());
  const Index tap = index(taps);
  const Value y = with_channel_bias(r, contract(i, {tap}, all({i[0], i[1], i[2] + tap * dilation}), w({i[1], 0, tap})));
  const bool is_plain = r.choice_attr("activation", {"none", "silu", "swish"}) == "none";
  return {is_plain ? y : y * sigmoid(y), slice(all, 2, x.extent(2), state[2])};
}

Outputs col2im_rule(Rule& r) {
  const Value x = r.input(0, 3, 3);
  Shape shape = r.integers(1);
  element_count(shape);
  const Window window = Window::over(r, shape, r.integers(2));
  const int64_t taps = element_count(extents_of(window.taps()));
  const int64_t stops = element_count(extents_of(window.stops()));
  if (x.extent(1) % taps != 0 || x.extent(2) != stops) {
    fail("the input (shape {}) must hold {} blocks of a multiple of {} entries", to_string(x.shape()), stops, taps);
  }
  const Index n = index(x.extent(0));
  const Index c = index(x.extent(1) / taps);
  shape.insert(shape.begin(), {n.extent(), c.extent()});
  return scatter_sum(shape, join({n, c}, window.position()),
                     {x({n, merge(join({c}, window.taps())), merge(window.stops())})});
}

}  // namespace

int64_t checked_groups(const Rule& r, Value x, Value w) {
  const int64_t groups = r.int_attr("group", 1);
  if (groups < 1 || w.extent(0) % groups != 0 || x.extent(1) % groups != 0 || x.extent(1) / groups != w.extent(1)) {
    refuse_channels(x, w, groups);
  }
  return groups;
}

Value convolve(const Rule& r, Value x, Value w) {
  const Shape kernel = kernel_of(r, x, w);
  const int64_t groups = checked_groups(r, x, w);
  const Window window = Window::over(r, spatial_shape(x), kernel);
  const Index n = index(x.extent(0));
  const Index g = index(groups);
  const Index m = merge({g, index(w.extent(0) / groups)});
  const Index c = index(w.extent(1));
  return contract(join({n, m}, window.stops()), join({c}, window.taps()),
                  x.padded(join({n, merge({g, c})}, window.position())), w(join({m, c}, window.taps())));
}

Value conv(const Rule& r) {
  const Value x = r.float_input(0);
  return with_channel_bias(r, convolve(r, x, r.input(1)));
}

RuleRows convolution_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      // Its filters count as gains: they train, but are too small for LoRA.
      {"CausalConvWithState", 27, ".gb.", Yes, causal_conv_with_state_rule, "activation"},
      {"Col2Im", 18, 3, Yes, col2im_rule, "dilations pads strides"},
      {"Conv", 1, "xwb Conv", Yes, conv_rule, kConvAttributes},
      {"ConvTranspose", 1, "xwb", Yes, conv_transpose_rule,
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
      {"com.microsoft.CausalConvWithState", 1, ".gb.", Yes, causal_conv_with_state_rule,
       "activation channels_last=0 dilation input_channel_offset=0 input_channels=0 ndim=1 state_channels_last=-1 "
       "state_length=0 state_update_capacity=0 state_window=0",
       "One axis, channels first. No `state_window`."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
