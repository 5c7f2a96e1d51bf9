// Steps that run band by band. Each is prepared once, for the first band, and then run on moved buffers.
#include <map>

#include "backend_cpu/runner.hpp"

namespace regio::cpu {
namespace {

/// A buffer as one step sees it.
struct MovingBuffer {
  BufferId buffer;
  int64_t local_offset_bytes;                       ///< Of a local buffer among a worker's bands, or else -1.
  std::vector<std::pair<int64_t, int64_t>> digits;  ///< The extent and the bytes of each band loop, the last first.
};

/// With too few bands to go round, the threads share each step of one band instead.
bool runs_apart(const BandStep& step, int threads) {
  const int64_t idle_turns = round_up(step.count, threads) - step.count;
  return !step.is_huge && 4 * idle_turns <= step.count;
}

class BandRunner final : public StepRunner {
 public:
  BandRunner(const BandStep& step, const Setting& setting)
      : count_(step.count), apart_(runs_apart(step, setting.threads)) {
    band_.steps = step.steps;
    for (size_t number = 0; number < step.steps.size(); ++number)
      confine(band_.steps[number], step.loops[number], step.locals, setting.plan);
    for (const BufferId id : step.locals) {
      for (MovingBuffer& moving : moving_) {
        if (moving.buffer == id) moving.local_offset_bytes = local_bytes_;
      }
      local_bytes_ += band_bytes(setting.plan.buffers[id], count_);
    }
    const Setting within{band_, setting.kernels, apart_ ? 1 : setting.threads, setting.weights};
    for (const Step& each : band_.steps) runners_.push_back(runner_for(each, within));
    addresses_.resize(setting.threads * moving_.size());
  }

  void run(const Context& context) const override {
    if (apart_) {
      context.pool.for_each(count_, [&](int64_t band, int thread) { run_band(context, alone_, band, thread); });
      return;
    }
    for (int64_t band = 0; band < count_; ++band) run_band(context, context.pool, band, 0);
  }

  std::vector<BufferId> bypassed_constants() const override {
    std::vector<BufferId> all;
    for (const auto& runner : runners_) {
      for (const BufferId id : runner->bypassed_constants()) all.push_back(moving_[id].buffer);
    }
    return all;
  }

  std::string name() const override { return "bands " + names_of(runners_); }

 private:
  /// Drops the step's band loops, and gives it buffers of its own.
  void confine(Step& step, Axes loops, const std::vector<BufferId>& locals, const Plan& plan) {
    std::map<BufferId, BufferId> renamed;
    for (Strided* operand : operands_of(step)) {
      if (operand->buffer < 0) continue;
      const auto [known, is_new] = renamed.emplace(operand->buffer, static_cast<BufferId>(moving_.size()));
      if (is_new)
        add_moving_buffer(*operand, sizes_of(step), loops, std::ranges::count(locals, operand->buffer) > 0, plan);
      operand->buffer = known->second;
    }
    std::ranges::sort(loops, std::greater<>());
    for (const int64_t loop : loops) drop_loop(step, static_cast<int>(loop));
  }

  static const Shape& sizes_of(const Step& step) {
    const auto* reduce = std::get_if<ReduceStep>(&step.body);
    return reduce != nullptr ? reduce->sizes : std::get<TileProgram>(step.body).sizes;
  }

  void add_moving_buffer(const Strided& operand, const Shape& sizes, const Axes& loops, bool is_local,
                         const Plan& plan) {
    const Buffer& whole = plan.buffers[operand.buffer];
    Buffer& buffer = band_.buffers.emplace_back(whole);
    MovingBuffer& moving = moving_.emplace_back(MovingBuffer{operand.buffer, -1});
    for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
      buffer.size -= operand.strides[*loop] * (sizes[*loop] - 1);
      if (!is_local) moving.digits.emplace_back(sizes[*loop], operand.strides[*loop] * element_bytes(whole.type));
    }
    if (buffer.size != whole.size && buffer.storage == Storage::Constant) buffer.storage = Storage::Input;
  }

  void run_band(const Context& context, ThreadPool& pool, int64_t band, int thread) const {
    std::byte** addresses = addresses_.data() + thread * moving_.size();
    for (size_t id = 0; id < moving_.size(); ++id) {
      const int64_t offset = moving_[id].local_offset_bytes;
      addresses[id] = thread > 0 && offset >= 0 ? context.worker_bands + (thread - 1) * local_bytes_ + offset
                                                : context.buffers[moving_[id].buffer];
      int64_t rest = band;
      for (const auto& [extent, stride_bytes] : moving_[id].digits) {
        addresses[id] += rest % extent * stride_bytes;
        rest /= extent;
      }
    }
    const Context within{pool, addresses, context.pack_space(thread)};
    for (const std::unique_ptr<StepRunner>& runner : runners_) runner->run(within);
  }

  int64_t count_;
  bool apart_;
  int64_t local_bytes_ = 0;  ///< Of one band of each local buffer.
  Plan band_;
  std::vector<MovingBuffer> moving_;
  std::vector<std::unique_ptr<StepRunner>> runners_;
  mutable std::vector<std::byte*> addresses_;  ///< A table for each thread.
  mutable ThreadPool alone_{1};
};

}  // namespace

std::unique_ptr<StepRunner> band_runner(const BandStep& step, const Setting& setting) {
  return std::make_unique<BandRunner>(step, setting);
}

}  // namespace regio::cpu
