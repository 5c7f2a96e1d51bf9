// The packers that round floats to 16 bits.
//
// `Codes` names an `Isa`, and turns two of its vectors into one of words: `in_order`, or `interleaved` lane by lane.
// If `kIsScaled`, the codes are int16, and each row or column is first scaled to a length of just under 2^15. By Cauchy
// and Schwarz, no partial sum of the products of two such vectors then passes 2^30, however many taps they have.
#pragma once

#include <cfloat>

#include "backend_cpu/kernels/rounded/kernels.hpp"
#include "backend_cpu/kernels/unaligned.hpp"
#include "backend_cpu/kernels/vector.hpp"

namespace regio::cpu {

template <class Codes>
struct Rounding {
  using Isa = typename Codes::Isa;
  using Floats = typename Isa::Floats;
  static constexpr int64_t kSize = kLanes<Isa>;

  [[gnu::flatten]] static void rows(const RowsToRound& given) {
    RowsToRound job = given;
    for (int64_t left = job.rows; left > 0; left -= kSize) {
      job.rows = left < kSize ? left : kSize;
      round_row_group(job);
      job.source += kSize * job.source_stride;
      job.words += kSize * kRowWords;
      job.scales += kSize;
    }
  }

  template <int kVectors, bool kIsPanel>
  [[gnu::flatten]] static void columns(const ColumnsToRound& job) {
    if constexpr (kVectors > 1) {
      if (job.columns <= (kVectors - 1) * kSize) return columns<kVectors - 1, kIsPanel>(job);
    }
    const Columns<kVectors> source{job, Isa::tail(job.columns - (kVectors - 1) * kSize)};
    Floats scales[kVectors];
    find_scales(scales, job.columns, [&](const auto& lift, Floats(&sums)[kVectors]) { source.squares(lift, sums); });
    bool are_finite = true;
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
      scales[v].store_unaligned(job.scales + v * kSize);
      are_finite &= all(scales[v] < Floats(kInfinity));
    }
    are_finite ? source.template round<kIsPanel, false>(scales) : source.template round<kIsPanel, true>(scales);
  }

 private:
  /// Leaves room for the rounding of a norm and of each code.
  static constexpr float kLength = 32750;

  /// Takes numbers to the range of the codes. With `kMayBeInfinite`, only the signs of the infinities are left of a
  /// vector whose scale is infinite, so that its results are infinities with the right signs.
  template <bool kMayBeInfinite>
  struct Scaler {
    static Floats factor_of(Floats scale) { return Isa::at_least(Floats(1.0F) / scale, Floats(FLT_MIN)); }
    static Floats scaled(Floats x, Floats factor) {
      if constexpr (!Codes::kIsScaled) return x;
      if constexpr (!kMayBeInfinite) return x * factor;
      const Floats sign = Isa::at_most(Isa::at_least(x * factor, Floats(-1.0F)), Floats(1.0F));
      return select(factor == Floats(FLT_MIN), sign, x * factor);
    }
  };

  /// `squares(lift, sums)` gives the sum of the squares of `lift(x, vector)` for the first `count` lanes. Where those
  /// leave the range of floats, it is asked again for numbers that are lifted or lowered by a power of two.
  template <int kVectors, class Squares>
  static void find_scales(Floats (&scales)[kVectors], int64_t count, const Squares& squares) {
    REGIO_UNROLL for (Floats& scale : scales) scale = Floats(1.0F);
    if constexpr (!Codes::kIsScaled) return;
    Floats sums[kVectors];
    Floats lifts[kVectors];
    squares([](Floats x, auto /*lift*/) { return x; }, sums);
    bool are_in_range = true;
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
      const auto is_tiny =
          sums[v] < Floats(0x1p-80F) && ordinals<Isa>() < Floats(static_cast<float>(count - v * kSize));
      lifts[v] = select(is_tiny, Floats(0x1p90F), select(sums[v] > Floats(0x1p120F), Floats(0x1p-90F), Floats(1.0F)));
      are_in_range &= all(lifts[v] == Floats(1.0F));
    }
    if (!are_in_range) squares([&](Floats x, auto lift) { return x * lift(lifts); }, sums);
    REGIO_UNROLL for (int v = 0; v < kVectors; ++v) scales[v] =
        Isa::at_least(sqrt(sums[v]) / (lifts[v] * Floats(kLength)), Floats(FLT_MIN));
  }

  /// Visits two vectors of a row's taps at a time, with their place among its codes. Lanes past a run are zero.
  template <class Visit>
  static void for_each_stretch(const float* row, const Taps& taps, const Visit& visit) {
    const int64_t whole = taps.run & -(2 * kSize);
    const int64_t rest = taps.run - whole;
    for (const Segment* segment = taps.segments; segment != taps.segments + taps.count; ++segment) {
      const float* from = row + segment->a;
      for (int64_t at = 0; at < whole; at += 2 * kSize)
        visit(load<Isa>(from + at), load<Isa>(from + at + kSize), segment->b + at);
      if (rest > kSize) {
        visit(load<Isa>(from + whole), Isa::load(from + whole + kSize, Isa::tail(rest - kSize)), segment->b + whole);
      } else if (rest > 0) {
        visit(Isa::load(from + whole, Isa::tail(rest)), Floats(0.0F), segment->b + whole);
      }
    }
  }

  /// At most one row for each lane, so that one root and one division serve them all.
  static void round_row_group(const RowsToRound job) {
    Floats scales[1];
    find_scales(scales, job.rows, [&](const auto& lift, Floats(&sums)[1]) {
      sums[0] = Floats(0.0F);
      for (int64_t row = 0; row < job.rows; ++row) {
        const auto is_own = ordinals<Isa>() == Floats(static_cast<float>(row));
        const auto of_row = [&](const Floats(&lifts)[1]) {
          return across_lanes<Isa, Combine::Sum>(select(is_own, lifts[0], Floats(0.0F)));
        };
        Floats halves[] = {Floats(0.0F), Floats(0.0F)};
        for_each_stretch(job.source + row * job.source_stride, job.taps, [&](Floats x, Floats y, int64_t /*place*/) {
          halves[0] = Isa::fma(lift(x, of_row), lift(x, of_row), halves[0]);
          halves[1] = Isa::fma(lift(y, of_row), lift(y, of_row), halves[1]);
        });
        sums[0] = select(is_own, across_lanes<Isa, Combine::Sum>(halves[0] + halves[1]), sums[0]);
      }
    });
    Isa::store(job.scales, scales[0], Isa::tail(job.rows));
    all(scales[0] < Floats(kInfinity)) ? round_scaled_rows<false>(job, scales[0])
                                       : round_scaled_rows<true>(job, scales[0]);
  }

  template <bool kMayBeInfinite>
  static void round_scaled_rows(const RowsToRound& job, Floats scales) {
    using Scale = Scaler<kMayBeInfinite>;
    float factors[kSize];
    Scale::factor_of(scales).store_unaligned(factors);
    for (int64_t row = 0; row < job.rows; ++row) {
      const Floats factor(factors[row]);
      auto* codes = reinterpret_cast<int16_t*>(job.words + row * kRowWords);
      for_each_stretch(job.source + row * job.source_stride, job.taps, [&](Floats x, Floats y, int64_t place) {
        write_as<Isa>(codes + place, Codes::in_order(Scale::scaled(x, factor), Scale::scaled(y, factor)));
      });
    }
  }

  template <int kVectors>
  struct Columns {
    const float* tap(int64_t number) const {
      static constexpr float kZeros[kVectors * kSize] = {};
      return job.taps[number] == kNoTap ? kZeros : job.source + job.taps[number];
    }
    Floats read(const float* from, int v) const {
      return v + 1 < kVectors ? load<Isa>(from + v * kSize) : Isa::load(from + v * kSize, tail);
    }

    template <class Lift>
    void squares(const Lift& lift, Floats (&sums)[kVectors]) const {
      constexpr int64_t kAhead = 16;  // taps; they lie too far apart for the processor to follow
      Floats halves[2][kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) halves[0][v] = halves[1][v] = Floats(0.0F);
      for (int64_t first = 0, count = 2 * job.word_count; first < count; first += 2) {
        REGIO_UNROLL for (int half = 0; half < 2; ++half) {
          const float* from = tap(first + half);
          const float* later = tap(first + kAhead < count ? first + half + kAhead : first);
          REGIO_UNROLL for (int64_t line = 0; line < kVectors * kSize; line += kLineFloats)
              __builtin_prefetch(later + line);
          REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
            const Floats x = lift(read(from, v), [v](const Floats(&lifts)[kVectors]) { return lifts[v]; });
            halves[half][v] = Isa::fma(x, x, halves[half][v]);
          }
        }
      }
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = halves[0][v] + halves[1][v];
    }

    template <bool kIsPanel, bool kMayBeInfinite>
    void round(const Floats (&scales)[kVectors]) const {
      using Scale = Scaler<kMayBeInfinite>;
      Floats factors[kVectors];
      REGIO_UNROLL for (int v = 0; v < kVectors; ++v) factors[v] = Scale::factor_of(scales[v]);
      float* to = job.words;
      for (int64_t word = 0; word < job.word_count; word += kStepWords, to += kStepWords * kVectors * kSize) {
        const float* const from[] = {tap(2 * word), tap(2 * word + 1), tap(2 * word + 2), tap(2 * word + 3)};
        REGIO_UNROLL for (int v = 0; v < kVectors; ++v) {
          const auto scaled = [&](int number) { return Scale::scaled(read(from[number], v), factors[v]); };
          auto first = Codes::interleaved(scaled(0), scaled(1));
          auto second = Codes::interleaved(scaled(2), scaled(3));
          if constexpr (kIsPanel) Codes::order_step(first, second);
          write_as<Isa>(to + v * kSize, first);
          write_as<Isa>(to + (kVectors + v) * kSize, second);
        }
      }
    }

    ColumnsToRound job;
    typename Isa::Tail tail;
  };
};

}  // namespace regio::cpu
