#include "tools/libregio/recipe/probe/fixed_tensors.hpp"

#include <algorithm>
#include <cmath>

namespace regio {
namespace {

/// The first elements, enough to recognise a table by without reading a large one into memory.
std::vector<float> leading_elements(const Tensor& tensor, int64_t count = 1 << 16) {
  return tensor.reshaped({tensor.size()}).rows(0, std::min(tensor.size(), count)).to_vector<float>();
}

/// A tensor as a stack of filters: its rows, or its columns.
class Filters {
 public:
  Filters(const Tensor& tensor, bool by_columns) : flat_(tensor.reshaped({tensor.size()})), by_columns_(by_columns) {
    const auto first = std::ranges::find_if(tensor.shape(), [](int64_t extent) { return extent > 1; });
    rows_ = first == tensor.shape().end() ? 1 : *first;
  }

  int64_t count() const { return by_columns_ ? columns() : rows_; }
  int64_t length() const { return by_columns_ ? rows_ : columns(); }
  double at(int64_t filter, int64_t tap) const {
    const int64_t position = by_columns_ ? tap * columns() + filter : filter * columns() + tap;
    return flat_.rows(position, position + 1).to_vector<double>()[0];
  }

 private:
  int64_t columns() const { return flat_.size() / rows_; }

  Tensor flat_;
  bool by_columns_;
  int64_t rows_;
};

/// Waves of evenly spaced frequencies obey, at each tap and under any window, f[k-1] + f[k+1] = t f[k], with one t for
/// all k. Four neighbours a, b, c, d therefore have (a + c) c = (b + d) b. Sines and cosines may alternate.
bool are_waves(const Filters& filters, int64_t apart) {
  constexpr int64_t kTaps = 32;
  constexpr double kTolerance = 0.03;  // bfloat16 passes; learnt filters miss by about 1
  const int64_t first = std::max<int64_t>(filters.count() / 8, apart);  // the constant filter may be scaled apart
  if (first + 3 * apart >= filters.count() || filters.length() < 8) return false;
  double misfit = 0;
  double change = 0;
  double outer_squares = 0;
  double outer_by_middle = 0;
  double middle_squares = 0;
  const int64_t step = std::max<int64_t>(filters.length() / 2 / kTaps, 1);
  for (int64_t tap = filters.length() / 4; tap <= filters.length() * 3 / 4; tap += step) {  // where a window is open
    const auto at = [&](int64_t k) { return filters.at(first + k * apart, tap); };
    const double a = at(0);
    const double b = at(1);
    const double c = at(2);
    misfit += std::abs((a + c) * c - (b + at(3)) * b);
    change += ((a - b) * (a - b) + (b - c) * (b - c)) / 2;
    outer_squares += (a + c) * (a + c);
    outer_by_middle += (a + c) * b;
    middle_squares += b * b;
  }
  // A ramp obeys the rule too, as does one wave cut into rows, but with the same factor at every tap.
  const bool factor_varies = outer_by_middle * outer_by_middle < 0.99 * outer_squares * middle_squares;
  return misfit < kTolerance * change && factor_varies;
}

/// Each filter is one short run of positive taps, none starts before the one before it, and they slope.
bool are_bands(const Filters& filters) {
  if (filters.count() < 4 || filters.length() < 8 || filters.count() * filters.length() > 1 << 20) return false;
  int64_t last_start = 0;
  bool slopes = false;
  for (int64_t filter = 0; filter < filters.count(); ++filter) {
    int64_t start = -1;
    double previous = 0;
    for (int64_t tap = 0; tap < filters.length(); ++tap) {
      const double value = filters.at(filter, tap);
      const bool starts_again = value > 0 && previous == 0 && start >= 0;
      if (!(value >= 0) || starts_again || (value > 0 && start >= 0 && tap - start > filters.length() * 3 / 4))
        return false;
      if (value > 0 && start < 0) start = tap;
      slopes |= value > 0 && previous > 0 && value != previous;
      previous = value;
    }
    if ((start >= 0 && start < last_start) || (filter > filters.count() / 2 && !slopes)) return false;
    last_start = std::max(start, last_start);
  }
  return slopes && last_start > 0;
}

}  // namespace

bool is_vector(const Tensor& tensor) { return tensor.rank() == 0 || std::ranges::max(tensor.shape()) == tensor.size(); }

bool is_filled_with(const Tensor& tensor, float number) {
  return std::ranges::all_of(leading_elements(tensor), [=](float value) { return value == number; });
}

bool is_mask(const Tensor& tensor) {
  float other = 0;
  bool zeros = false;
  bool two_valued = true;
  for (const float value : leading_elements(tensor)) {
    if (!(std::abs(value) < 1e4F)) return true;
    zeros |= value == 0;
    if (value == 0) continue;
    two_valued &= value == std::round(value) && (other == 0 || other == value);
    other = value;
  }
  return two_valued && zeros && (other != 0 || !is_vector(tensor));  // a vector of zeros is a fresh bias
}

bool is_sinusoid_table(const Tensor& tensor) {
  const int64_t width = tensor.rank() < 2 ? 0 : tensor.shape().back();
  if (width < 2 || tensor.size() < 2 * width) return false;
  const std::vector<float> values = leading_elements(tensor, width + 1);
  const auto near = [&](double number) { return std::abs(values[width] - number) < 4e-3; };  // bfloat16's precision
  return std::all_of(values.begin(), values.end() - 1, [](float value) { return value == 0 || value == 1; }) &&
         (near(std::sin(1.0)) || near(std::cos(1.0)));
}

bool is_signal_window(const Tensor& tensor) {
  if (!is_vector(tensor) || tensor.size() < 16) return false;
  const std::vector<float> taps = leading_elements(tensor);
  const auto peak = std::ranges::max_element(taps);
  const bool is_central = std::abs(2 * (peak - taps.begin()) - std::ssize(taps)) <= 2;
  const bool tapers = std::max(taps.front(), taps.back()) < *peak / 4;
  return is_central && tapers && std::is_sorted(taps.begin(), peak) && std::is_sorted(peak, taps.end(), std::greater());
}

bool is_signal_basis(const Tensor& tensor) {
  if (is_vector(tensor)) return false;
  for (const bool by_columns : {false, true}) {
    const Filters filters(tensor, by_columns);
    if (are_waves(filters, 1) || are_waves(filters, 2) || are_bands(filters)) return true;
  }
  return false;
}

bool are_transposed_copies(const Tensor& a, const Tensor& b) {
  if (a.rank() != 2 || a.dtype() != b.dtype() || b.shape() != Shape{a.shape()[1], a.shape()[0]}) return false;
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  const int64_t width = element_bytes(a.dtype());
  const auto element = [&](const Tensor& matrix, int64_t position) {
    return std::string_view(reinterpret_cast<const char*>(matrix.data()) + position * width, width);
  };
  bool varies = false;
  bool is_symmetric = rows == columns;  // such as the identity, which two layers may both start from
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      const std::string_view value = element(a, row * columns + column);
      if (value != element(b, column * rows + row)) return false;
      varies = varies || value != element(a, 0);
      is_symmetric = is_symmetric && value == element(b, row * columns + column);
    }
  }
  return varies && !is_symmetric && !is_vector(a);
}

}  // namespace regio
