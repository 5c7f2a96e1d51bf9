#include "backend_cpu/integer/integer_product.hpp"

namespace regio::cpu {
namespace {

/// The innermost stretch of target loops that move neither the weights nor their zero points.
LoopSet integer_row_loops(const ReduceStep& step) {
  const LoopSet moving = loops_moving(step.factors.back()) | loops_moving(step.zero_points.back());
  LoopSet rows = 0;
  for (int loop = step.target_loops - 1; loop-- > 0;) {
    const bool is_row = (moving & loop_bit(loop)) == 0;
    if (!is_row && rows != 0) break;
    if (is_row) rows |= loop_bit(loop);
  }
  return rows;
}

}  // namespace

bool IntegerProduct::accepts(const ReduceStep& step) {
  if (step.zero_points.empty()) return false;
  const Span whole = Span::of(step.sizes);
  const LoopSet taps = loop_range(step.target_loops, whole.loops);
  return whole.points(taps) <= kMostIntegerTaps && is_whole_in_cells(step, step.target_loops - 1) &&
         loops_moving(step.zero_points.front()) == 0 && (loops_moving(step.zero_points.back()) & taps) == 0;
}

IntegerProduct::IntegerProduct(const ReduceStep& step, const Setting& setting)
    : step_(step),
      whole_(Span::of(step.sizes)),
      column_loop_(step.target_loops - 1),
      rows_(integer_row_loops(step)),
      taps_(loop_range(step.target_loops, whole_.loops)),
      tap_count_(whole_.points(taps_)),
      is_signed_(setting.plan.buffers[step.factors.front().buffer].type == DType::Int8),
      requantizer_(step, setting, rows_),
      plan_(setting.plan),
      tasks_(whole_) {
  static_assert(sizeof(Scratch) <= kPackFloats * sizeof(float));
}

void IntegerProduct::pack_with(const Setting& setting, const std::string& form,
                               std::function<Tensor(const WeightMatrices&)> pack) {
  pack_ = std::move(pack);
  const Buffer& codes = plan_.buffers[step_.factors.back().buffer];
  const Buffer& zero_points = plan_.buffers[step_.zero_points.back().buffer];
  if (codes.storage != Storage::Constant || zero_points.storage != Storage::Constant) return;
  // The rows play no part, so plans for other input shapes share the packing.
  const Strided& factor = step_.factors.back();
  const Strided& zero = step_.zero_points.back();
  Shape pattern{factor.offset, zero.offset};
  for (int loop = 0; loop < whole_.loops; ++loop) {
    if (loop < column_loop_ && factor.strides[loop] == 0 && zero.strides[loop] == 0) continue;
    pattern.insert(pattern.end(), {loop <= column_loop_, step_.sizes[loop], factor.strides[loop], zero.strides[loop]});
  }
  const auto derive = [&](const WeightStore& store) {
    return pack_(WeightMatrices(step_, store.borrow(*codes.weight), store.borrow(*zero_points.weight)));
  };
  packing_ =
      setting.weights.borrow(*derived_weight({codes.weight, zero_points.weight}, form + to_string(pattern), derive));
}

std::vector<BufferId> IntegerProduct::bypassed_constants() const {
  if (packing_.size() == 0) return {};
  return {step_.factors.back().buffer, step_.zero_points.back().buffer};
}

/// Threads share out the rows if those are enough to go round. Otherwise each takes some columns of all rows, and so
/// reads only its part of the weights.
void IntegerProduct::share_out(const Setting& setting, int64_t column_granule, int64_t fewest_rows) {
  const LoopSet batch = loop_range(0, column_loop_) & ~rows_;
  const int64_t rows = whole_.points(rows_);
  const int64_t columns = step_.sizes[column_loop_];
  const int64_t results = whole_.points(loop_range(0, step_.target_loops));
  const int64_t wanted = ceil_div(setting.tasks_for(results * (1 + tap_count_ / 32)), whole_.points(batch));
  const int64_t threads = std::min<int64_t>(wanted, setting.threads);
  const int64_t most_row_parts = std::max<int64_t>(rows / fewest_rows, 1);
  const bool splits_rows = most_row_parts >= threads || columns < threads * column_granule;
  const int64_t row_parts = splits_rows ? std::clamp(most_row_parts / threads * threads, threads, wanted) : 1;
  const int64_t column_parts = round_up(ceil_div(columns, kMostColumns), splits_rows ? 1 : threads);
  tasks_.fit(batch, 1).fit(rows_, ceil_div(rows, row_parts));
  tasks_.cut(column_loop_, round_up(ceil_div(columns, column_parts), column_granule));
}

Tensor IntegerProduct::contents_of(const Context& context, const Strided& operand) const {
  const Buffer& buffer = plan_.buffers[operand.buffer];
  return Tensor::borrow(buffer.type, {buffer.size}, context.buffers[operand.buffer]);
}

void IntegerProduct::run(const Context& context) const {
  std::optional<Tensor> fresh;
  if (packing_.size() == 0) {
    fresh = pack_(WeightMatrices(step_, contents_of(context, step_.factors.back()),
                                 contents_of(context, step_.zero_points.back())));
  }
  const Strided& zero = step_.zero_points.front();
  const auto zero_point = static_cast<uint8_t>(context.buffers[zero.buffer][zero.offset]);
  context.pool.for_each(tasks_.count(), [&](int64_t number, int thread) {
    auto& scratch = *reinterpret_cast<Scratch*>(context.pack_space(thread));
    const Span span = tasks_[number];
    run_task({context, thread, span, fresh ? *fresh : packing_, WeightMatrices::matrix_at(step_, span.begin),
              zero_point, scratch, requantizer_.prepare(context, span, scratch.scales, scratch.biases)});
  });
}

void IntegerProduct::set_starts(const Task& task, const int32_t* column_sums, int zero_point) const {
  int32_t* starts = task.starts();
  for (int64_t j = 0, columns = task.span.length(column_loop_); j < columns; ++j)
    starts[j] = static_cast<int32_t>(-int64_t{zero_point} * column_sums[j]);
}

Requantization IntegerProduct::pass_for(const Task& task, const Span& block, int64_t sums_stride) const {
  const int64_t skipped = block.begin[column_loop_] - task.span.begin[column_loop_];
  Requantization pass = task.pass;
  pass.sums = task.sums();
  pass.sums_stride = sums_stride;
  pass.rows = block.points(rows_);
  pass.columns = block.length(column_loop_);
  pass.scales += skipped;
  pass.biases += skipped;
  return pass;
}

Point IntegerProduct::row_pitches(const Span& block) const {
  Point pitches{};
  int64_t rows = 1;
  for (int loop = column_loop_; loop-- > 0; rows *= block.length(loop)) pitches[loop] = rows;
  return pitches;
}

int IntegerProduct::line_loop_of(const Span& piece) const {
  int longest = 0;
  for (int loop = 1; loop < column_loop_; ++loop) {
    if (piece.length(loop) >= piece.length(longest)) longest = loop;
  }
  return longest;
}

}  // namespace regio::cpu
