// Fourier transforms, windows and mel filters. A complex tensor has a last axis of 2, a real one of 1.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// For j < rows and k < columns, the real matrix [j, k, 2, 2] that multiplies by exp(2 pi i j k / period).
Value rotations(Builder& builder, int64_t rows, int64_t columns, double period, DType type) {
  const Shape grid{rows, columns};
  const Value product = coordinate(builder, grid, 0, DType::Float64) * coordinate(builder, grid, 1, DType::Float64);
  const Value angle = apply(Op::Rem, {product, period}) * (2 * std::numbers::pi / period);
  const Value cos = cast(apply(Op::Cos, {angle}), type);
  const Value sin = cast(apply(Op::Sin, {angle}), type);
  return stack({stack({cos, sin}, 2), stack({-sin, cos}, 2)}, 2);
}

/// The first `bins` sums of x[row, j] * exp(sign * 2 pi i j k / n). A long transform splits into two shorter ones.
Value fourier(Value x, int64_t bins, double sign) {
  constexpr int64_t kLongestDirect = 512;
  const int64_t n = x.extent(1);
  const double period = sign * static_cast<double>(n);
  const Index row = index(x.extent(0));
  const Index from = index(x.extent(2));
  const Index to = index(2);
  auto factor = static_cast<int64_t>(std::sqrt(n));
  while (n % factor != 0) --factor;
  if (n <= kLongestDirect || factor == 1) {
    const Index j = index(n);
    const Index k = index(bins);
    const Value matrix = rotations(x.builder(), n, bins, period, x.dtype());
    return contract({row, k, to}, {j, from}, x({row, j, from}), matrix({j, k, from, to}));
  }
  const Index a = index(factor);
  const Index b = index(n / factor);
  const Index part = index(2);
  const Value columns = fourier(raster({merge({row, b}), a, from}, x({row, merge({a, b}), from})), factor, sign);
  const Value twiddles = rotations(x.builder(), factor, n / factor, period, x.dtype());
  const Value turned =
      contract({merge({row, a}), b, to}, {part}, columns({merge({row, b}), a, part}), twiddles({a, b, part, to}));
  const Value rows = fourier(turned, n / factor, sign);
  return slice(raster({row, merge({b, a}), to}, rows({merge({row, a}), b, to})), 1, 0, bins);
}

/// Transforms the last axis but one.
Value transform_rows(Value x, int64_t bins, double sign) {
  Shape shape = part(x.shape(), 0, x.rank() - 2);
  const Value y = fourier(reshape(x, {element_count(shape), x.extent(-2), x.extent(-1)}), bins, sign);
  shape.insert(shape.end(), {bins, 2});
  return reshape(y, shape);
}

Value signal_input(const Rule& r, int64_t least_rank, int64_t most_rank) {
  const Value x = r.float_input(0, least_rank, most_rank);
  if (x.extent(-1) != 1 && x.extent(-1) != 2) fail("the last axis of shape {} must be 1 or 2", to_string(x.shape()));
  return x;
}

/// Crops or pads the last axis but one.
Value with_length(Value x, int64_t length) {
  const Integers none(x.rank());
  return pad_with_zeros(x, none, with_entry(none, x.rank() - 2, length - x.extent(-2)));
}

Outputs dft_rule(Rule& r) {
  const Value given = signal_input(r, 2, Rule::kAnyRank);
  const int64_t stated = r.opset() < 20 ? r.int_attr("axis", 1) : r.has_input(2) ? r.integer(2) : -2;
  const int64_t axis = normalized_axis(stated, given.rank());
  if (axis == given.rank() - 1) fail("axis must not be the last, which holds the real and imaginary parts");
  const Value x = move_axis(given, axis, -2);
  const bool inverse = r.bool_attr("inverse");
  const bool one_sided = r.bool_attr("onesided");
  const int64_t n = r.has_input(1) ? r.integer(1) : inverse && one_sided ? 2 * (x.extent(-2) - 1) : x.extent(-2);
  if (n < 1) fail("the transform's length, {}, must be positive", n);
  const auto length = static_cast<double>(n);
  if (!inverse) return move_axis(transform_rows(with_length(x, n), one_sided ? n / 2 + 1 : n, -1), -2, axis);
  if (!one_sided) return move_axis(transform_rows(with_length(x, n), n, 1) / length, -2, axis);
  // Each bin of a half spectrum also stands for its mirror image, unless it is its own.
  const Value k = coordinate(r.builder(), {n, 1}, 0);
  const Value copies =
      cast(less_equal(k * 2, length), x.dtype()) + cast(logical_and(less(0, k), less(k * 2, length)), x.dtype());
  return move_axis(slice(transform_rows(with_length(x, n) * copies, n, 1), -1, 0, 1) / length, -2, axis);
}

Outputs stft_rule(Rule& r) {
  const Value x = r.input(0).rank() == 2 ? unsqueeze(r.float_input(0), 2) : signal_input(r, 3, 3);
  const int64_t step = r.integer(1);
  const int64_t length = r.has_input(3) ? r.integer(3) : r.has_input(2) ? r.input(2).size() : x.extent(1);
  if (step < 1 || length < 1 || length > x.extent(1)) {
    fail("frames of {} samples, {} apart, do not fit a signal of {}", length, step, x.extent(1));
  }
  const Indices i = indices({x.extent(0), (x.extent(1) - length) / step + 1, length, x.extent(2)});
  Value frames = raster(i, x({i[0], i[1] * std::min(step, x.extent(1)) + i[2], i[3]}));
  if (r.has_input(2)) frames = frames * unsqueeze(r.shaped_input(2, {length}), 1);
  return transform_rows(frames, r.bool_attr("onesided", true) ? length / 2 + 1 : length, -1);
}

Slot cosine_window(const Rule& r, double constant, double first, double second) {
  const int64_t size = r.integer(0);
  if (size < 0) fail("size = {} must not be negative", size);
  const auto period = static_cast<double>(r.bool_attr("periodic", true) ? size : size - 1);
  const Value angle = iota(r.builder(), size, DType::Float64) * (2 * std::numbers::pi / period);
  return converted(constant - first * apply(Op::Cos, {angle}) + second * apply(Op::Cos, {2 * angle}),
                   r.type_attr("output_datatype", DType::Float32));
}

Outputs hann_window_rule(Rule& r) { return cosine_window(r, 0.5, 0.5, 0); }
Outputs hamming_window_rule(Rule& r) { return cosine_window(r, 25.0 / 46, 21.0 / 46, 0); }
Outputs blackman_window_rule(Rule& r) { return cosine_window(r, 0.42, 0.5, 0.08); }

/// Triangles whose corners are evenly spaced in log(1 + hertz / 700), and rounded down to whole bins.
Outputs mel_weight_matrix_rule(Rule& r) {
  const int64_t bands = r.integer(0);
  const int64_t length = r.integer(1);
  const double rate = r.number(2);
  if (bands < 0 || length < 0 || !(rate > 0)) fail("num_mel_bins, dft_length and sample_rate must be positive");
  const double low = std::log1p(r.number(3) / 700);
  const double spacing = (std::log1p(r.number(4) / 700) - low) / (static_cast<double>(bands) + 2);
  const auto corner = [&](double offset) {
    const Value hertz = 700 * apply(Op::Expm1, {low + (iota(r.builder(), bands, DType::Float64) + offset) * spacing});
    return apply(Op::Floor, {hertz * (static_cast<double>(length) + 1) / rate});
  };
  const Value peak = corner(1);
  const Value distance = coordinate(r.builder(), {length / 2 + 1, bands}, 0, DType::Float64) - peak;
  const Value reach = select(less(distance, 0), peak - corner(0), corner(2) - peak);
  return converted(relu(1 - abs(distance) / maximum(reach, 1)), r.type_attr("output_datatype", DType::Float32));
}

}  // namespace

RuleRows signal_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"BlackmanWindow", 17, 1, Constant, blackman_window_rule, "output_datatype periodic"},
      {"DFT", 17, 3, Yes, dft_rule, "axis<20 inverse onesided",
       "A prime length n takes time and memory of order n squared."},
      {"HammingWindow", 17, 1, Constant, hamming_window_rule, "output_datatype periodic"},
      {"HannWindow", 17, 1, Constant, hann_window_rule, "output_datatype periodic"},
      {"MelWeightMatrix", 17, 5, Constant, mel_weight_matrix_rule, "output_datatype"},
      {"STFT", 17, 4, Yes, stft_rule, "onesided"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
