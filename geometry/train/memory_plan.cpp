#include "geometry/train/memory_plan.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "geometry/train/residency.hpp"

namespace regio {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
/// For what a dry run does not touch: the kernels' code, the workers' stacks, the plans of other batch shapes.
constexpr int64_t kUnseenBytes = 4 * kMebibyte;

class Forecaster {
 public:
  Forecaster(Session& session, Learner& learner, const Lesson& lesson, const MemoryRequest& request)
      : session_(session), learner_(learner), lesson_(lesson), request_(request) {}

  /// With as few of the frozen weights resident as can be, if the budget has no room for all.
  MemoryPlan of(const Split& split) {
    session_.forget_plans();
    const int64_t budget = request_.budget_bytes;
    const bool sums = split.sums_gradients(lesson_.rows);
    const Plan& gradients = learner_.gradient_plan(lesson_, split).plan();
    const ConstantBytes constants = constant_bytes(gradients, *session_.network().tuned().source, budget == 0);
    int64_t arena = gradients.arena_bytes;
    if (sums) arena = std::max(arena, learner_.update_plan(lesson_).plan().arena_bytes);
    // Measured after compiling, so that it holds the heap that plans need.
    session_.release_files();
    const Residency process = process_residency();
    const int64_t others = process.total_bytes - request_.resident_state_bytes + kUnseenBytes + request_.reading_bytes +
                           learner_.state_bytes(sums) + arena + session_.backend().scratch_bytes() + copy_bytes();
    if (budget == 0 || others + constants.in_all <= budget) return {split, others + constants.in_all};
    const int64_t least = others + constants.at_once;
    return {split, least, process.file_bytes.value_or(0) + budget - least};
  }

 private:
  /// A weight that does not lie in row-major order is copied when it is saved.
  int64_t copy_bytes() const {
    int64_t largest = 0;
    for (const Parameter& parameter : learner_.parameters()) {
      if (!is_row_major(*parameter.weight)) largest = std::max(largest, parameter.size_bytes());
    }
    return request_.copies_weights ? largest : 0;
  }

  Session& session_;
  Learner& learner_;
  const Lesson& lesson_;
  const MemoryRequest& request_;
};

}  // namespace

std::string mebibytes(int64_t size_bytes) { return text("{} MiB", ceil_div(size_bytes, kMebibyte)); }

MemoryPlan plan_memory(Session& session, Learner& learner, const Lesson& lesson, const MemoryRequest& request) {
  Forecaster forecast(session, learner, lesson, request);
  const MemoryPlan whole = forecast.of(split_for(session.network().graph()));
  const int64_t budget = request.budget_bytes;
  if (budget == 0 || whole.peak_bytes <= budget || whole.split.fixed) return whole;

  const MemoryPlan single = forecast.of({1, false, true});
  if (single.peak_bytes > budget) return single.peak_bytes < whole.peak_bytes ? single : whole;
  // The arena grows about linearly with the micro-batch. The guess errs upwards, since `whole` holds no sums.
  const int64_t per_example = std::max<int64_t>((whole.peak_bytes - single.peak_bytes) / lesson.rows, 1);
  int64_t micro_batch = std::min(lesson.rows - 1, 1 + (budget - single.peak_bytes) / per_example);
  while (micro_batch > 1) {
    micro_batch = ceil_div(lesson.rows, ceil_div(lesson.rows, micro_batch));  // as many parts, but even
    const MemoryPlan plan = forecast.of({micro_batch, false, true});
    if (plan.peak_bytes <= budget) return plan;
    const double share = static_cast<double>(budget - single.peak_bytes) / (plan.peak_bytes - single.peak_bytes);
    micro_batch = std::min(micro_batch - 1, 1 + static_cast<int64_t>(share * (micro_batch - 1)));
  }
  session.forget_plans();
  return single;
}

}  // namespace regio
