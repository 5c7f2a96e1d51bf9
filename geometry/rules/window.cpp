#include "geometry/rules/window.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

/// Keeps every product of two window parameters within 64 bits.
constexpr int64_t kLargestWindowParameter = INT32_MAX;

Integers checked_window_list(Integers list, const char* name, size_t count, int64_t least) {
  if (list.size() != count) fail("{} = {} must have {} entries for this input", name, to_string(list), count);
  for (const int64_t entry : list) {
    if (entry < least || entry > kLargestWindowParameter) {
      fail("{} = {} must lie between {} and {}", name, to_string(list), least, kLargestWindowParameter);
    }
  }
  return list;
}

Integers window_attr(const Rule& r, const char* name, size_t count, int64_t least) {
  const Integers list = r.ints_attr(name, {});
  return checked_window_list(list.empty() ? Integers(count, least) : list, name, count, least);
}

std::string_view auto_pad_of(const Rule& r) {
  return r.choice_attr("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""});
}

std::vector<Window::Axis> stated_window_axes(const Rule& r, size_t rank, const Shape& kernel) {
  checked_window_list(kernel, "kernel_shape", rank, 1);
  const Integers strides = window_attr(r, "strides", rank, 1);
  const Integers dilations = window_attr(r, "dilations", rank, 1);
  const Integers pads = auto_pad_of(r) == "VALID" ? Integers(2 * rank) : window_attr(r, "pads", 2 * rank, 0);
  std::vector<Window::Axis> axes;
  for (size_t k = 0; k < rank; ++k) axes.push_back({0, kernel[k], strides[k], dilations[k], pads[k], pads[rank + k]});
  return axes;
}

void share_padding(Window::Axis& axis, int64_t total, bool more_after) {
  axis.pad_before = more_after ? floor_div(total, 2) : total - floor_div(total, 2);
  axis.pad_after = total - axis.pad_before;
}

}  // namespace

Window::Window(std::vector<Axis> axes) : axes_(std::move(axes)) {
  for (const Axis& axis : axes_) {
    stops_.push_back(index(axis.stops));
    taps_.push_back(index(axis.kernel));
  }
}

Window Window::over(const Rule& r, const Shape& image, const Shape& kernel) {
  std::vector<Axis> axes = stated_window_axes(r, image.size(), kernel);
  const std::string_view auto_pad = auto_pad_of(r);
  const bool ceil_mode = r.bool_attr("ceil_mode");
  for (size_t k = 0; k < axes.size(); ++k) {
    Axis& axis = axes[k];
    axis.image = image[k];
    if (auto_pad.starts_with("SAME")) {
      axis.stops = ceil_div(axis.image, axis.stride);
      const int64_t covered = checked_add((axis.stops - 1) * axis.stride, axis.span());
      share_padding(axis, std::max<int64_t>(covered - axis.image, 0), auto_pad == "SAME_UPPER");
      continue;
    }
    const int64_t room = checked_add(axis.image, axis.pad_before + axis.pad_after) - axis.span();
    axis.stops = (ceil_mode ? ceil_div(room, axis.stride) : floor_div(room, axis.stride)) + 1;
    // A last window that would start in the trailing padding is dropped.
    if (ceil_mode && (axis.stops - 1) * axis.stride >= axis.image + axis.pad_before) --axis.stops;
    if (axis.stops < 1) {
      fail("the window spans {} along axis {}, more than the input's {} with padding {} and {}. Give a larger input",
           axis.span(), k + 2, axis.image, axis.pad_before, axis.pad_after);
    }
  }
  return Window(std::move(axes));
}

Window Window::transposed(const Rule& r, const Shape& stops, const Shape& kernel) {
  const size_t rank = stops.size();
  std::vector<Axis> axes = stated_window_axes(r, rank, kernel);
  const std::string_view auto_pad = auto_pad_of(r);
  const Integers extra = window_attr(r, "output_padding", rank, 0);
  Integers wanted = r.ints_attr("output_shape", {});
  if (wanted.size() == rank + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  if (!wanted.empty()) checked_window_list(wanted, "output_shape", rank, 0);
  for (size_t k = 0; k < rank; ++k) {
    Axis& axis = axes[k];
    axis.stops = stops[k];
    const int64_t covered = checked_add(checked_mul(axis.stops - 1, axis.stride), axis.span() + extra[k]);
    if (!wanted.empty() || auto_pad.starts_with("SAME")) {
      axis.image = wanted.empty() ? checked_mul(axis.stops, axis.stride) : wanted[k];
      share_padding(axis, std::max<int64_t>(covered - axis.image, 0), auto_pad == "SAME_UPPER");
    } else {
      axis.image = covered - axis.pad_before - axis.pad_after;
    }
    if (axis.image < 0) fail("pads remove more than the {} entries of output axis {}", covered, k + 2);
  }
  return Window(std::move(axes));
}

Shape Window::image() const {
  Shape shape;
  for (const Axis& axis : axes_) shape.push_back(axis.image);
  return shape;
}

Indices Window::position() const {
  Indices at;
  for (size_t k = 0; k < axes_.size(); ++k) {
    at.push_back(stops_[k] * axes_[k].stride + taps_[k] * axes_[k].dilation - axes_[k].pad_before);
  }
  return at;
}

Value Window::tap_counts(Builder& builder, bool with_padding, DType type) const {
  Value product;
  for (size_t k = 0; k < axes_.size(); ++k) {
    const Axis& axis = axes_[k];
    const int64_t low = with_padding ? -axis.pad_before : 0;
    const int64_t high = axis.image + (with_padding ? axis.pad_after : 0);
    Integers counts;
    for (int64_t stop = 0; stop < axis.stops; ++stop) {
      const auto taps_below = [&](int64_t bound) {
        const int64_t start = stop * axis.stride - axis.pad_before;
        return std::clamp<int64_t>(ceil_div(bound - start, axis.dilation), 0, axis.kernel);
      };
      counts.push_back(std::max<int64_t>(taps_below(high) - taps_below(low), 1));  // a window of padding alone gives 0
    }
    if (std::adjacent_find(counts.begin(), counts.end(), std::not_equal_to()) == counts.end()) counts.resize(1, 1);
    Shape shape(axes_.size() - k, 1);
    shape[0] = std::ssize(counts);
    const Value factor = builder.constant(Tensor::of(shape, counts).cast(type));
    product = product ? product * factor : factor;
  }
  return product;
}

Shape spatial_shape(Value x) {
  const Shape shape = x.shape();
  return {shape.begin() + 2, shape.end()};
}

}  // namespace regio
