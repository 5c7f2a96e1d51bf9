// Reductions that finish one element of the target after another: by vector along contiguous taps, or else by scalar.
#include <cmath>

#include "backend_cpu/product/epilogue.hpp"
#include "backend_cpu/scalar.hpp"
#include "backend_cpu/taps.hpp"

namespace regio::cpu {
namespace {

/// Shares out the target, and calls `run_line` for each stretch of its last loop within a cell.
class ByElement : public StepRunner {
 public:
  ByElement(const ReduceStep& step, const Setting& setting)
      : step_(step),
        type_(setting.plan.buffers[step.target.buffer].type),
        identity_(identity_of(step.combine, type_)),
        epilogue_(step, setting, std::nullopt),
        tasks_(Span::of(step.sizes)) {
    const int64_t tasks = setting.tasks_for(flops_of(step));
    tasks_.fit(loop_range(0, step.target_loops), ceil_div(setting.plan.buffers[step.target.buffer].size, tasks));
  }

  void run(const Context& context) const final {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) {
      const Span span = tasks_[task];
      Span piece;
      for (const Box& cell : step_.cells) {
        if (!piece.intersect(span, cell, step_.target_loops)) continue;
        Point point = piece.begin;
        do {
          run_line(context, piece, point);
        } while (piece.advance(point, loop_range(0, step_.target_loops - 1)));
      }
      epilogue_.run(context, span, thread);
    });
  }

 protected:
  virtual void run_line(const Context& context, const Span& piece, Point point) const = 0;

  /// Calls visit(point, count) for each stretch of at most `most` taps along the last loop.
  template <class Visit>
  void for_each_run(const Span& piece, Point point, int64_t most, const Visit& visit) const {
    const int last = piece.loops - 1;
    if (piece.points(loop_range(step_.target_loops, piece.loops)) == 0) return;
    do {
      for (point[last] = piece.begin[last]; point[last] < piece.end[last]; point[last] += most) {
        visit(point, std::min(most, piece.end[last] - point[last]));
      }
    } while (piece.advance(point, loop_range(step_.target_loops, last)));
  }

  const ReduceStep& step_;
  DType type_;
  Tensor identity_;

 private:
  Epilogue epilogue_;
  Blocks tasks_;
};

class Dot final : public ByElement {
 public:
  Dot(const ReduceStep& step, const Setting& setting)
      : ByElement(step, setting),
        kernel_(row_kernel_for(setting.kernels, step.combine, step.factors.size())),
        lanes_(setting.kernels.lanes) {}

  std::string name() const override { return "dot"; }

 private:
  void run_line(const Context& context, const Span& piece, Point point) const override {
    constexpr int64_t kRows = 16;
    constexpr int64_t kRun = 8192;  // longer sums continue in double precision
    const int loop = step_.target_loops - 1;
    for (; point[loop] < piece.end[loop]; point[loop] += kRows) {
      const int64_t rows = std::min(kRows, piece.end[loop] - point[loop]);
      double totals[kRows];
      std::fill_n(totals, kRows, identity_.values<float>().front());
      for_each_run(piece, point, kRun, [&](const Point& at, int64_t count) {
        Rows factors[2] = {};
        for (size_t i = 0; i < step_.factors.size(); ++i) {
          const Strided& factor = step_.factors[i];
          factors[i] = {context.floats(factor.buffer) + offset_of(factor, at), factor.strides[loop], 1};
        }
        float parts[kRows * 16];
        kernel_(parts, factors, rows, count);
        for (int64_t row = 0; row < rows; ++row) {
          totals[row] = apply_scalar(op_of(step_.combine), type_, totals[row], double{parts[row * lanes_]}, 0.0);
        }
      });
      Elements{context.buffers[step_.target.buffer], type_}.write(offset_of(step_.target, point), 1, totals, rows);
    }
  }

  RowKernel kernel_;
  int64_t lanes_;
};

template <class Wide>
class ScalarReduce final : public ByElement {
 public:
  ScalarReduce(const ReduceStep& step, const Setting& setting)
      : ByElement(step, setting),
        start_(identity_.to_vector<Wide>().front()),
        factor_types_{setting.plan.buffers[step.factors.front().buffer].type,
                      setting.plan.buffers[step.factors.back().buffer].type},
        winner_type_(step.winner ? setting.plan.buffers[step.winner->buffer].type : type_) {}

  std::string name() const override { return "scalar reduce"; }

 private:
  struct Total {
    Wide value;
    int64_t winner = -1;
  };
  static constexpr int64_t kRun = 128;

  void run_line(const Context& context, const Span& piece, Point point) const override {
    for (const int loop = step_.target_loops - 1; point[loop] < piece.end[loop]; ++point[loop]) {
      Total total{start_};
      for_each_run(piece, point, kRun, [&](const Point& at, int64_t count) { take(context, at, count, total); });
      const int64_t offset = offset_of(step_.target, point);
      Elements{context.buffers[step_.target.buffer], type_}.write(offset, 1, &total.value, 1);
      total.winner = std::max<int64_t>(total.winner, 0);
      if (step_.winner)
        Elements{context.buffers[step_.winner->buffer], winner_type_}.write(offset, 1, &total.winner, 1);
    }
  }

  void take(const Context& context, const Point& at, int64_t count, Total& total) const {
    Wide values[2][kRun];
    for (size_t i = 0; i < step_.factors.size(); ++i) {
      const Strided& factor = step_.factors[i];
      const Elements elements{context.buffers[factor.buffer], factor_types_[i]};
      elements.read(offset_of(factor, at), factor.strides.back(), values[i], count);
      if (step_.zero_points.empty()) continue;
      const Strided& zero = step_.zero_points[i];
      Wide zero_point{};
      Elements{context.buffers[zero.buffer], factor_types_[i]}.read(offset_of(zero, at), 1, &zero_point, 1);
      for (int64_t j = 0; j < count; ++j) values[i][j] -= zero_point;
    }
    if (step_.factors.size() == 2 || (step_.combine == Combine::Sum && is_float(type_))) {
      using Wrapping = std::conditional_t<std::is_integral_v<Wide>, uint64_t, Wide>;
      auto sum = static_cast<Wrapping>(total.value);
      for (int64_t j = 0; j < count; ++j)
        sum +=
            static_cast<Wrapping>(values[0][j]) * static_cast<Wrapping>(step_.factors.size() == 2 ? values[1][j] : 1);
      total.value = static_cast<Wide>(sum);
      return;
    }
    for (int64_t j = 0; j < count; ++j) {
      const Wide before = total.value;
      total.value = apply_scalar(op_of(step_.combine), type_, before, values[0][j], Wide{});
      if (step_.winner && (total.winner < 0 || (total.value != before && !std::isnan(before)))) {
        total.winner = offset_of(step_.position, at) + j * step_.position.strides.back();
      }
    }
  }

  Wide start_;
  DType factor_types_[2];
  DType winner_type_;
};

}  // namespace

std::unique_ptr<StepRunner> dot_runner(const ReduceStep& step, const Setting& setting) {
  const auto contiguous = [](const Strided& factor) { return factor.strides.back() == 1; };
  const bool fits = is_float32(step, setting) && !step.winner && step.sizes.back() >= 4 &&
                    std::ranges::all_of(step.factors, contiguous);
  return fits ? std::make_unique<Dot>(step, setting) : nullptr;
}

std::unique_ptr<StepRunner> scalar_reduce_runner(const ReduceStep& step, const Setting& setting) {
  std::unique_ptr<StepRunner> runner;
  with_wide_type(setting.plan.buffers[step.target.buffer].type,
                 [&]<class Wide>(Wide) { runner = std::make_unique<ScalarReduce<Wide>>(step, setting); });
  return runner;
}

}  // namespace regio::cpu
