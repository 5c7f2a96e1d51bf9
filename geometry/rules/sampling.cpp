// Reading images at computed, fractional positions.
#include <algorithm>
#include <cmath>
#include <utility>

#include "geometry/rules/common.hpp"
#include "geometry/rules/window.hpp"

namespace regio::rules {
namespace {

/// A whole coordinate along one axis, still as a float, and its weight. Both broadcast against the result.
struct Tap {
  Value position;
  Value weight;
};
using Taps = std::vector<Tap>;

Value whole_part(Value at) { return apply(Op::Floor, {stop_gradient(at)}); }

Taps linear_taps(Value at) {
  const Value left = whole_part(at);
  return {{left, 1 - (at - left)}, {left + 1, at - left}};
}

Taps cubic_taps(Value at) {
  constexpr double kA = -0.75;
  const Value left = whole_part(at);
  const Value t = at - left;
  const auto near = [](Value d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
  const auto far = [](Value d) { return kA * (((d - 5) * d + 8) * d - 4); };
  return {{left - 1, far(t + 1)}, {left, near(t)}, {left + 1, near(1 - t)}, {left + 2, far(2 - t)}};
}

Taps zero_outside(Taps taps, int64_t extent) {
  for (Tap& tap : taps) {
    const Value outside = logical_or(less(tap.position, 0), less_equal(static_cast<double>(extent), tap.position));
    tap.weight = select(outside, 0, tap.weight);
  }
  return taps;
}

/// Combines weight times pixel over every choice of one tap for each spatial axis. `pixel` has 0 on those axes.
/// Positions outside the image read its border.
Value blend_taps(Op op, const Indices& out, const Element& pixel, std::span<const Taps> axes) {
  std::vector<Element> pixels{pixel};
  Values weights{Value()};
  for (int64_t axis = pixel.value.rank() - std::ssize(axes); const Taps& taps : axes) {
    const auto last = static_cast<double>(pixel.value.extent(axis) - 1);
    if (last < 0) fail("cannot sample an empty image of shape {}", to_string(pixel.value.shape()));
    const std::vector<Element> chosen = std::exchange(pixels, {});
    const Values shares = std::exchange(weights, {});
    for (size_t k = 0; k < chosen.size(); ++k) {
      for (const Tap& tap : taps) {
        pixels.push_back(chosen[k].indexed(axis, broadcast_to(cast(clamp(tap.position, 0, last), DType::Int64), out)));
        weights.push_back(shares[k] ? shares[k] * tap.weight : tap.weight);
      }
    }
    ++axis;
  }
  // Stored side by side, the weights are computed in whole vectors, and not pixel by pixel among the channels.
  if (weights.size() > 1) weights = split(concat(weights, 0), 0, Integers(weights.size(), weights[0].extent(0)));
  Value result;
  for (size_t k = 0; k < pixels.size(); ++k) {
    const Value term = raster(out, pixels[k]) * weights[k];
    result = result ? apply(op, {result, term}) : term;
  }
  return result;
}

/// The number of terms grows exponentially with the spatial rank.
constexpr int64_t kMostSampledRank = 5;

Taps grid_taps(const Rule& r, Value normalized, int64_t extent) {
  const std::string_view mode = r.choice_attr("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string_view padding = r.choice_attr("padding_mode", {"zeros", "border", "reflection"});
  const double low = r.bool_attr("align_corners") ? 0 : -0.5;
  const double span = static_cast<double>(extent - 1) - 2 * low;
  const auto reflected = [&](Value at) {
    if (padding != "reflection" || span == 0) return at;
    return low + (span - abs(floor_mod(at - low, 2 * span) - span));
  };
  const Value at = (normalized + 1) * (span / 2) + low;
  Taps taps;
  if (mode == "nearest") {
    taps = {{apply(Op::Round, {reflected(stop_gradient(at))}), r.builder().scalar(1, at.dtype())}};
  } else {
    taps = mode.ends_with("cubic") ? cubic_taps(at) : linear_taps(at);
    for (Tap& tap : taps) tap.position = reflected(tap.position);
  }
  return padding == "zeros" ? zero_outside(taps, extent) : taps;
}

Outputs grid_sample_rule(Rule& r) {
  const Value given = r.input(0, 3, kMostSampledRank);
  const Value x = is_float(given.dtype()) ? given : cast(given, DType::Float64);
  const Value grid = cast(r.float_input(1, x.rank(), x.rank()), x.dtype());
  const int64_t rank = x.rank() - 2;
  if (grid.extent(0) != x.extent(0) || grid.extent(-1) != rank) {
    fail("a grid of shape {} does not address images of shape {}", to_string(grid.shape()), to_string(x.shape()));
  }
  std::vector<Taps> axes;
  for (int64_t k = 0; k < rank; ++k) {  // a grid lists the last axis first
    axes.push_back(grid_taps(r, unsqueeze(pick(grid, -1, rank - 1 - k), 1), x.extent(k + 2)));
  }
  const Indices planes = indices({x.extent(0), x.extent(1)});
  const Indices out = join(planes, indices(part(grid.shape(), 1, rank + 1)));
  return cast(blend_taps(Op::Add, out, x(join(planes, Indices(rank))), axes), given.dtype());
}

Outputs affine_grid_rule(Rule& r) {
  const Shape size = r.integers(1);
  if (size.size() != 4 && size.size() != 5) fail("size = {} must have 4 or 5 entries", to_string(size));
  element_count(size);
  const int64_t rank = std::ssize(size) - 2;
  const Value theta = r.shaped_input(0, {size[0], rank, rank + 1});
  const Shape image = part(size, 2, rank + 2);
  Values point;
  for (int64_t k = rank - 1; k >= 0; --k) {
    const auto extent = static_cast<double>(image[k]);
    const Value at = coordinate(r.builder(), image, k, r.float_input(0).dtype());
    const Value normalized =
        r.bool_attr("align_corners") ? at * (2 / std::max(extent - 1, 1.0)) : (2 * at + 1) / extent;
    point.push_back(expand(normalized - 1, image));
  }
  point.push_back(full(r.builder(), image, 1, theta.dtype()));
  const Indices t = indices(theta.shape());
  const Indices pixel = indices(image);
  return contract(join(join({t[0]}, pixel), {t[1]}), {t[2]}, stack(point, -1)(join(pixel, {t[2]})), theta(t));
}

Outputs deform_conv_rule(Rule& r) {
  const Value x = r.float_input(0, 3, kMostSampledRank);
  const Value w = r.input(1, x.rank(), x.rank());
  const int64_t groups = checked_groups(r, x, w);
  const int64_t sets = r.int_attr("offset_group", 1);
  if (sets < 1 || x.extent(1) % sets != 0) fail("offset_group = {} does not divide {} channels", sets, x.extent(1));
  const Window window = Window::over(r, spatial_shape(x), spatial_shape(w));
  const int64_t rank = x.rank() - 2;
  const Index n = index(x.extent(0));
  const Index set = index(sets);
  const Index c = index(x.extent(1) / sets);
  const Indices sites = join(window.taps(), window.stops());
  // An input with `count` numbers for each set, tap and stop, as [n, set, 1, taps..., stops...].
  const auto per_site = [&](size_t number, int64_t count, int64_t entry) {
    const Index channel = merge(join({set}, window.taps()));
    const Shape shape =
        with_entry(extents_of(join({n, channel}, window.stops())), 1, checked_mul(channel.extent(), count));
    return raster(join({n, set, index(1)}, sites),
                  r.shaped_input(number, shape)(join({n, channel * count + entry}, window.stops())));
  };
  std::vector<Taps> axes;
  for (int64_t k = 0; k < rank; ++k) {
    const Window::Axis& axis = window.axes()[k];
    const auto steps = [&](int64_t site_axis, int64_t step) {
      return coordinate(r.builder(), extents_of(sites), site_axis, x.dtype()) * static_cast<double>(step);
    };
    const Value regular = steps(k, axis.dilation) + steps(rank + k, axis.stride) - static_cast<double>(axis.pad_before);
    axes.push_back(zero_outside(linear_taps(regular + per_site(2, rank, k)), axis.image));
  }
  Value samples = blend_taps(Op::Add, join({n, set, c}, sites), x(join({n, merge({set, c})}, Indices(rank))), axes);
  if (r.has_input(4)) samples = samples * per_site(4, 1, 0);

  const Index g = index(groups);
  const Index member = index(w.extent(1));
  const Index m = merge({g, index(w.extent(0) / groups)});
  const Indices sample = join({n, g, member}, sites);
  const Value y = contract(join({n, m}, window.stops()), join({member}, window.taps()),
                           reshape(samples, extents_of(sample))(sample), w(join({m, member}, window.taps())));
  return r.has_input(3) ? y + along(r.shaped_input(3, {w.extent(0)}), 1, y.rank()) : y;
}

/// How RoiAlign samples one axis. Its values broadcast against [roi, channel, y bin, y sample, x bin, x sample].
struct RoiAxis {
  int64_t bins = 0;
  int64_t samples = 0;  ///< The most that any region takes in a bin.
  Value count;          ///< How many each region takes.
  Value used;
  Taps taps;
};

RoiAxis roi_axis(const Rule& r, Value rois, int64_t k) {
  RoiAxis axis{r.int_attr(k == 0 ? "output_height" : "output_width", 1), r.int_attr("sampling_ratio", 0)};
  if (axis.bins < 1 || axis.samples < 0) fail("the output's size must be positive, and sampling_ratio not negative");
  const bool half_pixel = r.opset() >= 16 && r.choice_attr("coordinate_transformation_mode",
                                                           {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](int64_t column) {
    return along(pick(rois, 1, column), 0, 6) * r.float_attr("spatial_scale", 1);
  };
  const Value length = edge(3 - k) - edge(1 - k);
  const Value bin = (half_pixel ? length : maximum(length, 1)) / static_cast<double>(axis.bins);
  if (axis.samples > 0) {
    axis.count = r.builder().scalar(static_cast<double>(axis.samples), rois.dtype());
  } else {
    axis.count = relu(apply(Op::Ceil, {stop_gradient(bin)}));
    const Value most = maximum(reduce(Combine::Max, axis.count, axis_range(0, 6), false), 1);
    axis.samples = std::max<int64_t>(r.builder().evaluate(most).to_vector<int64_t>()[0], 1);
  }
  const Value sample = along(iota(r.builder(), axis.samples, rois.dtype()), 3 + 2 * k, 6);
  axis.used = less(sample, axis.count);
  axis.count = maximum(axis.count, 1);
  const Value bins_before =
      along(iota(r.builder(), axis.bins, rois.dtype()), 2 + 2 * k, 6) + (sample + 0.5) / axis.count;
  const Value at = edge(1 - k) - (half_pixel ? 0.5 : 0) + bins_before * bin;
  const auto extent = static_cast<double>(r.input(0).extent(2 + k));
  axis.taps = linear_taps(clamp(at, 0, extent - 1));
  for (Tap& tap : axis.taps) tap.weight = select(logical_or(less(at, -1), less(extent, at)), 0, tap.weight);
  return axis;
}

Outputs roi_align_rule(Rule& r) {
  const Value x = r.float_input(0, 4, 4);
  const Value images = r.integer_input(2, 1, 1);
  const Value rois = r.shaped_input(1, {images.size(), 4});
  const RoiAxis rows = roi_axis(r, rois, 0);
  const RoiAxis columns = roi_axis(r, rois, 1);
  const Indices out = indices({images.size(), x.extent(1), rows.bins, rows.samples, columns.bins, columns.samples});
  const bool averages = r.choice_attr("mode", {"avg", "max"}) == "avg";
  const Taps axes[] = {rows.taps, columns.taps};
  const Value samples =
      blend_taps(averages ? Op::Add : Op::Max, out, x({0, out[1], 0, 0}).indexed(0, images({out[0]})), axes);
  const Value used = logical_and(rows.used, columns.used);
  if (averages) return sum(select(used, samples, 0) / (rows.count * columns.count), {3, 5}, false);
  const Value top = reduce(Combine::Max, select(used, samples, -kInfinity), {3, 5}, false);
  return select(equal(top, -kInfinity), 0, top);
}

Outputs max_roi_pool_rule(Rule& r) {
  const Value x = r.float_input(0, 4, 4);
  const int64_t count = r.float_input(1, 2, 2).extent(0);
  const Value rois = stop_gradient(r.shaped_input(1, {count, 5}));
  const Shape bins = r.ints_attr("pooled_shape");
  require_count("pooled_shape", bins.size(), 2);
  if (element_count(bins) == 0) fail("pooled_shape = {} must be positive", to_string(bins));
  const auto edge = [&](int64_t column) {
    const Value at = along(pick(rois, 1, column), 0, 6) * r.float_attr("spatial_scale", 1);
    return apply(Op::Sign, {at}) * whole_part(abs(at) + 0.5);
  };
  Shape shape{count, x.extent(1)};
  std::vector<Taps> axes;
  Value filled = r.builder().scalar(1, DType::Bool);
  for (int64_t k = 0; k < 2; ++k) {
    const Value size = maximum(edge(4 - k) - edge(2 - k) + 1, 1) / static_cast<double>(bins[k]);
    const Value bin = along(iota(r.builder(), bins[k], rois.dtype()), 2 + 2 * k, 6);
    const auto inside = [&](Value at) { return clamp(edge(2 - k) + at, 0, static_cast<double>(x.extent(2 + k))); };
    const Value begin = inside(whole_part(bin * size));
    const Value end = inside(apply(Op::Ceil, {(bin + 1) * size}));
    const Value widest = maximum(reduce(Combine::Max, end - begin, axis_range(0, 6), false), 1);
    shape.insert(shape.end(), {bins[k], std::max<int64_t>(r.builder().evaluate(widest).to_vector<int64_t>()[0], 1)});
    // A narrower bin reads its last pixel again.
    const Value at = minimum(begin + along(iota(r.builder(), shape.back(), rois.dtype()), 3 + 2 * k, 6), end - 1);
    axes.push_back({{at, r.builder().scalar(1, x.dtype())}});
    filled = logical_and(filled, less(begin, end));
  }
  const Indices i = indices(shape);
  const Value images = cast(pick(rois, 1, 0), DType::Int64);
  const Value pixels = select(filled, blend_taps(Op::Add, i, x({0, i[1], 0, 0}).indexed(0, images({i[0]})), axes), 0);
  return extreme(Combine::Max, {i[0], i[1], i[2], i[4]}, {i[3], i[5]}, pixels(i)).value;
}

}  // namespace

RuleRows sampling_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"AffineGrid", 20, 2, Yes, affine_grid_rule, "align_corners"},
      {"DeformConv", 19, "xw.b.", Yes, deform_conv_rule, "dilations group kernel_shape offset_group pads strides",
       "1-D to 3-D."},
      {"GridSample", 16, 2, Yes, grid_sample_rule, "align_corners mode padding_mode", "1-D to 3-D."},
      {"MaxRoiPool", 1, 2, Yes, max_roi_pool_rule, "pooled_shape spatial_scale", "The plan depends on the regions."},
      {"RoiAlign", 10, 3, Yes, roi_align_rule,
       "coordinate_transformation_mode>15 mode output_height output_width sampling_ratio spatial_scale",
       "With a `sampling_ratio` of 0, the plan depends on the regions."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
