#include "tools/libregio/session/padding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "core/parts.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

/// Of the largest result. Another length changes the order of sums, and with it about a millionth.
constexpr double kRounding = 1e-4;

double largest_of(const std::vector<double>& values) {
  double largest = 0;
  for (const double value : values) largest = std::max(largest, std::abs(value));
  return largest;
}

/// Large numbers in place of the padding. Zeros might pass by luck, as under a maximum, and fail for another example.
Tensor with_loud_padding(const Tensor& padded, const Shape& own) {
  const Shape& shape = padded.shape();
  const size_t axis = std::ranges::mismatch(shape, own).in1 - shape.begin();
  if (axis >= std::min(shape.size(), own.size())) return padded;
  const int64_t step = element_count({shape.begin() + axis + 1, shape.end()});
  std::vector<double> values = padded.to_vector<double>();
  const double level = 4 * (largest_of(values) + 1);
  for (int64_t at = 0; at < std::ssize(values); ++at) {
    if (at / step % shape[axis] >= own[axis]) values[at] = level * std::sin(at * at % 1009);
  }
  return Tensor::of(shape, values).cast(padded.dtype());
}

bool agree(const Tensor& got, const Tensor& wanted) {
  const std::vector<double> numbers = wanted.to_vector<double>();
  const double slack = kRounding * largest_of(numbers);
  const auto is_near = [&](double a, double b) { return std::abs(a - b) <= slack; };
  return got.shape() == wanted.shape() && std::isfinite(slack) &&
         std::ranges::equal(got.to_vector<double>(), numbers, is_near);
}

}  // namespace

std::vector<int64_t> extremes_of(int64_t count, const std::function<int64_t(int64_t)>& length) {
  int64_t shortest = 0;
  int64_t longest = 0;
  for (int64_t place = 1; place < count; ++place) {
    if (length(place) < length(shortest)) shortest = place;
    if (length(place) > length(longest)) longest = place;
  }
  if (count == 0 || length(longest) == 0) return {};
  return {shortest, longest};
}

std::vector<std::vector<int64_t>> trial_pairs(int64_t count, const std::function<int64_t(int64_t)>& length) {
  constexpr int64_t kStrides = 720720;  // a multiple of 1 to 16, of which the powers of two are the commonest
  const std::vector<int64_t> ends = extremes_of(count, length);
  if (ends.empty()) return {};
  const auto rank = [&](int64_t place) {
    const int64_t own = length(place);
    const int64_t shared = std::gcd(own - length(ends[0]), kStrides);
    return std::tuple(own == length(ends[0]), own == length(ends[1]), std::gcd(shared, 16), shared, own);
  };
  int64_t other = ends[0];
  for (int64_t place = 0; place < count; ++place) other = rank(place) < rank(other) ? place : other;
  if (other == ends[0]) return {ends};
  return {ends, {other, ends[1]}};
}

bool padding_is_harmless(const Tensors& padded, const Tensors& unpadded,
                         const std::function<std::vector<Tensor>(const Tensors&)>& compute) {
  require_built<kSequencesPart>();
  bool is_padded = false;
  Tensors loud = padded;
  for (const auto& [name, feed] : padded) {
    const auto own = unpadded.find(name);
    if (own == unpadded.end() || own->second.shape() == feed.shape()) continue;
    is_padded = true;
    const bool holds_steps = is_float(feed.dtype()) && !name.starts_with("regio.") && !hints::kSequenceMask.fits(name);
    if (holds_steps) loud[name] = with_loud_padding(feed, own->second.shape());
  }
  if (!is_padded) return true;
  const std::vector<Tensor> wanted = compute(unpadded);
  return std::ranges::equal(compute(loud), wanted, agree);
}

}  // namespace regio
