#include "backend_cpu/kernels/portable.hpp"

#include "backend_cpu/kernels/rounded/product.hpp"

namespace regio::cpu {
namespace {

struct PortableInt16 : Int16Codes<PortableInt16> {
  using Isa = Portable;
  using Ints = portable::Ints;
  using Unsigned = portable::Unsigned;
  static constexpr int kTileRows = 3;
  static constexpr int kTileVectors = 3;

  static Ints nearest(Isa::Floats x) { return portable::nearest_small(x); }
  static Isa::Floats to_floats(Ints x) { return __builtin_convertvector(x, portable::Floats); }
  static portable::Words in_order(Isa::Floats x, Isa::Floats y) {
    return __builtin_shufflevector(portable::Words(nearest(x)), portable::Words(nearest(y)), 0, 2, 4, 6, 8, 10, 12, 14);
  }
  static Ints plus_products(Ints sums, Ints a, Ints b) {
    portable::add_word_products(sums, a, b);
    return sums;
  }
};

constexpr RoundedKernels kPortableRounded = rounded_kernels_for<PortableInt16>(portable::kHasWordProducts ? 2 : 1);

}  // namespace

const RoundedKernels& portable_rounded_kernels() { return kPortableRounded; }

}  // namespace regio::cpu
