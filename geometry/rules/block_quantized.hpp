// Integers with a scale and a zero point for each block of an axis.
#pragma once

#include "geometry/rules/common.hpp"

namespace regio::rules {

struct BlockQuantized {
  Value codes;
  Value scales;       ///< In the codes' shape, with one entry of `axis` for each block.
  Value zero_points;  ///< None, one for all, or as the scales, where the last axis may be padded.
  int64_t axis = 0;
  int64_t block_size = 0;
  bool may_round_activations = false;
};

/// The numbers as an encoded constant, if all parts are stored tensors that an Encoding can hold; or else no value.
Value encoded_blocks(const BlockQuantized& parts);

/// Each entry of `axis` repeated `block_size` times, up to `extent` in all.
Value repeated_over_blocks(Value blocks, int64_t axis, int64_t block_size, int64_t extent);

/// The type of an integer input in the model, which may have four bits where its value has eight.
DType stated_integer_type(const Rule& r, size_t number);

}  // namespace regio::rules
