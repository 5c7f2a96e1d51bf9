#include "backend_cpu/kernels/integer/bytes.hpp"
#include "backend_cpu/kernels/integer/table.hpp"
#include "backend_cpu/kernels/portable_vectors.hpp"

namespace regio::cpu {
namespace {

struct PortableIntegers {
  using Floats = portable::Floats;
  using Ints = portable::Ints;
  using Unsigned = portable::Unsigned;
  using Bytes = portable::Bytes;
  static constexpr LhsFormat kWindowFormat = LhsFormat::Int16;
  static constexpr int kWindowGroup = 2;
  static constexpr int kWindowPixels = 2;

  static Floats fma(Floats a, Floats b, Floats c) { return portable::multiply_add(a, b, c); }
  static Floats at_least(Floats x, Floats low) { return portable::at_least(x, low); }
  static Floats at_most(Floats x, Floats high) { return portable::at_most(x, high); }
  static Floats nearest(Floats x) { return portable::nearest(x); }
  static Bytes low_bytes(const Ints (&x)[4]) { return portable::low_bytes(x); }

  static Bytes codes(const Floats (&y)[4], int16_t low) {
    const Floats lowest = static_cast<float>(low) - Floats{};
    Ints whole[4];
    REGIO_UNROLL for (int v = 0; v < 4; ++v) whole[v] = portable::nearest_small(y[v] > lowest ? y[v] : lowest);
    return low_bytes(whole) - static_cast<uint8_t>(low);
  }

  static Bytes look_up(Bytes x, const uint8_t* table) {
    using Halves [[gnu::vector_size(16)]] = uint64_t;
    const auto eight = [&](uint64_t indices) {
      uint64_t found = 0;
      REGIO_UNROLL for (int shift = 0; shift < 64; shift += 8) found |= uint64_t{table[indices >> shift & 0xff]}
                                                                        << shift;
      return found;
    };
    return Bytes(Halves{eight(Halves(x)[0]), eight(Halves(x)[1])});
  }

  static void zero_extend(Bytes x, Ints (&wide)[4]) { interleave_as_words(x, Bytes{}, wide); }

  static Ints widen_weights(const int8_t* from) {
    const Bytes bytes = portable::read_lane<int64_t>(from);
    return Ints(portable::Words(portable::interleave_low(bytes, bytes)) >> 8);
  }

  static void add_word_products(Ints& sums, Ints a, Ints b) { portable::add_word_products(sums, a, b); }

  template <int kRows>
  static void interleave(const ByteVector (&rows)[4], uint8_t flip, Ints (&entry)[4]) {
    interleave_as_words(rows[0] ^ flip, kRows > 1 ? rows[1] ^ flip : rows[1], entry);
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
constexpr IntegerKernels kPortableIntegers = integer_kernels_of<PortableIntegers>(&kPortableGemm);

}  // namespace

const IntegerKernels* portable_integer_kernels() { return &kPortableIntegers; }
const ByteKernels& portable_byte_kernels() { return kPortableBytes; }

}  // namespace regio::cpu
