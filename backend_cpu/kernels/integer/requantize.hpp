// The way from sums, or from bytes, to results.
//
// `Isa::codes` rounds four vectors, and gives how far each number lies above `low`, from 0 to 255. `Isa::look_up` takes
// each byte of a vector through a table. `Isa::store_some` stores some bytes of a vector, where one instruction can.
#pragma once

#include "backend_cpu/kernels/integer/vectors.hpp"

namespace regio::cpu {

/// Finishes the tiles of kVectors vectors' width that lie beneath each other from one column of a block on.
/// GCC keeps it in registers only if it is not declared const.
template <class Isa, int kVectors>
class TileFinisher {
 public:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  static constexpr int kLanes = kIntLanes<Isa>;
  static constexpr int kColumns = kVectors * kLanes;
  /// As many as fill a vector with their bytes.
  static constexpr int kVectorRows = 4 / kVectors;

  [[gnu::always_inline]] TileFinisher(const Requantization& block, int64_t column)
      : block_(block),
        column_(column),
        columns_(block.columns - column),
        scales_(block.scales + column),
        biases_(block.biases + column),
        table_(block.table),
        result_(block.result.data + column),
        result_stride_(block.result.stride),
        in_registers_(block.in_registers),
        high_(block.high - Floats{}),
        low_(block.lowest_number),
        lowest_code_(block.lowest_code) {}

  /// Vector `v` of a row, times its scales and plus its biases.
  [[gnu::always_inline]] Floats scaled(Ints x, int v) const {
    return Isa::fma(__builtin_convertvector(x, Floats), read_as<Floats, Isa>(scales_ + v * kLanes),
                    read_as<Floats, Isa>(biases_ + v * kLanes));
  }

  /// For a product's kernel. The tile begins at `row`, and its first `rows` rows count.
  template <int kRows>
  [[gnu::always_inline]] void finish(int64_t row, int64_t rows, const Ints (&sums)[kRows][kVectors]) const {
    if (in_registers_) {
      Floats y[kRows][kVectors];
      REGIO_UNROLL for (int i = 0; i < kRows * kVectors; ++i) y[i / kVectors][i % kVectors] =
          scaled(sums[i / kVectors][i % kVectors], i % kVectors);
      return store_bytes(row, rows, y);
    }
    const int64_t stride = block_.sums_stride;
    int32_t* to = block_.sums + row * stride + column_;
    REGIO_UNROLL for (int r = 0; r < kRows; ++r, to += stride) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) write_as<Isa>(to + v * kLanes, sums[r][v]);
    }
  }

  /// The same for a tile that has been scaled.
  template <int kRows>
  [[gnu::always_inline]] void store_bytes(int64_t row, int64_t rows, const Floats (&y)[kRows][kVectors]) const {
    constexpr int kCount = (kRows + kVectorRows - 1) / kVectorRows;
    Bytes codes[kCount];
    REGIO_UNROLL for (int i = 0; i < kCount; ++i) {
      Floats bounded[4];
      REGIO_UNROLL for (int j = 0; j < 4; ++j) bounded[j] =
          Isa::at_most(y[(i * kVectorRows + j / kVectors) % kRows][j % kVectors], high_);
      codes[i] = Isa::codes(bounded, low_) + lowest_code_;
    }
    if (table_ != nullptr) {
      REGIO_UNROLL for (int i = 0; i < kCount; ++i) codes[i] = Isa::look_up(codes[i], table_);
    }
    uint8_t* to = result_ + row * result_stride_;
    if (columns_ >= kColumns) {
      REGIO_UNROLL for (int r = 0; r < kRows; ++r, to += result_stride_) {
        if (r < rows) write_as<Isa>(to, row_of(codes[r / kVectorRows], r % kVectorRows));
      }
    } else if constexpr (requires { Isa::store_some; }) {
      REGIO_UNROLL for (int r = 0; r < kRows; ++r, to += result_stride_) {
        if (r < rows) Isa::store_some(to, codes[r / kVectorRows], r % kVectorRows * kColumns, columns_);
      }
    } else {
      uint8_t staged[sizeof codes];
      REGIO_UNROLL for (int i = 0; i < kCount; ++i) write_as<Isa>(staged + i * sizeof(Bytes), codes[i]);
      for (int64_t r = 0; r < kRows && r < rows; ++r, to += result_stride_)
        copy_few<Isa>(to, staged + r * kColumns, columns_);
    }
  }

 private:
  using Row [[gnu::vector_size(kColumns)]] = uint8_t;

  [[gnu::always_inline]] static Row row_of(Bytes codes, int64_t r) {
    if constexpr (kColumns > kByteLanes) return Row(Isa::half_of(codes, r));
    return read_as<Row, Isa>(reinterpret_cast<const uint8_t*>(&codes) + r * kColumns);
  }

  const Requantization& block_;
  int64_t column_;
  int64_t columns_;  ///< That the block has from there on.
  // Copies, which no store can change.
  const float* scales_;
  const float* biases_;
  const uint8_t* table_;
  uint8_t* result_;
  int64_t result_stride_;
  bool in_registers_;
  Floats high_;
  int16_t low_;
  uint8_t lowest_code_;
};

/// The passes over a block that is in memory.
template <class Isa>
class BlockPasses {
 public:
  [[gnu::flatten]] static void centre(const Requantization& given, const int32_t* row_sums,
                                      const int32_t* zero_points) {
    using Wrapping = typename Isa::Unsigned;
    const Requantization block = given;  // which no store can change
    for (int64_t row = 0; row < block.rows; ++row) {
      int32_t* sums = block.sums + row * block.sums_stride;
      const auto row_sum = static_cast<uint32_t>(row_sums[row]);
      for (int64_t j = 0; j < block.columns; j += kLanes)
        write_as<Isa>(sums + j, read_as<Wrapping, Isa>(sums + j) - read_as<Wrapping, Isa>(zero_points + j) * row_sum);
    }
  }

  [[gnu::flatten]] static void sums_to_floats(const Requantization& given) {
    const Requantization block = given;
    const Floats low = block.low - Floats{};
    const Floats high = block.high - Floats{};
    for (int64_t column = 0; column < block.columns; column += kByteLanes) {
      Finisher finisher(block, column);
      const bool is_narrow = block.columns - column < kByteLanes;
      const int32_t* sums = block.sums + column;
      float* result = reinterpret_cast<float*>(block.result.data) + column;
      for (int64_t row = 0; row < block.rows; ++row, sums += block.sums_stride, result += block.result.stride) {
        float staged[kByteLanes];
        float* to = is_narrow ? staged : result;
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          const Floats y = finisher.scaled(read_as<Ints, Isa>(sums + v * kLanes), v);
          write_as<Isa>(to + v * kLanes, Isa::at_most(Isa::at_least(y, low), high));
        }
        if (is_narrow) copy_few<Isa>(result, staged, (block.columns - column) * sizeof(float));
      }
    }
  }

  [[gnu::flatten]] static void sums_to_bytes(const Requantization& given) {
    const Requantization block = given;
    for (int64_t column = 0; column < block.columns; column += kByteLanes) {
      down_columns(block, column, [&](const Finisher& finisher, int64_t row, Floats(&y)[kVectors]) {
        const int32_t* sums = block.sums + row * block.sums_stride + column;
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) y[v] =
            finisher.scaled(read_as<Ints, Isa>(sums + v * kLanes), v);
      });
    }
  }

  [[gnu::flatten]] static void bytes_to_bytes(const Requantization& given) {
    const Requantization block = given;
    int64_t column = 0;
    for (; column + kByteLanes <= block.columns; column += kByteLanes)
      down_bytes(block, column, [](const uint8_t* from) { return read_as<ByteVector, Isa>(from); });
    if (column < block.columns)
      down_bytes(block, column, [&](const uint8_t* from) { return read_first<Isa>(from, block.columns - column); });
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int64_t kLanes = kIntLanes<Isa>;
  static constexpr int kVectors = kBlockVectors<Isa>;
  using Finisher = TileFinisher<Isa, kVectors>;

  /// Takes kByteLanes columns of all rows to bytes. `scale_row` gives their numbers.
  template <class ScaleRow>
  static void down_columns(const Requantization& block, int64_t column, const ScaleRow& scale_row) {
    constexpr int kRows = Finisher::kVectorRows;
    Finisher finisher(block, column);
    for (int64_t row = 0; row < block.rows; row += kRows) {
      Floats y[kRows][kVectors];
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) scale_row(finisher, row + r < block.rows ? row + r : row, y[r]);
      finisher.store_bytes(row, block.rows - row, y);
    }
  }

  template <class Read>
  static void down_bytes(const Requantization& block, int64_t column, const Read& read) {
    down_columns(block, column, [&](const Finisher& finisher, int64_t row, Floats(&y)[kVectors]) {
      Ints wide[kVectors];
      const auto widen = [&](const ByteOperand& operand) {
        Isa::zero_extend(read(operand.rows.data + row * operand.rows.stride + column) ^ operand.flip, wide);
      };
      widen(block.bytes);
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) y[v] = finisher.scaled(wide[v], v);
      if (block.addend.rows.data == nullptr) return;
      widen(block.addend);
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) y[v] =
          Isa::fma(__builtin_convertvector(wide[v], Floats), block.addend_scale - Floats{}, y[v]);
    });
  }
};

}  // namespace regio::cpu
