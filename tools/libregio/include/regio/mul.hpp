// The flatten-to-2D product.
#pragma once

#include <optional>

#include "regio/tensor.hpp"

namespace regio {

/// The product of `x` and `y` as matrices, whose rows are their first `x_num_col_dims` and `y_num_col_dims` axes and
/// whose columns are the rest. The result has x's leading and y's trailing axes. `threads` of 0 takes every processor.
REGIO_API Tensor mul(const Tensor& x, const Tensor& y, int64_t x_num_col_dims, int64_t y_num_col_dims, int threads = 0);

enum class MulOperands { X, Y, Both };

struct MulGradients {
  std::optional<Tensor> dx;
  std::optional<Tensor> dy;
};

/// The gradients of `mul` when `gradient` arrives at its result. Only those of `wanted` are built and computed.
REGIO_API MulGradients mul_gradients(const Tensor& x, const Tensor& y, int64_t x_num_col_dims, int64_t y_num_col_dims,
                                     const Tensor& gradient, MulOperands wanted, int threads = 0);

}  // namespace regio
