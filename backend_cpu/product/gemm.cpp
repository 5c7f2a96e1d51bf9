#include "backend_cpu/product/gemm.hpp"

namespace regio::cpu {
namespace {

/// The multiply-adds that outweigh the bookkeeping of a lookahead, and that of handing rows to another thread.
constexpr int64_t kLookaheadPoints = 1 << 17;
constexpr int64_t kChunkPoints = 1 << 21;

class Gemm final : public StepRunner {
 public:
  [[gnu::cold]] Gemm(std::unique_ptr<GemmFormat> format, const Setting& setting)
      : format_(std::move(format)),
        loops_(format_->loops()),
        blocking_(format_->blocking()),
        tap_blocks_(tap_blocks_of(loops_, blocking_.block_taps)),
        tasks_(partition(loops_, blocking_, setting)),
        block_count_(tap_blocks_.count()),
        task_count_(tasks_.count()),
        strip_rows_(format_->strip_rows(tasks_[0].points(loops_.columns))),
        has_strips_(tasks_[0].points(loops_.rows) > strip_rows_) {
    const int64_t pass_points = loops_.whole.points(~LoopSet{0}) / task_count_ / block_count_;
    looks_ahead_ = pass_points >= kLookaheadPoints;
    const bool has_few_tasks = setting.threads > 1 && task_count_ < 8 * setting.threads;
    if (has_few_tasks && !blocking_.strips_pack_rhs) cut_chunks(pass_points, setting.threads);
  }

  void run(const Context& context) const override {
    if (chunk_count_ > 1) return run_in_chunks(context);
    context.pool.for_each(task_count_, [&](int64_t task, int thread) {
      for (int64_t block = 0; block < block_count_; ++block) {
        GemmPass pass = begin_pass(context, task, block, thread);
        run_strips(pass, pass.span);
      }
    });
  }

  std::string name() const override { return std::string("gemm ") + format_->name(); }
  std::vector<BufferId> bypassed_constants() const override { return format_->bypassed_constants(); }
  bool has_weights() const override { return format_->has_weights(); }
  Lookahead first_weights(const Context& context, int thread) const override {
    return format_->rhs_lookahead(context, span_of(context.pool.first_task(task_count_, thread), 0));
  }

 private:
  /// What a thread has packed.
  struct alignas(64) HeldPass {
    int64_t task;
    GemmPass pass;
  };

  void cut_chunks(int64_t pass_points, int threads) {
    // Cells at the edges of an image need many rows to fill their tiles.
    const bool has_edges = loops_.rows != 0 && loops_.cells_cut(loop_bit(last_loop_of(loops_.rows)));
    const int64_t fewest_rows = has_edges ? 512 : 8 * blocking_.tile_rows;
    const int64_t chunks = std::clamp<int64_t>(pass_points / kChunkPoints, 1, 8);
    chunk_rows_ = std::max(fewest_rows, tasks_[0].points(loops_.rows) / chunks);
    for (int64_t task = 0; task < task_count_; ++task)
      chunk_count_ = std::max(chunk_count_, chunks_of(tasks_[task]).count());
    held_.resize(threads);
  }

  Blocks chunks_of(const Span& span) const {
    return Blocks(span).fit(loops_.rows, chunk_rows_, (blocking_.packs_lhs ? 8 : 1) * blocking_.tile_rows);
  }

  /// A thread that is ahead takes over rows of another's task, at the price of packing that block too.
  void run_in_chunks(const Context& context) const {
    for (int64_t block = 0; block < block_count_; ++block) {
      for (HeldPass& held : held_) held.task = -1;
      context.pool.for_each(task_count_ * chunk_count_, [&](int64_t number, int thread) {
        HeldPass& held = held_[thread];
        const int64_t task = number / chunk_count_;
        if (held.task != task) held = {task, begin_pass(context, task, block, thread)};
        const Blocks chunks = chunks_of(held.pass.span);
        if (number % chunk_count_ < chunks.count()) run_strips(held.pass, chunks[number % chunk_count_]);
      });
    }
  }

  Span span_of(int64_t task, int64_t block) const {
    Span span = tasks_[task];
    if (block_count_ > 1) tap_blocks_.narrow(block, span);
    return span;
  }

  Blocks strips_of(const Span& span) const { return Blocks(span).fit(loops_.rows, strip_rows_, blocking_.tile_rows); }

  GemmPass begin_pass(const Context& context, int64_t task, int64_t block, int thread) const {
    GemmPass pass{&context,   thread,        span_of(task, block), block == 0, block + 1 == block_count_,
                  no_panels_, no_lookaheads_};
    format_->pack_rhs(pass);
    if (!looks_ahead_) return pass;
    const bool ends_share = task + 1 == task_count_ || task + 1 == context.pool.first_task(task_count_, thread + 1);
    if (pass.has_last_taps && ends_share) {
      if (context.next_product != nullptr) pass.ahead[1] = context.next_product->first_weights(context, thread);
      return pass;
    }
    const Span next = pass.has_last_taps ? span_of(task + 1, 0) : span_of(task, block + 1);
    pass.ahead[1] = format_->rhs_lookahead(context, next);
    pass.ahead[2] = format_->lhs_lookahead(context, has_strips_ ? strips_of(next)[0] : next);
    return pass;
  }

  void run_strips(GemmPass& pass, const Span& rows) const {
    if (!has_strips_) return format_->multiply(pass, rows);
    const Blocks strips = strips_of(rows);
    const int64_t count = strips.count();
    Span next = strips[0];
    for (int64_t number = 1; number <= count; ++number) {
      const Span strip = next;
      if (number < count) {
        strips.narrow(number, next);
        if (looks_ahead_ && blocking_.packs_lhs) pass.ahead[0] = format_->lhs_lookahead(*pass.context, next);
      }
      format_->multiply(pass, strip);
    }
  }

  std::unique_ptr<GemmFormat> format_;
  const GemmLoops& loops_;
  Blocking blocking_;
  Blocks tap_blocks_;
  Blocks tasks_;
  int64_t block_count_;
  int64_t task_count_;
  int64_t strip_rows_;
  bool has_strips_;
  bool looks_ahead_ = false;
  int64_t chunk_rows_ = 0;
  int64_t chunk_count_ = 1;  ///< The most in one task.
  mutable std::vector<HeldPass> held_;
  // Copying these is quicker than clearing a pass, which a scan's small products would feel.
  Panels no_panels_{};
  Lookaheads no_lookaheads_{};
};

}  // namespace

std::unique_ptr<StepRunner> gemm_runner(std::unique_ptr<GemmFormat> format, const Setting& setting) {
  return format ? std::make_unique<Gemm>(std::move(format), setting) : nullptr;
}

}  // namespace regio::cpu
