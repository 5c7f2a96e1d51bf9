// Depthwise convolutions, and conversions between bytes, sums and floats. All take kByteLanes columns at a time.
//
// An `Isa` has `Floats` and `Ints` of one width, and the operations that the compiler's vector types lack. `at_least`
// and `at_most` keep a NaN in their first operand. `store_codes` rounds two rows, and stores how far each number lies
// above `low`, from 0 to 255, plus `lowest_code`.
#pragma once

#include "backend_cpu/kernels/integer/vectors.hpp"
#include "backend_cpu/kernels/kernels.hpp"

namespace regio::cpu {

template <class Isa>
class ByteLanes {
 public:
  static constexpr ByteKernels table() {
    return {{depthwise<false>, depthwise<true>},
            Isa::kDepthwiseGroup,
            centre,
            to_floats,
            to_bytes,
            floats_to_bytes<5>,
            floats_to_bytes<1>,
            widen};
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int64_t kLanes = sizeof(Floats) / sizeof(float);
  static constexpr int kVectors = kByteLanes / kLanes;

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

  /// Adds kPairs pairs of taps, from `first_pair` on. Their addresses stay in registers while it goes along the
  /// columns.
  template <bool kSigned, int kPairs>
  static void add_tap_pairs(const DepthwiseLine& line, int64_t first_pair) {
    const uint8_t* taps[2 * kPairs];
    REGIO_UNROLL for (int t = 0; t < 2 * kPairs; ++t) taps[t] = line.taps[2 * first_pair + t];
    const int64_t end = (line.columns - 1) / kByteLanes * kByteLanes;
    const int64_t last = end < line.last_block ? end : line.last_block;
    int32_t* sums = line.sums;
    for (int64_t pixel = 0; pixel < line.pixels; ++pixel, sums += line.sums_stride) {
      const int32_t* earlier = first_pair == 0 ? line.starts : sums;
      const int16_t* weights = line.weights + first_pair * 2 * kByteLanes;
      const auto start = [&](Ints(&block)[kVectors], int64_t column) {
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) block[v] = read<Ints>(earlier + column + v * kLanes);
      };
      const auto finish = [&](Ints(&block)[kVectors], int64_t column) {
        REGIO_UNROLL for (int p = 0; p < kPairs; ++p) Isa::template add_tap_pair<kSigned>(
            block, taps[2 * p] + column, taps[2 * p + 1] + column, weights + p * 2 * kByteLanes);
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) write_as<Isa>(sums + column + v * kLanes, block[v]);
        weights += line.tap_pairs * 2 * kByteLanes;
      };
      Ints last_block[kVectors];
      start(last_block, last);  // before the block that it overlaps is written
      for (int64_t column = 0; column < end; column += kByteLanes) {
        Ints block[kVectors];
        start(block, column);
        finish(block, column);
      }
      finish(last_block, last);
      REGIO_UNROLL for (int t = 0; t < 2 * kPairs; ++t) taps[t] += line.steps[2 * first_pair + t];
    }
  }

  template <bool kSigned>
  [[gnu::flatten]] static void depthwise(const DepthwiseLine& given) {
    constexpr int kMostPairs = 5;      // as many addresses as x86 has registers for
    const DepthwiseLine line = given;  // which no store can change
    int64_t pair = 0;
    for (; pair + kMostPairs <= line.tap_pairs; pair += kMostPairs) add_tap_pairs<kSigned, kMostPairs>(line, pair);
    for (; pair < line.tap_pairs; ++pair) add_tap_pairs<kSigned, 1>(line, pair);
  }

  [[gnu::flatten]] static void centre(const Requantization& given, const int32_t* row_sums,
                                      const int32_t* zero_points) {
    using Wrapping = typename Isa::Unsigned;
    const Requantization block = given;
    for (int64_t row = 0; row < block.rows; ++row) {
      int32_t* sums = block.sums + row * block.sums_stride;
      const auto row_sum = static_cast<uint32_t>(row_sums[row]);
      for (int64_t j = 0; j < block.columns; j += kLanes)
        write_as<Isa>(sums + j, read<Wrapping>(sums + j) - read<Wrapping>(zero_points + j) * row_sum);
    }
  }

  /// The scales and biases of one block of columns.
  struct Affine {
    Affine(const Requantization& block, int64_t column) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
        scales[v] = read<Floats>(block.scales + column + v * kLanes);
        biases[v] = read<Floats>(block.biases + column + v * kLanes);
      }
    }
    Floats of(const int32_t* sums, int v) const {
      return Isa::fma(__builtin_convertvector(read<Ints>(sums + v * kLanes), Floats), scales[v], biases[v]);
    }
    Floats scales[kVectors];
    Floats biases[kVectors];
  };

  [[gnu::flatten]] static void to_floats(const Requantization& given) {
    const Requantization block = given;
    const Floats low = block.low - Floats{};
    const Floats high = block.high - Floats{};
    const bool is_narrow = block.columns < kByteLanes;
    for_each_block(block.columns, [&](int64_t column) {
      const Affine affine(block, column);
      const int32_t* sums = block.sums + column;
      float* result = static_cast<float*>(block.result) + column;
      for (int64_t row = 0; row < block.rows; ++row, sums += block.sums_stride, result += block.result_stride) {
        float staged[kByteLanes];
        float* to = is_narrow ? staged : result;
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Floats y = Isa::at_most(Isa::at_least(affine.of(sums, v), low), high);
          write_as<Isa>(to + v * kLanes, block.rounds ? Isa::nearest(y) + block.zero_point : y);
        }
        if (is_narrow) copy_few(result, staged, block.columns * sizeof(float));
      }
    });
  }

  /// Takes two rows at a time, which fill AVX2's vectors with bytes. A lone last row pairs with itself.
  [[gnu::flatten]] static void to_bytes(const Requantization& given) {
    const Requantization block = given;
    const Floats high = block.high - Floats{};
    const auto low = static_cast<int16_t>(block.low);
    const auto lowest_code = static_cast<uint8_t>(static_cast<int>(block.low + block.zero_point));
    const bool is_narrow = block.columns < kByteLanes;
    for_each_block(block.columns, [&](int64_t column) {
      const Affine affine(block, column);
      const auto finish_rows = [&](const int32_t* upper, const int32_t* lower, uint8_t* to_upper, uint8_t* to_lower) {
        Floats y[2][kVectors];
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          y[0][v] = Isa::at_most(affine.of(upper, v), high);
          y[1][v] = Isa::at_most(affine.of(lower, v), high);
        }
        Isa::store_codes(y, low, lowest_code, to_upper, to_lower);
      };
      const int32_t* sums = block.sums + column;
      uint8_t* result = static_cast<uint8_t*>(block.result) + column;
      int64_t left = block.rows;
      for (; left >= 2 && !is_narrow; left -= 2, sums += 2 * block.sums_stride, result += 2 * block.result_stride)
        finish_rows(sums, sums + block.sums_stride, result, result + block.result_stride);
      for (; left > 0; --left, sums += block.sums_stride, result += block.result_stride) {
        uint8_t staged[kByteLanes];
        uint8_t* to = is_narrow ? staged : result;
        finish_rows(sums, sums, to, to);
        if (is_narrow) copy_few(result, staged, block.columns);
      }
    });
  }

  /// Not a call, which would cost the loops around it their registers.
  static void copy_few(void* to, const void* from, int64_t size_bytes) {
    for (int64_t i = 0; i < size_bytes; ++i) {
      static_cast<uint8_t*>(to)[i] = static_cast<const uint8_t*>(from)[i];
      asm("");
    }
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
