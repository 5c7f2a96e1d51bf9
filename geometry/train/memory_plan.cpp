#include "geometry/train/memory_plan.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>

#include "core/arithmetic.hpp"
#include "schema/descriptor.hpp"

namespace regio {
namespace {

constexpr int64_t kMebibyte = 1 << 20;
/// For what a dry run does not touch: the kernels' code, the workers' stacks, the plans of other batch shapes.
constexpr int64_t kUnseenBytes = 4 * kMebibyte;

class Forecaster {
 public:
  Forecaster(Session& session, Learner& learner, const Lesson& lesson, const MemoryRequest& request)
      : session_(session), learner_(learner), lesson_(lesson), request_(request) {}

  MemoryPlan of(const Split& split) {
    session_.forget_plans();
    const bool sums = split.sums_gradients(lesson_.rows);
    const Executable& gradients = learner_.gradient_plan(lesson_, split);
    const int64_t constants = gradients.constant_bytes();
    int64_t arena = gradients.plan().arena_bytes;
    if (sums) arena = std::max(arena, learner_.update_plan(lesson_).plan().arena_bytes);
    // Measured after compiling, so that it holds the heap that plans need.
    session_.network().release_all_pages();
    const int64_t process = resident_bytes() - request_.resident_state_bytes;
    const int64_t next_batch = total_bytes(lesson_.inputs);
    return {split, process + kUnseenBytes + next_batch + state_bytes(learner_, sums) + constants + arena +
                       session_.backend().scratch_bytes() + copy_bytes()};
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

int64_t resident_bytes() {
  const Descriptor file(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  char line[128] = {};
  if (file.number() >= 0 && read(file.number(), line, sizeof line - 1) > 0) {
    char* second = nullptr;
    std::strtoll(line, &second, 10);
    return std::strtoll(second, nullptr, 10) * sysconf(_SC_PAGESIZE);
  }
  rusage usage{};  // without /proc, the peak so far is a safe stand-in
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

std::string mebibytes(int64_t size_bytes) { return text("{} MiB", ceil_div(size_bytes, kMebibyte)); }

int64_t state_bytes(const Learner& learner, bool sums) {
  int64_t size_bytes = 0;
  for (const Parameter& parameter : learner.parameters()) {
    size_bytes += parameter.size_bytes() * (1 + parameter.moments.size() + (sums ? 1 : 0));
  }
  return size_bytes;
}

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
