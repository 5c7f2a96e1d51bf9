// Conversions between bytes and floats. All take kByteLanes columns at a time.
#pragma once

#include "backend_cpu/kernels/integer/vectors.hpp"
#include "backend_cpu/kernels/kernels.hpp"

namespace regio::cpu {

template <class Isa>
class ByteLanes {
 public:
  static constexpr ByteKernels table() { return {floats_to_bytes<5>, floats_to_bytes<1>, widen}; }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int64_t kLanes = kIntLanes<Isa>;
  static constexpr int kVectors = kBlockVectors<Isa>;

  template <class T>
  static T read(const void* from) {
    return read_as<T, Isa>(from);
  }

  /// The last block of columns overlaps the one before it. Fewer columns than a block's begin at 0.
  template <class Work>
  static void for_each_block(int64_t columns, const Work& work) {
    const int64_t last = columns > kByteLanes ? columns - kByteLanes : 0;
    for (int64_t column = 0; column < last + kByteLanes; column += kByteLanes) work(column < last ? column : last);
  }

  /// One block of `quantize`, with five operands, or of `narrow`. `operand(i, column)` gives a vector of each.
  template <int kOperands, class Operand>
  static ByteVector bytes_at(int64_t column, const Operand& operand) {
    Ints whole[kVectors];
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
      const int64_t at = column + v * kLanes;
      Floats y = operand(0, at);
      if constexpr (kOperands > 1) {
        const Floats unbounded = Isa::nearest(y / operand(1, at)) + operand(2, at);
        y = Isa::at_most(Isa::at_least(unbounded, operand(3, at)), operand(4, at));
      }
      whole[v] = __builtin_convertvector(y, Ints);
    }
    return Isa::low_bytes(whole);
  }

  template <int kOperands>
  [[gnu::noinline, gnu::flatten]] static void few_floats_to_bytes(uint8_t* out, const Rows (&line)[kOperands],
                                                                  int64_t columns) {
    float staged[kOperands][kByteLanes] = {};
    for (int i = 0; i < kOperands; ++i) {
      for (int64_t j = 0; j < columns; ++j) staged[i][j] = line[i].data[j * line[i].step];
    }
    const ByteVector bytes = bytes_at<kOperands>(0, [&](int i, int64_t at) { return read<Floats>(staged[i] + at); });
    __builtin_memcpy(out, &bytes, columns);
  }

  template <int kOperands>
  [[gnu::flatten]] static void floats_to_bytes(ByteRows out, const Rows* operands, int64_t rows, int64_t columns) {
    bool only_first_varies = operands[0].step == 1;
    for (int i = 1; i < kOperands; ++i) only_first_varies &= operands[i].step == 0;
    for (int64_t row = 0; row < rows; ++row, out.data += out.stride) {
      Rows line[kOperands];
      REGIO_UNROLL for (int i = 0; i < kOperands; ++i)
          line[i] = {operands[i].data + row * operands[i].stride, 0, operands[i].step};
      const auto convert = [&](const auto& operand) {
        for_each_block(columns,
                       [&](int64_t column) { write_as<Isa>(out.data + column, bytes_at<kOperands>(column, operand)); });
      };
      if (columns < kByteLanes) {
        few_floats_to_bytes(out.data, line, columns);
      } else if (only_first_varies) {
        Floats fixed[kOperands];
        REGIO_UNROLL for (int i = 0; i < kOperands; ++i) fixed[i] = read<Floats>(line[i].data);
        convert([&](int i, int64_t at) { return i == 0 ? read<Floats>(line[0].data + at) : fixed[i]; });
      } else {
        convert([&](int i, int64_t at) { return read<Floats>(line[i].data + at * line[i].step); });
      }
    }
  }

  [[gnu::flatten]] static void widen(float* out, int64_t out_stride, ByteRows bytes, bool is_signed, int64_t rows,
                                     int64_t columns) {
    const uint8_t bias = is_signed ? 0x80 : 0;
    for (int64_t row = 0; row < rows; ++row, out += out_stride, bytes.data += bytes.stride) {
      if (columns < kByteLanes) {
        for (int64_t j = 0; j < columns; ++j) out[j] = static_cast<float>((bytes.data[j] ^ bias) - bias);
        continue;
      }
      for_each_block(columns, [&](int64_t column) {
        Ints wide[kVectors];
        Isa::zero_extend(read<ByteVector>(bytes.data + column) ^ bias, wide);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v)
            write_as<Isa>(out + column + v * kLanes, __builtin_convertvector(wide[v] - bias, Floats));
      });
    }
  }
};

}  // namespace regio::cpu
