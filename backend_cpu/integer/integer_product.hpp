// Sums of products of bytes, each counted from its zero point. The last target loop gives the columns.
//
// Kernels multiply the bytes as they are. The first factor's zero point leaves the sum as a multiple of each column's
// sum of weights, and a tap that is guarded out reads that zero point.
#pragma once

#include "backend_cpu/integer/packed_weights.hpp"
#include "backend_cpu/integer/requantizer.hpp"

namespace regio::cpu {

/// What GEMMs and depthwise convolutions share: tasks, packed weights, and the way from sums to results.
class IntegerProduct : public StepRunner {
 public:
  /// Whether the step has bytes for factors, and zero points and cells that the kernels can follow.
  static bool accepts(const ReduceStep& step);

  void run(const Context& context) const final;
  std::vector<BufferId> bypassed_constants() const final;

 protected:
  /// A block of sums, with the rows that they come from, stays in the first-level cache.
  static constexpr int64_t kBlockSums = 4096;
  static constexpr int64_t kMostColumns = 2048;
  static constexpr int64_t kMargin = 64;

  /// A thread's working memory. Kernels work in whole vectors, so they reach into the margins.
  struct Scratch {
    int32_t starts[kMargin + kMostColumns + kMargin];
    float scales[kMostColumns + kMargin];
    float biases[kMostColumns + kMargin];
    int32_t sums[kMargin + 4 * kBlockSums];
    int32_t row_sums[kBlockSums / kByteLanes];
    uint8_t rest[(512 << 10) + 16 * kMargin];
  };

  struct Task {
    const Context& context;
    int thread;
    Span span;
    const Tensor& packing;
    int64_t matrix;
    uint8_t zero_point;  ///< Of the first factor, as it is stored.
    Scratch& scratch;
    Requantization pass;

    int32_t* starts() const { return scratch.starts + kMargin; }
    int32_t* sums() const { return scratch.sums + kMargin; }
  };

  IntegerProduct(const ReduceStep& step, const Setting& setting);
  /// For constructors. `pack` is called at each run if the weights are not constant; `form` names what it makes.
  void pack_with(const Setting& setting, const std::string& form, std::function<Tensor(const WeightMatrices&)> pack);
  /// For constructors. A task's columns are a multiple of `column_granule`.
  void share_out(const Setting& setting, int64_t column_granule, int64_t fewest_rows);

  virtual void run_task(const Task& task) const = 0;
  /// Starts each column's sums at what the first factor's zero point takes from them.
  void set_starts(const Task& task, const int32_t* column_sums, int zero_point) const;
  /// The pass from the sums of `block`, a part of the task's span, to its results.
  Requantization pass_for(const Task& task, const Span& block, int64_t sums_stride) const;
  /// For each row loop, how many rows of `block` one step of it passes.
  Point row_pitches(const Span& block) const;
  /// The row loop along which `piece` is longest.
  int line_loop_of(const Span& piece) const;

  const ReduceStep& step_;
  const Span whole_;
  const int column_loop_;
  const LoopSet rows_;  ///< Neighbours in the target that leave the weights alone.
  const LoopSet taps_;
  const int64_t tap_count_;
  const bool is_signed_;  ///< The first factor.
  const Requantizer requantizer_;

 private:
  Tensor contents_of(const Context& context, const Strided& operand) const;

  const Plan& plan_;
  std::function<Tensor(const WeightMatrices&)> pack_;
  Tensor packing_;
  Blocks tasks_;
};

}  // namespace regio::cpu
