// One function over operands of any type.
#include "backend_cpu/runner.hpp"
#include "backend_cpu/scalar.hpp"

namespace regio::cpu {
namespace {

class ScalarMap final : public StepRunner {
 public:
  ScalarMap(const TileProgram& program, const Setting& setting) : program_(program), tasks_(Span::of(program.sizes)) {
    const Instruction& function = program.code[program.code.size() - 2];
    op_ = function.op;
    for (const int argument : function.arguments) sources_.push_back(&program.code[argument]);
    const int64_t points = element_count(program.sizes);
    tasks_.fit(~LoopSet{0}, ceil_div(points, setting.tasks_for(points * 8)));
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int) {
      const Span span = tasks_[task];
      Point point = span.begin;
      with_wide_type(sources_.back()->type, [&]<class Wide>(Wide) {
        do {
          row<Wide>(context, point, span.length(span.loops - 1));
        } while (span.advance(point, loop_range(0, span.loops - 1)));
      });
    });
  }

  std::string name() const override { return "scalar map"; }

 private:
  template <class Wide>
  void row(const Context& context, const Point& point, int64_t length) const {
    constexpr int64_t kChunk = 128;
    Wide values[3][kChunk];
    const Wide* b = values[std::min<size_t>(1, sources_.size() - 1)];
    const Wide* c = values[sources_.size() - 1];
    for (int64_t done = 0; done < length; done += kChunk) {
      const int64_t count = std::min(kChunk, length - done);
      for (size_t i = 0; i < sources_.size(); ++i) {
        const Strided& source = program_.operands[sources_[i]->operand];
        const int64_t stride = source.strides.back();
        Elements{context.buffers[source.buffer], sources_[i]->type}.read(offset_of(source, point) + done * stride,
                                                                         stride, values[i], count);
      }
      for (int64_t j = 0; j < count && op_ != Op::Cast; ++j) {
        values[0][j] = apply_scalar(op_, sources_.back()->type, values[0][j], b[j], c[j]);
      }
      const Strided& target = program_.operands.back();
      Elements{context.buffers[target.buffer], program_.code.back().type}.write(offset_of(target, point) + done, 1,
                                                                                values[0], count);
    }
  }

  const TileProgram& program_;
  Op op_;
  std::vector<const Instruction*> sources_;
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> scalar_map_runner(const TileProgram& program, const Setting& setting) {
  return std::make_unique<ScalarMap>(program, setting);
}

}  // namespace regio::cpu
