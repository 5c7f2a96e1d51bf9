#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/gemm.hpp"
#include "backend_cpu/kernels/portable_vectors.hpp"

namespace regio::cpu {
namespace {

using portable::Bytes;

struct PortableIntegers {
  using Floats = portable::Floats;
  using Ints = portable::Ints;
  using Unsigned = portable::Unsigned;
  static constexpr int kDepthwiseGroup = 2;

  static Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }
  static Floats at_least(Floats x, Floats low) { return portable::at_least(x, low); }
  static Floats at_most(Floats x, Floats high) { return portable::at_most(x, high); }
  static Floats nearest(Floats x) { return portable::nearest(x); }
  static Bytes low_bytes(const Ints (&x)[4]) { return portable::low_bytes(x); }

  static void store_codes(const Floats (&y)[2][4], int16_t low, uint8_t lowest_code, uint8_t* upper, uint8_t* lower) {
    const Floats lowest = static_cast<float>(low) - Floats{};
    REGIO_UNROLL for (int row = 0; row < 2; ++row) {
      Ints whole[4];
      REGIO_UNROLL for (int v = 0; v < 4; ++v) whole[v] =
          portable::nearest_small(y[row][v] > lowest ? y[row][v] : lowest);
      write_as<PortableIntegers>(row == 0 ? upper : lower, low_bytes(whole) + static_cast<uint8_t>(lowest_code - low));
    }
  }

  static void zero_extend(Bytes x, Ints (&wide)[4]) { interleave_as_words(x, Bytes{}, wide); }

  static Ints widen_weights(const int8_t* from) {
    const Bytes bytes = portable::read_lane<int64_t>(from);
    return Ints(portable::Words(portable::interleave_low(bytes, bytes)) >> 8);
  }

  static void add_word_products(Ints& sums, Ints a, Ints b) { portable::add_word_products(sums, a, b); }

  template <bool kSigned>
  static void add_tap_pair(Ints (&sums)[4], const uint8_t* a, const uint8_t* b, const int16_t* weights) {
    constexpr uint8_t kBias = kSigned ? 0x80 : 0;
    const auto read = read_as<Bytes, PortableIntegers>;
    Ints pairs[4];
    interleave_as_words(read(a) ^ kBias, read(b) ^ kBias, pairs);
    REGIO_UNROLL for (int64_t v = 0; v < 4; ++v) add_word_products(sums[v], pairs[v], Ints(read(weights + 8 * v)));
  }

  static void interleave_as_words(Bytes a, Bytes b, Ints (&pairs)[4]) {
    const Bytes halves[] = {portable::interleave_low(a, b), portable::interleave_high(a, b)};
    REGIO_UNROLL for (int64_t half = 0; half < 2; ++half) {
      pairs[2 * half] = Ints(portable::interleave_low(halves[half], Bytes{}));
      pairs[2 * half + 1] = Ints(portable::interleave_high(halves[half], Bytes{}));
    }
  }
};

template <int kRows>
using PortableWordTile = WordTile<PortableIntegers, kRows, 4>;

constexpr GemmKernel kPortableGemm = kGemmKernel<PortableWordTile, 2, LhsFormat::Int16, 2>;
constexpr ByteKernels kPortableBytes = ByteLanes<PortableIntegers>::table();

}  // namespace

const GemmKernel* portable_gemm_kernels() { return &kPortableGemm; }
const ByteKernels& portable_byte_kernels() { return kPortableBytes; }

}  // namespace regio::cpu
