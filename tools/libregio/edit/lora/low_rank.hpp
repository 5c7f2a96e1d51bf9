// The arithmetic of merging an adapter, which alone is optimised for speed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace regio {

/// target += scale * left^T right, for `left` of [rank, rows] and `right` of [rank, columns]. T is float or double.
template <class T>
void add_low_rank(std::span<T> target, const std::vector<T>& left, const std::vector<T>& right, int64_t rank, T scale);

}  // namespace regio
