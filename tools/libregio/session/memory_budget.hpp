// The peak resident memory of the process, before plans run. It is found in two ways. A count is the same in each run
// of a job, so it makes every choice that can change a result. A measure is exact, but varies a little, so it decides
// only what cannot: threads, spilling, the release of pages, and refusals.
#pragma once

#include <algorithm>

#include "core/os/residency.hpp"
#include "tools/libregio/session/plan_memory.hpp"
#include "tools/libregio/session/spill.hpp"

namespace regio {

/// Such as "96 MiB", rounded up.
std::string mebibytes(int64_t size_bytes);

/// By this much the resident memory of equal processes differs, with the addresses that their code is given.
constexpr int64_t kRunToRunBytes = 1 << 20;

/// What the process holds now, as the figure from which counts start.
int64_t starting_bytes();

/// Calls `work`, and throws ErrorKind::Limit in place of a tensor of its that would pass the budget. Messages say that
/// `doing` needs it, and call the budget `option`. A process that has passed the budget already may go on, so that the
/// least one can be named. Returns the least for this work, or 0 if it took next to nothing.
int64_t within_budget(int64_t budget_bytes, const char* option, const char* doing, const std::function<void()>& work);
/// From now on, any smaller budget is refused, in the whole process.
void count_past_need(int64_t size_bytes);

/// What a session's caller will allocate beyond what it holds.
struct MemoryReserve {
  int64_t beside_runs_bytes = 0;   ///< While the arena is resident, as reading a batch does.
  int64_t between_runs_bytes = 0;  ///< After Session::release_memory, as saving does.
  int64_t held_bytes = 0;          ///< What it has taken since the start. Only a count needs to be told.
  int64_t output_copies = 0;       ///< What it makes of a run's outputs, in multiples of their size.
};

/// The peak resident memory of the whole process, on one thread.
struct MemoryForecast {
  int64_t least_bytes = 0;      ///< If variables are spilled, and the model's files released between a run's steps.
  int64_t unspilled_bytes = 0;  ///< With only the latter.
  int64_t roomy_bytes = 0;      ///< With neither.
  int64_t code_bytes = 0;       ///< What of each is pages of other files.
  int64_t arena_bytes = 0;      ///< The largest arena.
  int64_t worker_bytes = 0;     ///< What each further thread adds.

  /// The message for a budget that is too small. `option` is the field that set it.
  std::string shortfall(int64_t budget_bytes, const char* option) const;
};

/// What is to be run, and by what.
struct MemoryDemand {
  std::vector<PlanMemory> plans;  ///< They run one at a time.
  const Backend& backend;
  const OnnxSource& source;
  const Spill& spill;
  const MemoryReserve& reserve;
  int64_t budget_bytes;
};

/// For plans that are not prepared, in a process that began at `start_bytes`. It leaves a few threads a share of the
/// budget.
MemoryForecast counted(const MemoryDemand& demand, int64_t start_bytes);

/// Measures for one session.
class MemoryLedger {
 public:
  /// Between these two calls a plan is compiled. The second comes while that holds the most, and is told the peak
  /// of the tensors that it has allocated.
  void start_compiling();
  void end_compiling(const OnnxSource& source, int64_t tensor_bytes);
  void forget_compiling() { compiling_bytes_ = 0; }
  /// Work that is past needed this budget. A smaller one is refused.
  void add_past_need(int64_t size_bytes) { past_need_bytes_ = std::max(past_need_bytes_, size_bytes); }

  /// The process as it stands, and all that the demand adds. The backend's memory and the model's files must have been
  /// released.
  MemoryForecast measured(const MemoryDemand& demand);

 private:
  Residency before_compiling_;
  int64_t earlier_peak_bytes_ = 0;
  int64_t compiling_bytes_ = 0;  ///< The most that the process has grown by while compiling.
  int64_t past_need_bytes_ = 0;
  std::optional<int64_t> all_code_bytes_;
};

}  // namespace regio
