#include "backend_cpu/kernels/decoding/four_lanes.hpp"
#include "backend_cpu/kernels/decoding/nibble_dot.hpp"
#include "backend_cpu/kernels/decoding/nibble_packers.hpp"
#include "backend_cpu/kernels/decoding/nibble_tile.hpp"
#include "backend_cpu/kernels/portable_vectors.hpp"

namespace regio::cpu {
namespace {

using portable::Words;

struct PortableDecoding : FourLanes<PortableDecoding> {
  using Partial = Words;

  static Ints from_bytes(const std::byte* from) {
    const portable::Bytes words = portable::interleave_low(portable::read_lane<int32_t>(from), portable::Bytes{});
    return Ints(portable::interleave_low(words, portable::Bytes{}));
  }
  static Ints from_shorts(const std::byte* from) {
    return Ints(__builtin_shufflevector(Words(portable::read_lane<int64_t>(from)), Words{}, 0, 8, 1, 9, 2, 10, 3, 11));
  }
  static Floats from_halves(const std::byte* from) {
    constexpr int32_t kRebias = (127 - 15) << 23;
    const Ints bits = from_shorts(from);
    const Ints magnitude = bits & 0x7fff;
    const Ints is_infinite_or_nan = magnitude >= 0x7c00;
    const Ints normal = (magnitude << 13) + kRebias + (is_infinite_or_nan & kRebias);
    const Ints subnormal = Ints(__builtin_convertvector(magnitude, Floats) * 0x1p-24F);
    return Floats((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000) << 16);
  }
  static Floats fma(Floats a, Floats b, Floats c) { return portable::multiply_add(a, b, c); }
  template <class Vector>
  static Vector add_pairs(Vector a, Vector b) {
    return Vector(__builtin_shufflevector(Floats(a), Floats(b), 0, 2, 4, 6)) +
           Vector(__builtin_shufflevector(Floats(a), Floats(b), 1, 3, 5, 7));
  }

  static Ints nearest(Floats x) { return portable::nearest_small(x); }
  static void store_even_and_odd(const Ints (&x)[8], int8_t* even, int8_t* odd, int8_t /*offset*/ = 0) {
    const portable::Bytes first = portable::low_bytes(x);
    const portable::Bytes last = portable::low_bytes(x + 4);
    write_as<PortableDecoding>(even, portable::even_bytes(first, last));
    write_as<PortableDecoding>(odd, portable::odd_bytes(first, last));
  }

  static Partial products(Ints codes, Ints bytes) { return portable::byte_products(Words(codes), Words(bytes)); }
  static Partial add_products(Partial sums, Ints codes, Ints bytes) { return sums + products(codes, bytes); }
  /// A panel's codes may be negative.
  static Partial add_quad(Partial sums, Ints codes, const int8_t* row, int64_t quad) {
    const Ints numbers = Ints{} + read_as<int32_t, PortableDecoding>(row + 4 * quad);
    return sums + portable::signed_byte_products(Words(numbers), Words(codes));
  }
  static Ints totals(Partial sums) { return portable::word_products(Ints(sums), Ints(Words{} + 1)); }
};

constexpr WideningKernels kPortableWidening = widening_kernels_for<PortableDecoding>();
constexpr NibbleDot kPortableExactDot = nibble_dot_for<PortableDecoding, ExactChunk<PortableDecoding>>();
constexpr NibbleDot kPortableRoundedDot = nibble_dot_for<PortableDecoding, RoundedChunk<PortableDecoding>>();
constexpr NibblePackers kPortablePackers = nibble_packers_for<PortableDecoding>();
constexpr NibbleKernels kPortableNibbles{kPortableExactDot, kPortableRoundedDot, kPortablePackers, nullptr,
                                         nibble_tile_kernel<PortableDecoding>};

}  // namespace

const WideningKernels& portable_widening_kernels() { return kPortableWidening; }
const NibbleKernels& portable_nibble_kernels() { return kPortableNibbles; }

}  // namespace regio::cpu
