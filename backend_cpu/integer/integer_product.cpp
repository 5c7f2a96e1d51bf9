#include "backend_cpu/integer/integer_product.hpp"

namespace regio::cpu {
namespace {

/// The innermost stretch of target loops that move neither the weights nor their zero points, and walk the target as
/// one.
LoopSet integer_row_loops(const ReduceStep& step) {
  const LoopSet moving = loops_moving(step.factors.back()) | loops_moving(step.zero_points.back());
  LoopSet rows = 0;
  for (int loop = step.target_loops - 1; loop-- > 0;) {
    const bool is_row = (moving & loop_bit(loop)) == 0;
    const Strides& strides = step.target.strides;
    const bool continues = is_row && strides[loop] == strides[loop + 1] * step.sizes[loop + 1];
    if (rows != 0 && !continues) break;
    if (is_row) rows |= loop_bit(loop);
  }
  return rows;
}

}  // namespace

bool IntegerFormat::accepts(const ReduceStep& step) {
  if (step.zero_points.empty()) return false;
  const Span whole = Span::of(step.sizes);
  const LoopSet taps = loop_range(step.target_loops, whole.loops);
  return whole.points(taps) <= kMostIntegerTaps && is_whole_in_cells(step, step.target_loops - 1) &&
         loops_moving(step.zero_points.front()) == 0 && (loops_moving(step.zero_points.back()) & taps) == 0;
}

IntegerFormat::IntegerFormat(const ReduceStep& step, const Setting& setting)
    : step_(step),
      kernels_(setting.kernels),
      loops_(step, integer_row_loops(step), loop_bit(step.target_loops - 1)),
      column_loop_(loops_.column_loop()),
      tap_count_(loops_.whole.points(loops_.taps)),
      is_signed_(setting.plan.buffers[step.factors.front().buffer].type == DType::Int8),
      requantizer_(step, setting, loops_.rows),
      plan_(setting.plan) {
  static_assert(sizeof(Scratch) <= kPackFloats * sizeof(float));
}

void IntegerFormat::pack_with(const Setting& setting, const std::string& form,
                              std::function<Tensor(const WeightMatrices&)> pack) {
  pack_ = std::move(pack);
  const Buffer& codes = plan_.buffers[step_.factors.back().buffer];
  const Buffer& zero_points = plan_.buffers[step_.zero_points.back().buffer];
  if (codes.storage != Storage::Constant || zero_points.storage != Storage::Constant) return;
  // The rows play no part, so plans for other input shapes share the packing.
  const Strided& factor = step_.factors.back();
  const Strided& zero = step_.zero_points.back();
  Shape pattern{factor.offset, zero.offset};
  for (int loop = 0; loop < loops_.whole.loops; ++loop) {
    if (loop < column_loop_ && factor.strides[loop] == 0 && zero.strides[loop] == 0) continue;
    pattern.insert(pattern.end(), {loop <= column_loop_, step_.sizes[loop], factor.strides[loop], zero.strides[loop]});
  }
  const auto derive = [&](const WeightStore& store) {
    return pack_(WeightMatrices(step_, store.borrow(*codes.weight), store.borrow(*zero_points.weight)));
  };
  packing_ =
      setting.weights.borrow(*derived_weight({codes.weight, zero_points.weight}, form + to_string(pattern), derive));
}

std::vector<BufferId> IntegerFormat::bypassed_constants() const {
  if (packing_.size() == 0) return {};
  return {step_.factors.back().buffer, step_.zero_points.back().buffer};
}

IntegerFormat::Task IntegerFormat::task_of(const GemmPass& pass) const {
  const Context& context = *pass.context;
  const Strided& zero = step_.zero_points.front();
  return {context,
          pass.thread,
          pass.span.begin[column_loop_],
          packing_.size() > 0 ? packing_.data() : context.buffers[plan_.buffers.size()],
          WeightMatrices::matrix_at(step_, pass.span.begin),
          static_cast<uint8_t>(context.buffers[zero.buffer][zero.offset]),
          *reinterpret_cast<Scratch*>(context.pack_space(pass.thread))};
}

void IntegerFormat::pack_rhs(GemmPass& pass) const {
  const Task task = task_of(pass);
  requantizer_.prepare(task.context, pass.span, task.scratch.finishing);
  // Each column's sums start at what the first factor's zero point takes from them.
  const LhsFormat format = lhs_format(task);
  const auto flipped = static_cast<uint8_t>(task.zero_point ^ flip_for(format));
  const int32_t zero_point = format == LhsFormat::Int8 ? (flipped ^ 0x80) - 0x80 : flipped;
  const Requantization starts{.rows = 1, .columns = pass.span.length(column_loop_), .sums = task.scratch.starts};
  std::fill_n(starts.sums, round_up(starts.columns, kByteLanes), 0);
  kernels_.integers->centre(starts, &zero_point, column_sums(task));
}

class IntegerFormat::Runner final : public StepRunner {
 public:
  Runner(std::unique_ptr<IntegerFormat> format, const Setting& setting)
      : format_(*format), driver_(gemm_runner(std::move(format), setting)) {}

  void run(const Context& context) const override {
    if (format_.packing_.size() > 0) return driver_->run(context);
    // The packing of this run is one more buffer, after those of the plan.
    const ReduceStep& step = format_.step_;
    const Tensor packing = format_.pack_(
        WeightMatrices(step, contents_of(context, step.factors.back()), contents_of(context, step.zero_points.back())));
    std::vector<std::byte*> buffers(context.buffers, context.buffers + format_.plan_.buffers.size());
    buffers.push_back(packing.data());
    Context with_packing = context;
    with_packing.buffers = buffers.data();
    driver_->run(with_packing);
  }

  std::string name() const override {
    return text("{}{}", format_.name(), format_.requantizer_.has_rest() ? " and tiles" : "");
  }
  std::vector<BufferId> bypassed_constants() const override { return format_.bypassed_constants(); }

 private:
  Tensor contents_of(const Context& context, const Strided& operand) const {
    const Buffer& buffer = format_.plan_.buffers[operand.buffer];
    return Tensor::borrow(buffer.type, {buffer.size}, context.buffers[operand.buffer]);
  }

  const IntegerFormat& format_;
  std::unique_ptr<StepRunner> driver_;
};

std::unique_ptr<StepRunner> IntegerFormat::runner_of(std::unique_ptr<IntegerFormat> format, const Setting& setting) {
  return std::make_unique<Runner>(std::move(format), setting);
}

}  // namespace regio::cpu
