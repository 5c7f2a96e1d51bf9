// What the kernel templates share.
//
// Each takes an `Isa`: a batch of `Floats` with xsimd's interface, the tile heights that fit its registers, and the few
// operations that xsimd lacks or defines differently between its versions. `select`, `abs` and the like are found
// through their arguments. `at_least` and `at_most` keep a NaN in their first operand. Only files that are compiled for
// an Isa include its header, so no template instance that names it reaches a narrower processor.
#pragma once

#include <iterator>
#include <utility>

#include "backend_cpu/kernels/kernels.hpp"
#include "backend_cpu/kernels/unroll.hpp"

namespace regio::cpu {

template <class Isa>
constexpr int64_t kLanes = Isa::Floats::size;

constexpr float kInfinity = __builtin_inff();

template <class Isa>
typename Isa::Floats load(const float* from) {
  return Isa::Floats::load_unaligned(from);
}

/// Left to choose among the forms of a fused multiply-add, GCC moves the sums from register to register.
template <class Isa, class Floats = typename Isa::Floats>
void add_product(Floats& sum, Floats a, Floats b) {
#if defined(__FMA__) && !defined(__clang__)
  using Register = typename Floats::register_type;
  Register result = sum;
  asm("vfmadd231ps %2, %1, %0" : "+v"(result) : "v"(Register(a)), "v"(Register(b)));
  sum = result;
#else
  sum = Isa::fma(a, b, sum);
#endif
}

/// Hides how a number came about. An unrolled loop would otherwise get a counter for each of its copies, and spill
/// them.
template <class Isa, class Number>
Number opaque(Number number) {
  asm("" : "+r"(number));
  return number;
}

/// Has `x` computed by now. On x86, clang would put off a long chain of multiply-adds, and spill all that they read.
template <class Isa>
void pin([[maybe_unused]] typename Isa::Floats& x) {
#if defined(__clang__) && defined(__SSE2__) && !defined(__wasm__)
  typename Isa::Floats::register_type held = x;
  asm volatile("" : "+v"(held));
  x = held;
#endif
}

/// Each lane's number.
template <class Isa>
typename Isa::Floats ordinals() {
  static constexpr float kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Isa>(kNumbers);
}

template <class Isa, Combine kCombine, class Floats = typename Isa::Floats>
Floats identity() {
  return Floats(kCombine == Combine::Max       ? -kInfinity
                : kCombine == Combine::Min     ? kInfinity
                : kCombine == Combine::Product ? 1.0F
                                               : 0.0F);
}

/// NaN wins a maximum and a minimum.
template <class Isa, Combine kCombine, class Floats = typename Isa::Floats>
Floats combined(Floats a, Floats b) {
  if constexpr (kCombine == Combine::Max) return select(isnan(b), b, Isa::at_least(a, b));
  if constexpr (kCombine == Combine::Min) return select(isnan(b), b, Isa::at_most(a, b));
  if constexpr (kCombine == Combine::Product) return a * b;
  return a + b;
}

template <class Isa, class Floats = typename Isa::Floats>
Floats hard_swish(Floats x) {
  return x * Isa::at_most(Isa::at_least(Isa::fma(x, Floats(1.0F / 6), Floats(0.5F)), Floats(0.0F)), Floats(1.0F));
}

/// Of each two neighbouring runs of kRun lanes, the first (kHalf = 0) or the second: that of `a`, then that of `b`.
template <class Isa, size_t kRun, size_t kHalf, class Floats, size_t... kLane>
Floats paired_runs(Floats a, Floats b, std::index_sequence<kLane...> /*lanes*/) {
  using Register = typename Floats::register_type;
  constexpr size_t kSize = sizeof...(kLane);
  return Floats(__builtin_shufflevector(Register(a), Register(b),
                                        ((kLane & ~kRun) + kHalf * kRun + ((kLane & kRun) != 0 ? kSize : 0))...));
}

/// Lane i takes lane i ^ kDistance.
template <class Isa, size_t kDistance, class Floats, size_t... kLane>
Floats swapped(Floats x, std::index_sequence<kLane...> /*lanes*/) {
  using Register = typename Floats::register_type;
  return Floats(__builtin_shufflevector(Register(x), Register(x), (kLane ^ kDistance)...));
}

/// Lane i takes lane i / 2.
template <class Isa, class Floats, size_t... kLane>
Floats doubled(Floats x, std::index_sequence<kLane...> /*lanes*/) {
  using Register = typename Floats::register_type;
  return Floats(__builtin_shufflevector(Register(x), Register(x), (kLane / 2)...));
}

/// The combination of all lanes, in every lane.
template <class Isa, Combine kCombine, size_t kDistance = kLanes<Isa> / 2, class Floats = typename Isa::Floats>
Floats across_lanes(Floats x) {
  x = combined<Isa, kCombine>(x, swapped<Isa, kDistance>(x, std::make_index_sequence<kLanes<Isa>>()));
  if constexpr (kDistance > 1) return across_lanes<Isa, kCombine, kDistance / 2>(x);
  return x;
}

/// Asks for the line at `address`, which may lie anywhere, to be brought into the second-level cache.
template <class Isa>
void fetch(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

template <class Isa>
void fetch_next(Lookahead& ahead) {
  if (ahead.left <= 0) return;
  --ahead.left;
  fetch<Isa>(ahead.address);
  fetch<Isa>(ahead.address + Lookahead::kBytes / 2);
  ahead.address += Lookahead::kBytes;
  if (--ahead.left_in_row > 0) return;
  ahead.address += ahead.gap;
  ahead.left_in_row = ahead.per_row;
}

/// Starts to fetch what `finish_tile` will touch, so that it arrives while the sums are taken. It asks as a writer,
/// since another core may hold the lines from a tensor that lay there before.
template <class Isa, int kRows, int kVectors>
void fetch_tile(const Finish& finish, const int64_t* rows, int64_t column) {
  for (const float* const* operand = finish.fetched; *operand != nullptr; ++operand) {
    const float* corner = *operand + column;
#pragma GCC unroll 1
    for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int64_t line = 0; line < kVectors * kLanes<Isa>; line += 16)
          __builtin_prefetch(corner + rows[r] + line, 1);
    }
  }
}

/// Applies `finish` to a tile of sums and stores it. Only the last vector of a row may be partial.
template <class Isa, Combine kCombine, int kRows, int kVectors, class Floats = typename Isa::Floats>
void finish_tile(Floats (&sums)[kRows][kVectors], const Finish& finish, const int64_t* rows, int64_t column,
                 typename Isa::Tail tail) {
  const auto read = [&](const float* row, int v) {
    return v + 1 < kVectors ? load<Isa>(row + v * kLanes<Isa>) : Isa::load(row + v * kLanes<Isa>, tail);
  };
  const auto update = [&](auto with) {
    REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = with(sums[r][v], rows[r] + column, v);
    }
  };
  if (const float* earlier = finish.earlier) {
    update([&](Floats sum, int64_t row, int v) { return combined<Isa, kCombine>(read(earlier + row, v), sum); });
  }
  if constexpr (kCombine == Combine::Sum) {
    if (finish.scale != 1) update([&](Floats sum, int64_t, int) { return sum * Floats(finish.scale); });
    if (const float* bias = finish.bias)
      update([&](Floats sum, int64_t, int v) { return sum + read(bias + column, v); });
    if (const float* addend = finish.addend)
      update([&](Floats sum, int64_t row, int v) { return sum + read(addend + row, v); });
    if (finish.clamps) {
      const Floats low(finish.low);
      const Floats high(finish.high);
      update([&](Floats sum, int64_t, int) { return Isa::at_most(Isa::at_least(sum, low), high); });
    } else if (finish.swishes) {
      update([&](Floats sum, int64_t, int) { return hard_swish<Isa>(sum); });
    }
    if (const float* gate = finish.gate) {
      const Floats low(finish.gate_low);
      update([&](Floats sum, int64_t row, int v) { return select(low < read(gate + row, v), sum, Floats(0.0F)); });
      const Floats high(finish.gate_high);
      if (finish.gate_has_high) {
        update([&](Floats sum, int64_t row, int v) { return select(read(gate + row, v) < high, sum, Floats(0.0F)); });
      }
    }
  }
  float* result = finish.result;
  update([&](Floats sum, int64_t row, int v) {
    float* to = result + row + v * kLanes<Isa>;
    v + 1 < kVectors ? sum.store_unaligned(to) : Isa::store(to, sum, tail);
    return sum;
  });
}

template <class Isa, Combine kCombine, int kVectors, class Floats = typename Isa::Floats>
[[gnu::noinline, gnu::flatten]] void finish_rows(Floats (*sums)[1][kVectors], int count, const Finish& finish,
                                                 const int64_t* rows, int64_t column, typename Isa::Tail tail) {
  for (int r = 0; r < count; ++r) {
    Floats row[1][kVectors];
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) row[0][v] = sums[r][0][v];
    finish_tile<Isa, kCombine>(row, finish, rows + r, column, tail);
  }
}

/// As `finish_tile`, through code that all heights share. Most of a library's kernel code would be finishes otherwise.
template <class Isa, Combine kCombine, int kRows, int kVectors, class Floats = typename Isa::Floats>
void finish_rare_tile(Floats (&sums)[kRows][kVectors], const Finish& finish, const int64_t* rows, int64_t column,
                      typename Isa::Tail tail) {
  Floats spilt[kRows][1][kVectors];
  REGIO_UNROLL for (int r = 0; r < kRows; ++r) {
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) spilt[r][0][v] = sums[r][v];
  }
  finish_rows<Isa, kCombine, kVectors>(spilt, kRows, finish, rows, column, tail);
}

}  // namespace regio::cpu
