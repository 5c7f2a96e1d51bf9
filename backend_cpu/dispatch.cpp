#include "backend_cpu/dispatch.hpp"

#include <sched.h>

#include <cstdlib>
#include <thread>

#include "backend_cpu/cpu_backend.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

std::vector<const cpu::Kernels*> runnable_kernels() {
  std::vector<const cpu::Kernels*> sets;
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  if (avx512) sets.push_back(&cpu::avx512_kernels());
  if (avx2) sets.push_back(&cpu::avx2_kernels());
  sets.push_back(&cpu::sse2_kernels());
#else
  sets.push_back(&cpu::neon_kernels());
#endif
  return sets;
}

}  // namespace

std::vector<std::string> cpu_instruction_sets() {
  std::vector<std::string> names;
  for (const cpu::Kernels* kernels : runnable_kernels()) names.emplace_back(kernels->name);
  return names;
}

const cpu::Kernels& cpu::choose_kernels(std::string name) {
  if (const char* forced = std::getenv("REGIO_ISA"); name.empty() && forced != nullptr) name = forced;
  std::string offered;
  for (const Kernels* kernels : runnable_kernels()) {
    if (name.empty() || name == kernels->name) return *kernels;
    offered += text("{}{}", offered.empty() ? "" : ", ", kernels->name);
  }
  fail(ErrorKind::Unsupported, "REGIO_ISA asks for \"{}\", but this processor runs {}", name, offered);
}

int cpu::available_processors() {
#if defined(__linux__)
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace regio
