#include "backend_cpu/dispatch.hpp"

#include <cstdlib>

#include "backend_cpu/cpu_backend.hpp"
#include "backend_cpu/kernels/decoding/kernels.hpp"
#include "backend_cpu/kernels/integer/kernels.hpp"
#include "core/os/arm_features.hpp"
#include "core/text.hpp"

#if defined(__x86_64__)
#include <cpuid.h>

#include "backend_cpu/kernels/rounded/kernels.hpp"
#include "core/parts.hpp"
#endif

namespace regio {
namespace {

/// An instruction set that this processor may have.
struct InstructionSet {
  const char* name;
  bool is_present;
  const cpu::Kernels& (*floats)();
  const cpu::ByteKernels& (*bytes)();
  const cpu::IntegerKernels* (*integers)();
  const cpu::WideningKernels& (*widening)();
  const cpu::NibbleKernels& (*nibbles)();
  const cpu::RoundedKernels& (*rounded)();
};

/// Keeps the micro-kernels out of a build that has no use for them.
template <auto kList>
constexpr decltype(kList) kIfBuilt = kBuildsIntegerProducts ? kList : nullptr;
template <auto kTable>
constexpr decltype(kTable) kIfMixed = kMixedPart.is_built ? kTable : nullptr;

#if !defined(__aarch64__)
constexpr InstructionSet kPortable{"portable",
                                   true,
                                   cpu::portable_kernels,
                                   cpu::portable_byte_kernels,
                                   kIfBuilt<cpu::portable_integer_kernels>,
                                   cpu::portable_widening_kernels,
                                   kIfBuilt<cpu::portable_nibble_kernels>,
                                   kIfMixed<cpu::portable_rounded_kernels>};
#endif

std::vector<InstructionSet> instruction_sets() {
  using namespace cpu;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  const bool avx512_vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  // Clang 14 has no name for this one.
  unsigned registers[4] = {};
  __get_cpuid_count(7, 1, registers, registers + 1, registers + 2, registers + 3);
  const bool avx_vnni = avx2 && (registers[0] & bit_AVXVNNI) != 0;
  InstructionSet sse2 = kPortable;
  sse2.name = "sse2";
  return {{"avx512-vnni", avx512_vnni, avx512_kernels, avx512_vnni_byte_kernels, kIfBuilt<avx512_vnni_integer_kernels>,
           avx2_widening_kernels, kIfBuilt<avx512_vnni_nibble_kernels>, kIfMixed<avx512_vnni_rounded_kernels>},
          {"avx512", avx512, avx512_kernels, avx2_byte_kernels, kIfBuilt<avx2_integer_kernels>, avx2_widening_kernels,
           kIfBuilt<avx2_nibble_kernels>, kIfMixed<avx512_rounded_kernels>},
          {"avx2-vnni", avx_vnni, avx2_kernels, avx2_byte_kernels, kIfBuilt<avx_vnni_integer_kernels>,
           avx2_widening_kernels, kIfBuilt<avx_vnni_nibble_kernels>, kIfMixed<avx_vnni_rounded_kernels>},
          {"avx2", avx2, avx2_kernels, avx2_byte_kernels, kIfBuilt<avx2_integer_kernels>, avx2_widening_kernels,
           kIfBuilt<avx2_nibble_kernels>, kIfMixed<avx2_rounded_kernels>},
          sse2};
#elif defined(__aarch64__)
  const ArmFeatures features = arm_features();
  const InstructionSet i8mm{"neon-i8mm",
                            features.int8_matrices && features.dot_product,
                            neon_kernels,
                            neon_byte_kernels,
                            kIfBuilt<neon_i8mm_integer_kernels>,
                            neon_widening_kernels,
                            kIfBuilt<neon_i8mm_nibble_kernels>};
  InstructionSet bfloat16 = i8mm;
  bfloat16.name = "neon-bf16";
  bfloat16.is_present &= features.bfloat16_matrices;
  bfloat16.rounded = kIfMixed<neon_bfloat16_kernels>;
  return {bfloat16,
          i8mm,
          {"neon-dot", features.dot_product, neon_kernels, neon_byte_kernels, kIfBuilt<neon_dot_integer_kernels>,
           neon_widening_kernels, kIfBuilt<neon_dot_nibble_kernels>},
          {"neon", true, neon_kernels, neon_byte_kernels, kIfBuilt<neon_integer_kernels>, neon_widening_kernels,
           kIfBuilt<neon_nibble_kernels>}};
#else
  return {kPortable};
#endif
}

/// The fastest first.
const std::vector<cpu::Kernels>& runnable_kernels() {
  static const std::vector<cpu::Kernels> tables = [] {
    std::vector<cpu::Kernels> present;
    for (const InstructionSet& set : instruction_sets()) {
      if (!set.is_present) continue;
      cpu::Kernels& kernels = present.emplace_back(set.floats());
      kernels.name = set.name;
      kernels.bytes = &set.bytes();
      if (set.integers != nullptr) kernels.integers = set.integers();
      kernels.widening = &set.widening();
      if (set.nibbles != nullptr) kernels.nibbles = &set.nibbles();
      if (set.rounded != nullptr) kernels.rounded = &set.rounded();
    }
    return present;
  }();
  return tables;
}

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels& kernels : runnable_kernels()) names.emplace_back(kernels.name);
  return names;
}

const cpu::Kernels& cpu::choose_kernels(std::string name) {
  if (const char* forced = std::getenv("REGIO_ISA"); name.empty() && forced != nullptr) name = forced;
  std::string offered;
  for (const Kernels& kernels : runnable_kernels()) {
    if (name.empty() || name == kernels.name) return kernels;
    offered += text("{}{}", offered.empty() ? "" : ", ", kernels.name);
  }
  fail(ErrorKind::Unsupported, "REGIO_ISA asks for \"{}\", but this processor runs {}", name, offered);
}

}  // namespace regio
