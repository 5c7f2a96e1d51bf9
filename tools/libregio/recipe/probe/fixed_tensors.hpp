// Recognises by their values the tensors that were computed, not learnt. Each test reads little of a learnt one.
#pragma once

#include "regio/tensor.hpp"

namespace regio {

bool is_vector(const Tensor& tensor);
bool is_filled_with(const Tensor& tensor, float number);
/// It holds a value that stands for minus infinity, or only zeros and one other whole number.
bool is_mask(const Tensor& tensor);
/// Its rows are the sines and cosines of multiples of 0, 1, ...
bool is_sinusoid_table(const Tensor& tensor);
/// A window that tapers at both ends, such as Hann's.
bool is_signal_window(const Tensor& tensor);
/// A Fourier or cosine basis, windowed or not, or a bank of bands such as the mel scale's; by rows or by columns.
bool is_signal_basis(const Tensor& tensor);
/// Whether both are matrices, not of one value throughout, and each is the other's transpose.
bool are_transposed_copies(const Tensor& a, const Tensor& b);

}  // namespace regio
