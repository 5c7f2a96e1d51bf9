#include "backend_cpu/kernels/integer/in_order.hpp"
#include "backend_cpu/kernels/integer/neon.hpp"
#include "backend_cpu/kernels/integer/table.hpp"

namespace regio::cpu {
namespace {

struct NeonDot : NeonDotLanes<NeonDot> {
  static constexpr LhsFormat kWindowFormat = LhsFormat::Int8;

  static void dot(Ints& sums, Ints taps, Ints weights) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(taps), "w"(weights));
  }
};

template <int kRows>
struct NeonDotTile : ColumnSums<NeonDot, kRows, 4> {
  void add_step(const uint8_t* lhs, int64_t stride, const int8_t* rhs) {
    int8x16_t weights = load_in_order<NeonDot>(rhs);
    int8x16_t rows[kRows];
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) rows[r] = load_half_in_order<NeonDot>(lhs + r * stride);
    REGIO_UNROLL for (int i = 0; i < 8; ++i) {
      const int8x16_t next = i < 7 ? load_in_order<NeonDot>(rhs + (i + 1) * sizeof weights) : weights;
      REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
        if (i < 4)
          asm volatile("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(this->sums[r][i % 4]) : "w"(weights), "w"(rows[r]));
        if (i >= 4)
          asm volatile("sdot %0.4s, %1.16b, %2.4b[1]" : "+w"(this->sums[r][i % 4]) : "w"(weights), "w"(rows[r]));
      }
      weights = next;
    }
  }
};

constexpr GemmKernel kNeonDotGemm = kGemmKernel<NeonDotTile, 4, LhsFormat::Int8, 4>;
constexpr IntegerKernels kNeonDotIntegers = integer_kernels_of<NeonDot>(&kNeonDotGemm);

}  // namespace

const IntegerKernels* neon_dot_integer_kernels() { return &kNeonDotIntegers; }

}  // namespace regio::cpu
