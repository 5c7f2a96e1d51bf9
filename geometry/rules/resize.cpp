// Resizing, one axis at a time: each output entry is a fixed weighted sum of a few input entries.
#include <algorithm>
#include <cmath>

#include "core/convert.hpp"
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

struct ResizedAxis {
  int64_t axis = 0;
  int64_t from = 0;
  int64_t to = 0;
  double scale = 1;
  double roi_start = 0;
  double roi_end = 1;
};

/// The input entry just before each output entry, as a line in fixed point, which a guard can state.
struct Band {
  static constexpr int64_t kOne = int64_t{1} << 40;
  int64_t start = 0;
  int64_t slope = 0;

  /// For evenly spaced sources. None if they leave the axis, or if the plan would need too many cells.
  static std::optional<Band> through(const std::vector<double>& sources, int64_t from) {
    constexpr int64_t kMostCells = 4096;
    constexpr int64_t kLongestAxis = 1 << 20;  // times kOne, it fits 64 bits
    const int64_t to = std::ssize(sources);
    if (std::min(from, to) > kMostCells || std::max(from, to) > kLongestAxis) return std::nullopt;
    if (sources.front() < -0.5 || sources.back() > static_cast<double>(from) - 0.5) return std::nullopt;
    const auto fixed = [](double number) { return static_cast<int64_t>(std::ceil(number * kOne)); };
    const double steps = std::max(static_cast<double>(to - 1), 1.0);
    return Band{fixed(sources.front()), fixed((sources.back() - sources.front()) / steps)};
  }

  int64_t left_of(int64_t entry) const { return floor_div(start + slope * entry, kOne); }
};

/// For each output entry of an axis, `taps` input entries and their weights.
struct Blend {
  int64_t axis = 0;
  int64_t taps = 0;
  Integers positions;
  std::vector<double> weights;

  int64_t entries() const { return std::ssize(weights) / taps; }

  /// A product with a band matrix, which reads `x` where it lies. Its rows are stored `taps` apart.
  Value within(const Band& band, Value x) const {
    std::vector<double> matrix(weights.size() + x.extent(axis));
    for (int64_t k = 0; k < std::ssize(weights); ++k) matrix[k / taps * taps + positions[k]] += weights[k];
    const Value factors = x.builder().constant(Tensor::of({std::ssize(matrix)}, matrix).cast(x.dtype()));
    const Indices i = indices(x.shape());
    const Index entry = index(entries());
    const int64_t reach = taps / 2 * Band::kOne;
    const Guard is_near{band.start + band.slope * entry - Band::kOne * i[axis], -reach, reach};
    return contract(with_entry(i, axis, entry), {i[axis]}, x(i).guard({is_near}), factors({entry * taps + i[axis]}));
  }

  Value gathered(Value x) const {
    const Shape table{entries(), taps};
    const Value near = gather(x, x.builder().constant(Tensor::of(table, positions)), axis);
    const Value factors = x.builder().constant(Tensor::of(table, weights).cast(x.dtype()));
    const Indices i = indices(near.shape());
    const Index& tap = i[axis + 1];
    Indices out = i;
    out.erase(out.begin() + axis + 1);
    return contract(out, {tap}, near(i), factors({i[axis], tap}));
  }
};

class Resampler {
 public:
  explicit Resampler(const Rule& r)
      : mode_(r.choice_attr("mode", {"nearest", "linear", "cubic", "bilinear"})),
        transform_(r.choice_attr("coordinate_transformation_mode",
                                 {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                                  "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
        rounding_(r.choice_attr("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic_a_(r.float_attr("cubic_coeff_a", -0.75)),
        outside_value_(r.float_attr("extrapolation_value", 0)),
        antialias_(r.bool_attr("antialias")),
        exclude_outside_(r.bool_attr("exclude_outside")) {
    if (r.opset() >= 11 && r.op() == "Resize") return;
    transform_ = "asymmetric";
    rounding_ = "floor";
  }

  bool crops() const { return transform_ == "tf_crop_and_resize"; }
  bool blends() const { return mode_ != "nearest"; }

  Value operator()(Value x, const ResizedAxis& axis) const {
    if (axis.from == axis.to && axis.scale == 1 && axis.roi_start == 0 && axis.roi_end == 1) return x;
    std::vector<double> sources;
    std::vector<uint8_t> inside;
    for (int64_t at = 0; at < axis.to; ++at) {
      const double source = source_of(at, axis);
      const bool kept = !crops() || (source >= 0 && source <= static_cast<double>(axis.from - 1));
      inside.push_back(kept);
      sources.push_back(kept ? source : 0);
    }
    const Value y = blends() ? blended(x, axis, sources) : nearest(x, axis, sources);
    if (!crops()) return y;
    const Value mask = x.builder().constant(Tensor::of({axis.to}, inside).cast(DType::Bool));
    return select(along(mask, axis.axis, x.rank()), y, outside_value_);
  }

 private:
  /// Nearest sampling computes in float32, as PyTorch and ONNX Runtime do: the rounding decides between two pixels.
  double source_of(int64_t at, const ResizedAxis& axis) const {
    return blends() ? source_in(static_cast<double>(at), axis) : source_in(static_cast<float>(at), axis);
  }

  template <class Real>
  Real source_in(Real at, const ResizedAxis& axis) const {
    constexpr Real kHalf = 0.5;
    const auto from = static_cast<Real>(axis.from);
    const auto to = static_cast<Real>(axis.to);
    const auto scale = static_cast<Real>(axis.scale);
    if (transform_ == "asymmetric") return at / scale;
    if (transform_ == "tf_half_pixel_for_nn") return (at + kHalf) / scale;
    if (transform_ == "align_corners") return axis.to == 1 ? 0 : at * (from - 1) / (to - 1);
    if (crops()) {
      const double share = axis.to == 1 ? 0.5 : static_cast<double>(at) / (to - 1);
      return static_cast<Real>((axis.roi_start + share * (axis.roi_end - axis.roi_start)) * (from - 1));
    }
    if (transform_ == "pytorch_half_pixel" && axis.to == 1) return 0;
    if (transform_ != "half_pixel_symmetric") return (at + kHalf) / scale - kHalf;
    const Real offset = from / 2 * (1 - to / (scale * from));
    return static_cast<Real>(offset + (at + 0.5) / scale - 0.5);
  }

  double rounded(double source) const {
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  Value nearest(Value x, const ResizedAxis& axis, const std::vector<double>& sources) const {
    Integers positions;
    for (const double source : sources) {
      positions.push_back(std::clamp<int64_t>(static_cast<int64_t>(rounded(source)), 0, axis.from - 1));
    }
    return take(x, axis.axis, positions);
  }

  double weight_at(double distance) const {
    if (mode_ != "cubic") return std::max(1 - distance, 0.0);
    if (distance <= 1) return ((cubic_a_ + 2) * distance - (cubic_a_ + 3)) * distance * distance + 1;
    return distance < 2 ? cubic_a_ * (((distance - 5) * distance + 8) * distance - 4) : 0;
  }

  Value blended(Value x, const ResizedAxis& axis, const std::vector<double>& sources) const {
    const double shrink = antialias_ ? std::min(axis.scale, 1.0) : 1;
    const auto reach = static_cast<int64_t>(std::ceil((mode_ == "cubic" ? 2 : 1) / shrink));
    const std::optional<Band> band = crops() ? std::nullopt : Band::through(sources, axis.from);
    Blend blend{axis.axis, 2 * reach};
    for (int64_t entry = 0; entry < axis.to; ++entry) {
      const double source = sources[entry];
      const auto left = band ? band->left_of(entry) : static_cast<int64_t>(std::floor(source));
      double total = 0;
      for (int64_t at = left - reach + 1; at <= left + reach; ++at) {
        blend.positions.push_back(std::clamp<int64_t>(at, 0, axis.from - 1));
        const bool dropped = exclude_outside_ && at != blend.positions.back();
        blend.weights.push_back(dropped ? 0 : weight_at(std::abs(static_cast<double>(at) - source) * shrink));
        total += blend.weights.back();
      }
      for (double& weight : std::span(blend.weights).last(blend.taps)) weight /= total != 0 ? total : 1;
    }
    return band ? blend.within(*band, x) : blend.gathered(x);
  }

  std::string_view mode_;
  std::string_view transform_;
  std::string_view rounding_;
  double cubic_a_;
  double outside_value_;
  bool antialias_;
  bool exclude_outside_;
};

int64_t resized_extent(double extent) {
  if (!(extent >= 0 && extent <= INT32_MAX)) fail(ErrorKind::Limit, "an axis of {} entries is too large", extent);
  return static_cast<int64_t>(extent);
}

void resize_by_scales(std::vector<ResizedAxis>& axes, const std::vector<double>& scales) {
  require_count("scales", scales.size(), axes.size());
  for (size_t k = 0; k < axes.size(); ++k) {
    if (!(scales[k] > 0)) fail("scale {} must be positive", scales[k]);
    axes[k].scale = scales[k];
    // The product is taken in float32, as the scale is: 10 * 0.7F must give 7.
    axes[k].to = resized_extent(static_cast<float>(static_cast<double>(axes[k].from) * scales[k]));
  }
}

void resize_to_sizes(std::vector<ResizedAxis>& axes, const Integers& sizes, std::string_view policy) {
  require_count("sizes", sizes.size(), axes.size());
  element_count(sizes);
  double common = policy == "not_larger" ? kInfinity : 0;
  for (size_t k = 0; k < axes.size(); ++k) {
    if (axes[k].from == 0 && sizes[k] != 0) fail("axis {} is empty, and cannot grow", axes[k].axis);
    axes[k].to = resized_extent(static_cast<double>(sizes[k]));
    axes[k].scale = axes[k].from == 0 ? 1 : static_cast<double>(sizes[k]) / static_cast<double>(axes[k].from);
    common = policy == "not_larger" ? std::min(common, axes[k].scale) : std::max(common, axes[k].scale);
  }
  if (policy == "stretch") return;
  for (ResizedAxis& axis : axes) {
    axis.scale = common;
    axis.to = resized_extent(common * static_cast<double>(axis.from) + 0.5);
  }
}

/// Rounds to the nearest number that an integer type holds.
Value saturated(Value y, DType type) {
  const double count = std::ldexp(1, 8 * static_cast<int>(element_bytes(type)));
  const double least = is_unsigned(type) ? 0 : -count / 2;
  return cast(clamp(apply(Op::Round, {y}), least, least + count - 1), type);
}

Outputs resize_rule(Rule& r) {
  const Value x = r.input(0);
  const Resampler resample(r);
  std::vector<ResizedAxis> axes;
  for (const int64_t axis : distinct_axes(r.ints_attr("axes", axis_range(0, x.rank())), x.rank())) {
    axes.push_back({.axis = axis, .from = x.extent(axis)});
  }
  const auto is_given = [&](size_t number) { return r.has_input(number) && r.input(number).size() != 0; };
  if (r.opset() < 11 || r.op() == "Upsample") {
    resize_by_scales(axes, r.has_attr("scales") ? r.floats_attr("scales") : r.numbers(1));
  } else if (is_given(2) == is_given(3)) {
    fail("exactly one of scales and sizes must be given");
  } else if (is_given(2)) {
    resize_by_scales(axes, r.numbers(2));
  } else {
    resize_to_sizes(axes, r.integers(3),
                    r.choice_attr("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  }
  if (resample.crops()) {
    const std::vector<double> roi = r.numbers(1);
    require_count("roi", roi.size(), 2 * axes.size());
    for (size_t k = 0; k < axes.size(); ++k) {
      axes[k].roi_start = roi[k];
      axes[k].roi_end = roi[axes.size() + k];
    }
  }
  Shape shape = x.shape();
  for (const ResizedAxis& axis : axes) shape[axis.axis] = axis.to;
  const Value blank = full(r.builder(), shape, 0, x.dtype());  // checks the size before any table is made
  if (blank.size() == 0) return blank;

  const bool rounds = resample.blends() && !is_float(x.dtype());
  Value y = rounds ? cast(x, DType::Float64) : x;
  // The last axis has the shortest rows, so it has its turn while the tensor is small.
  if (blank.size() > x.size()) std::ranges::reverse(axes);
  for (const ResizedAxis& axis : axes) y = resample(y, axis);
  if (rounds) return saturated(y, x.dtype());
  // The tables hide how the result depends on roi and scales, which must not pass for a gradient of 0.
  for (size_t number = 1; number < 3 && resample.blends(); ++number) {
    if (!is_given(number) || r.builder().is_constant(r.input(number))) continue;
    y = y + without_gradient(r.builder().scalar(0, y.dtype()), {r.input(number)}, "roi and scales have no gradient");
  }
  return y;
}

}  // namespace

RuleRows resize_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Resize", 10, "p!!!", Yes, resize_rule,
       "antialias axes coordinate_transformation_mode>10 cubic_coeff_a exclude_outside extrapolation_value "
       "keep_aspect_ratio_policy mode nearest_mode>10",
       "No gradient for `roi` and `scales`."},
      {"Upsample", 7, "p!", Yes, resize_rule, "mode scales", "No gradient for `scales`."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
