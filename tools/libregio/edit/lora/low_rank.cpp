#include "tools/libregio/edit/lora/low_rank.hpp"

namespace regio {

template <class T>
void add_low_rank(std::span<T> target, const std::vector<T>& left, const std::vector<T>& right, int64_t rank, T scale) {
  const size_t rows = left.size() / rank;
  const size_t columns = right.size() / rank;
  std::vector<T> change(columns);
  for (size_t row = 0; row < rows; ++row) {
    change.assign(columns, 0);
    for (int64_t k = 0; k < rank; ++k) {
      const T factor = scale * left[k * rows + row];
      for (size_t column = 0; column < columns; ++column) change[column] += factor * right[k * columns + column];
    }
    for (size_t column = 0; column < columns; ++column) target[row * columns + column] += change[column];
  }
}

template void add_low_rank(std::span<float>, const std::vector<float>&, const std::vector<float>&, int64_t, float);
template void add_low_rank(std::span<double>, const std::vector<double>&, const std::vector<double>&, int64_t, double);

}  // namespace regio
