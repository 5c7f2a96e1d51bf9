// Tile programs that take bytes to bytes in one pass: quantised activations, sums, and products with one number for
// each channel, as in squeeze-and-excitation.
#include <numeric>

#include "backend_cpu/integer/folded_stages.hpp"
#include "backend_cpu/tile/tile_interpreter.hpp"

namespace regio::cpu {
namespace {

/// A pass goes down its columns, so its rows should stay in the first-level cache.
constexpr int64_t kMappedBytes = 8 << 10;

/// A pass wants several rows, so a program of one loop gets two.
TileProgram in_rows(TileProgram program) {
  if (program.sizes.size() > 1) return program;
  const int64_t columns = std::gcd(program.sizes.front(), 4 * kByteLanes);
  program.sizes = {program.sizes.front() / columns, columns};
  for (Strided& operand : program.operands)
    operand.strides = {operand.strides.front() * columns, operand.strides.front()};
  return program;
}

class ByteMap final : public StepRunner {
 public:
  ByteMap(const TileProgram& program, const Setting& setting)
      : program_(in_rows(program)),
        column_loop_(static_cast<int>(program_.sizes.size()) - 1),
        rows_(loop_bit(column_loop_ - 1)),
        result_(program_.operands[program_.code.back().operand]),
        kernels_(setting.kernels),
        unfolded_(program_, setting),
        stages_(program_.sizes, result_, rows_, kernels_),
        tasks_(Span::of(program_.sizes)) {
    const int64_t results = element_count(program_.sizes);
    const int64_t rows_per_task = ceil_div(results / program_.sizes.back(), setting.tasks_for(results / 2));
    tasks_.fit(loop_range(0, column_loop_ - 1), 1).fit(rows_, rows_per_task);
    tasks_.fit(loop_bit(column_loop_), kMostFoldedColumns, kByteLanes);
  }

  /// Whether one pass from some bytes does all of the program.
  bool take_stages(const Setting& setting) {
    if (program_.sizes.back() < kByteLanes / 2) return false;
    for (int line = 0; line < std::ssize(program_.code); ++line) {
      Chain chain(program_, line);
      source_ = chain.loaded(line, program_.code[line].type);
      if (source_ == nullptr || !is_byte(program_.code[line].type) || !stages_.lies_as_results(*source_)) continue;
      FoldedStages stages = stages_;
      stages.take(chain, setting);
      if (!stages.quantizes() || chain.destination() != &result_) continue;
      stages_ = std::move(stages);
      return true;
    }
    return false;
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int thread) { run_task(context, tasks_[task], thread); });
  }

  std::string name() const override { return "byte map"; }

 private:
  void run_task(const Context& context, const Span& span, int thread) const {
    auto& folding = *reinterpret_cast<Folding*>(context.pack_space(thread));
    if (!stages_.fold(context, span, folding)) return unfolded_.run(context, span, thread);
    constexpr int64_t kTileRows = 4;
    Blocks blocks(span);
    blocks.fit(rows_, std::max(kMappedBytes / span.length(column_loop_), 4 * kTileRows), kTileRows);
    for (int64_t number = 0, count = blocks.count(); number < count; ++number) {
      const Span block = blocks[number];
      Requantization pass = stages_.pass_over(context, block, folding);
      pass.bytes.rows = stages_.rows_of(context, *source_, block);
      pass.result = stages_.rows_of(context, result_, block);
      kernels_.integers->bytes_to_bytes(pass);
    }
  }

  TileProgram program_;
  int column_loop_;
  LoopSet rows_;
  const Strided& result_;
  const Strided* source_ = nullptr;
  const Kernels& kernels_;
  TileInterpreter unfolded_;
  FoldedStages stages_;
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> byte_map_runner(const TileProgram& program, const Setting& setting) {
  const bool reduces_rows = std::ranges::any_of(program.code, &Instruction::per_row);
  if (!is_byte(program.code.back().type) || reduces_rows || !TileInterpreter::accepts(program)) return nullptr;
  auto runner = std::make_unique<ByteMap>(program, setting);
  return runner->take_stages(setting) ? std::move(runner) : nullptr;
}

}  // namespace regio::cpu
