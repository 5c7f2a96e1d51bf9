// The turns of a scan. Its steps are prepared once, and then run on moved buffers.
#include <algorithm>

#include "backend_cpu/runner.hpp"
#include "core/text.hpp"

namespace regio::cpu {
namespace {

/// A few milliseconds of work, after which it is worth asking whether the run is cancelled.
constexpr int64_t kFlopsBetweenQuestions = 1 << 27;
/// What starting a turn costs, as work.
constexpr int64_t kTurnFlops = 1 << 14;

class ScanRunner final : public StepRunner {
 public:
  ScanRunner(const ScanStep& step, const Setting& setting)
      : step_(step), addresses_(setting.plan.buffers.size()), states_(step.states.size()) {
    const auto bytes_of = [&](int64_t size, BufferId id) {
      return size * element_bytes(setting.plan.buffers[id].type);
    };
    for (const ScanStep::State& state : step.states) state_bytes_.push_back(bytes_of(state.size, state.current));
    for (const ScanStep::Stack& stack : step.stacks) entry_bytes_.push_back(bytes_of(stack.entry_size, stack.whole));
    int64_t flops = kTurnFlops;
    for (const Step& each : step.steps) {
      runners_.push_back(runner_for(each, setting));
      flops += flops_of(each);
    }
    turns_between_questions_ = ceil_div(kFlopsBetweenQuestions, flops);
  }

  void run(const Context& context) const override {
    std::copy_n(context.buffers, addresses_.size(), addresses_.begin());
    Context within = context;
    within.buffers = addresses_.data();
    find_states(&Scan::State::initial);
    for (int64_t turn = 0, until_question = turns_between_questions_; turn < step_.length; ++turn) {
      move_entries(step_.reversed ? step_.length - 1 - turn : turn);
      copy_states(&Scan::State::current);
      within.is_odd_turn = turn % 2 != 0;
      for (const std::unique_ptr<StepRunner>& runner : runners_) runner->run(within);
      find_states(&Scan::State::next);
      if (--until_question > 0) continue;
      until_question = turns_between_questions_;
      if (context.cancelled != nullptr && (*context.cancelled)()) fail(ErrorKind::Cancelled, "cancelled");
    }
    copy_states(&Scan::State::last);
  }

  std::vector<BufferId> bypassed_constants() const override {
    std::vector<BufferId> all;
    for (const std::unique_ptr<StepRunner>& runner : runners_) {
      for (const BufferId id : runner->bypassed_constants()) all.push_back(id);
    }
    return all;
  }

  std::string name() const override { return "scan " + names_of(runners_); }

 private:
  void move_entries(int64_t position) const {
    for (size_t k = 0; k < entry_bytes_.size(); ++k)
      addresses_[step_.stacks[k].entry] = addresses_[step_.stacks[k].whole] + position * entry_bytes_[k];
  }

  void find_states(BufferId Scan::State::*source) const {
    for (size_t k = 0; k < states_.size(); ++k) states_[k] = addresses_[step_.states[k].*source];
  }

  void copy_states(BufferId Scan::State::*target) const {
    for (size_t k = 0; k < states_.size(); ++k)
      std::copy_n(states_[k], state_bytes_[k], addresses_[step_.states[k].*target]);
  }

  const ScanStep& step_;
  std::vector<int64_t> state_bytes_;
  std::vector<int64_t> entry_bytes_;
  std::vector<std::unique_ptr<StepRunner>> runners_;
  int64_t turns_between_questions_ = 1;
  mutable std::vector<std::byte*> addresses_;
  mutable std::vector<const std::byte*> states_;  ///< Where the latest contents of each lie.
};

}  // namespace

std::unique_ptr<StepRunner> scan_runner(const ScanStep& step, const Setting& setting) {
  return std::make_unique<ScanRunner>(step, setting);
}

}  // namespace regio::cpu
