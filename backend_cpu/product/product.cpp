// Which sums of products of floats are GEMMs, and in which format.
#include "backend_cpu/product/gemm.hpp"
#include "backend_cpu/taps.hpp"
#include "backend_cpu/weight_decoder.hpp"

namespace regio::cpu {
namespace {

/// A product whose last target loop cannot give the columns, as when guards cut it, takes it for rows of one column.
class OneColumn final : public StepRunner {
 public:
  OneColumn(ReduceStep step, const Setting& setting)
      : step_(std::move(step)), product_(gemm_runner(float_format(step_, setting), setting)) {}

  void run(const Context& context) const override { product_->run(context); }
  std::vector<BufferId> bypassed_constants() const override { return product_->bypassed_constants(); }

  std::string name() const override { return product_->name() + " of one column"; }

 private:
  ReduceStep step_;
  std::unique_ptr<StepRunner> product_;
};

/// Whether the dot kernel is quicker, which needs contiguous taps and no packing.
bool is_few_dot_products(const ReduceStep& step, const Setting& setting) {
  const Buffer& rhs = setting.plan.buffers[step.factors.back().buffer];
  const bool has_contiguous_taps = step.factors.front().strides.back() == 1 && step.factors.back().strides.back() == 1;
  if (!has_contiguous_taps || kept_encoding(rhs) != nullptr) return false;
  const int64_t taps = step.sizes.back();
  const int64_t columns = step.sizes[step.target_loops - 1];
  if (GemmLoops(step).rows != 0) return taps >= 64 && columns < 4;
  // One row would not repay a packing that each run makes anew.
  const bool is_packed_once =
      rhs.storage == Storage::Constant && setting.weights.affords(rhs.size * int64_t{sizeof(float)});
  return taps >= 16 && (!is_packed_once || columns < 16);
}

}  // namespace

std::unique_ptr<StepRunner> one_column_runner(const ReduceStep& step, const Setting& setting) {
  if constexpr (!kFastPathsPart.is_built) return nullptr;
  const int last = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.sizes.size() >= kMaxLoops || step.sizes[last] < 4)
    return nullptr;
  if (step.factors.front().strides[last] != 0 && step.factors.back().strides[last] != 0) return nullptr;
  ReduceStep widened = step;
  const auto add_column = [&](Shape& list, int64_t entry) { list.insert(list.begin() + step.target_loops, entry); };
  ++widened.target_loops;
  add_column(widened.sizes, 1);
  if (widened.epilogue) add_column(widened.epilogue->sizes, 1);
  for (Strided* operand : operands_of(widened)) add_column(operand->strides, 1);
  for (Box& cell : widened.cells) {
    add_column(cell.begin, 0);
    add_column(cell.end, 1);
  }
  std::vector<Strided>& factors = widened.factors;
  if (factors.back().strides[last] != 0) std::swap(factors.front(), factors.back());
  return std::make_unique<OneColumn>(std::move(widened), setting);
}

std::unique_ptr<StepRunner> product_runner(const ReduceStep& step, const Setting& setting) {
  const int column = step.target_loops - 1;
  if (!is_float32(step, setting) || step.factors.size() != 2 || step.factors.front().strides[column] != 0)
    return nullptr;
  if (!is_whole_in_cells(step, column)) return nullptr;
  if (is_few_dot_products(step, setting)) return nullptr;
  std::unique_ptr<GemmFormat> format = kBuildsAttention ? streamed_format(step, setting) : nullptr;
  if (!format) format = rounded_format(step, setting);
  return gemm_runner(format ? std::move(format) : float_format(step, setting), setting);
}

}  // namespace regio::cpu
