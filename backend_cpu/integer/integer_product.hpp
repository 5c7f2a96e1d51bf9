// Sums of products of bytes, each counted from its zero point. The last target loop gives the columns.
//
// Kernels multiply the bytes as they are. The first factor's zero point leaves the sum as a multiple of each column's
// sum of weights, and a tap that is guarded out reads that zero point.
#pragma once

#include "backend_cpu/integer/packed_weights.hpp"
#include "backend_cpu/integer/requantizer.hpp"
#include "backend_cpu/product/gemm.hpp"

namespace regio::cpu {

/// What the formats of dense and of depthwise products share: packed weights, and the way from sums to results. The
/// sums are exact, so all taps are one block.
class IntegerFormat : public GemmFormat {
 public:
  /// Whether the step has bytes for factors, and zero points and cells that the kernels can follow.
  static bool accepts(const ReduceStep& step);
  /// The driver, which first packs the weights if they are not constant.
  static std::unique_ptr<StepRunner> runner_of(std::unique_ptr<IntegerFormat> format, const Setting& setting);

  const GemmLoops& loops() const final { return loops_; }
  std::vector<BufferId> bypassed_constants() const final;
  /// The weights are packed already, so this prepares the starts, the scales and the biases of the columns.
  void pack_rhs(GemmPass& pass) const final;

 protected:
  /// For a format's own use.
  static constexpr int64_t kRestBytes = 480 << 10;

  /// A thread's working memory.
  struct Scratch {
    Requantizer::Space finishing;
    int32_t starts[kMostFoldedColumns + kColumnMargin];
    alignas(64) uint8_t rest[kRestBytes];
  };

  struct Task {
    const Context& context;
    int thread;
    int64_t first_column;
    std::byte* packing;
    int64_t matrix;
    uint8_t zero_point;  ///< Of the first factor, as it is stored.
    Scratch& scratch;
  };

  IntegerFormat(const ReduceStep& step, const Setting& setting);
  /// For constructors. `pack` is called at each run if the weights are not constant; `form` names what it makes.
  void pack_with(const Setting& setting, const std::string& form, std::function<Tensor(const WeightMatrices&)> pack);

  Task task_of(const GemmPass& pass) const;
  /// From the task's first column on, the sums of the weights less their zero points.
  virtual const int32_t* column_sums(const Task& task) const = 0;
  /// How the kernel reads the first factor.
  virtual LhsFormat lhs_format(const Task& task) const = 0;
  /// The bits to flip for a format: the top one turns int8 into uint8 that is 128 larger, and back.
  uint8_t flip_for(LhsFormat format) const { return is_signed_ != (format == LhsFormat::Int8) ? 0x80 : 0; }
  uint8_t* first_factor(const Task& task) const {
    return reinterpret_cast<uint8_t*>(task.context.buffers[step_.factors.front().buffer]);
  }

  const ReduceStep& step_;
  const Kernels& kernels_;
  const GemmLoops loops_;
  const int column_loop_;
  const int64_t tap_count_;
  const bool is_signed_;  ///< The first factor.
  const Requantizer requantizer_;
  Tensor packing_;  ///< Empty unless the weights are constant.

 private:
  class Runner;

  const Plan& plan_;
  std::function<Tensor(const WeightMatrices&)> pack_;
};

}  // namespace regio::cpu
