// Steps with a loop whose range only a run knows. Whenever that changes, they get their runners anew, which takes
// microseconds. So no other runner needs to know of it.
#include "backend_cpu/runner.hpp"

namespace regio::cpu {
namespace {

/// The step itself, or the steps of its bands.
template <class AnyStep>
std::span<AnyStep> parts_of(AnyStep& step) {
  auto* bands = std::get_if<BandStep>(&step.body);
  return bands != nullptr ? std::span<AnyStep>(bands->steps) : std::span<AnyStep>(&step, 1);
}

class LiveRangeRunner final : public StepRunner {
 public:
  LiveRangeRunner(const Step& step, const Setting& setting)
      : whole_(step), weights_(setting.weights), setting_{setting.plan, setting.kernels, setting.threads, weights_} {
    for (const Step& part : parts_of(step)) ranges_.push_back({0, part.live.extent});
    prepare();
  }

  void run(const Context& context) const override {
    for (auto range = ranges_.begin(); const Step& part : parts_of(whole_)) {
      const Range now = part.live ? range_in(context, part.live) : *range;
      if (std::exchange(*range++, now) != now) runner_.reset();
    }
    if (!runner_) prepare();
    runner_->run(context);
  }

  std::string name() const override { return "live " + runner_->name(); }

 private:
  using Range = std::array<int64_t, 2>;

  static Range range_in(const Context& context, const LiveRange& live) {
    const auto* bounds = reinterpret_cast<const int64_t*>(context.buffers[live.bounds]);
    ensure(0 <= bounds[0] && bounds[0] < bounds[1] && bounds[1] <= live.extent, "a live range lies in its loop");
    return {bounds[0], bounds[1]};
  }

  void prepare() const {
    confined_ = whole_;
    for (auto range = ranges_.begin(); Step & part : parts_of(confined_)) {
      const auto [begin, end] = *range++;
      if (part.live) confine_live_loop(part, begin, end);
    }
    runner_ = runner_for(confined_, setting_);
  }

  const Step& whole_;
  WeightStore weights_;
  Setting setting_;
  mutable std::vector<Range> ranges_;
  mutable Step confined_;
  mutable std::unique_ptr<StepRunner> runner_;
};

}  // namespace

std::unique_ptr<StepRunner> live_range_runner(const Step& step, const Setting& setting) {
  const auto is_live = [](const Step& part) { return static_cast<bool>(part.live); };
  return std::ranges::any_of(parts_of(step), is_live) ? std::make_unique<LiveRangeRunner>(step, setting) : nullptr;
}

}  // namespace regio::cpu
