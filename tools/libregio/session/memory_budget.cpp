#include "tools/libregio/session/memory_budget.hpp"

#include <algorithm>
#include <atomic>
#include <set>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/os/memory.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"

namespace regio {
namespace {

/// What the first runs read of the library's code, beyond what compiling has: one instruction set's kernels, and
/// saving.
constexpr int64_t kRunCodeBytes = 1 << 20;
/// What the deepest kernel touches of a worker's stack.
constexpr int64_t kStackBytes = 64 << 10;
/// Beside its tensors, work takes code and a little heap.
constexpr int64_t kUnmeteredBytes = 3 << 20;
/// Work always gets this room, for a thread's scratch memory, most of which stays untouched.
constexpr int64_t kLeastRoomBytes = 3 << 20;
/// A count leaves room for so many further threads, up to this share of the budget.
constexpr int64_t kCountedWorkers = 3;
constexpr int64_t kWorkersShare = 8;
/// Compiling takes at most this many times the heap that its plan keeps.
constexpr int64_t kCompilingFactor = 4;

std::atomic<int64_t> process_need_bytes = 0;

int64_t file_bytes_of(const OnnxSource& source) {
  size_t size_bytes = source.model().bytes().size();
  for (const auto& [location, file] : source.data_files()) size_bytes += file.bytes().size();
  return static_cast<int64_t>(size_bytes);
}

/// What the demand adds to `held_bytes`, which has the variables that are allocated unless `counts_all`.
MemoryForecast forecast_of(const MemoryDemand& demand, int64_t held_bytes, int64_t compiling_bytes, bool counts_all) {
  const auto& [plans, backend, source, spill, reserve, budget_bytes] = demand;
  std::map<std::string, int64_t> copies;
  int64_t largest_copy = 0;
  for (const PlanMemory& plan : plans) {
    if (!kCountsPart.is_built && !kInspectPart.is_built) break;  // no other asks about plans that are not prepared
    for (const auto& [name, size_bytes] : plan.copy_bytes) {
      held_bytes += size_bytes - std::exchange(copies[name], size_bytes);
      largest_copy = std::max(largest_copy, size_bytes);
    }
  }

  // What it adds between runs. A plan that was dropped, or that another shape needs, is compiled then. A copy is made
  // from the weight's pages, at worst by way of another copy.
  const int64_t streaming = std::min(file_bytes_of(source), 2 * kBlockBytes);  // a piece may lie in two blocks
  const int64_t saving = reserve.between_runs_bytes + streaming;
  const int64_t planning = std::max(compiling_bytes, 2 * largest_copy + streaming);
  MemoryForecast need{.least_bytes = std::max(planning, saving + spill.size_bytes()),
                      .unspilled_bytes = std::max(planning, saving)};
  need.roomy_bytes = need.unspilled_bytes;

  // What it adds in the run of each plan.
  std::set<const Variable*> seen;
  for (const PlanMemory& plan : plans) {
    int64_t spillable = 0;
    for (const Variable* variable : plan.variables) {
      if (spill.allows(variable)) {
        spillable += variable->size_bytes();
      } else if ((counts_all || !variable->is_allocated()) && seen.insert(variable).second) {
        held_bytes += variable->size_bytes();
      }
    }
    const int64_t working = plan.arena_bytes + (1 + reserve.output_copies) * plan.output_bytes +
                            (counts_all ? plan.input_bytes : 0) + backend.scratch_bytes() + reserve.beside_runs_bytes;
    need.least_bytes = std::max(need.least_bytes, working + plan.mapped_at_once_bytes + spillable);
    need.unspilled_bytes = std::max(need.unspilled_bytes, working + plan.mapped_at_once_bytes);
    need.roomy_bytes = std::max(need.roomy_bytes, working + plan.mapped_bytes);
    need.arena_bytes = std::max(need.arena_bytes, plan.arena_bytes);
    need.worker_bytes = std::max(need.worker_bytes, plan.worker_bytes);
  }
  need.worker_bytes += backend.scratch_bytes() + kStackBytes;
  need.least_bytes += held_bytes;
  need.unspilled_bytes += held_bytes + spill.size_bytes();
  need.roomy_bytes += held_bytes + spill.size_bytes();
  return need;
}

}  // namespace

std::string mebibytes(int64_t size_bytes) { return text("{} MiB", ceil_div(size_bytes, int64_t{1} << 20)); }

// What is allocated is the same in each run, but for a few hundred bytes that threads differ by. Code, and the rest,
// vary by whole pages, but those of the command are far from the edges of their first steps.
int64_t starting_bytes() {
  constexpr int64_t kFineStepBytes = 4 << 20;
  constexpr int64_t kCoarseStepBytes = 16 << 20;
  const Residency process = process_residency();
  const int64_t allocated = heap_bytes() + own_pages_bytes();
  const int64_t code = process.file_bytes.value_or(process.total_bytes - allocated);
  const int64_t rest = process.total_bytes - code - allocated;  // stacks, gaps in the heap, an app's own mappings
  const auto in_steps = [](int64_t size_bytes, int64_t least_bytes) {
    return round_up(std::max(size_bytes - kFineStepBytes, least_bytes), kCoarseStepBytes);
  };
  return round_up(allocated, kFineStepBytes) + in_steps(code, 1) + in_steps(rest, 0);
}

int64_t within_budget(int64_t budget_bytes, const char* option, const char* doing, const std::function<void()>& work) {
  if (!kCountsPart.is_built || budget_bytes == 0) {
    work();
    return 0;
  }
  const int64_t resident_bytes = process_residency().total_bytes;
  const bool is_passed = std::max(resident_bytes, process_need_bytes.load()) >= budget_bytes;
  try {
    const int64_t room_bytes = std::max(budget_bytes - resident_bytes - kUnmeteredBytes, kLeastRoomBytes);
    const AllocationMeter meter(is_passed ? INT64_MAX : room_bytes);
    work();
    return meter.peak_bytes() > kLeastRoomBytes ? resident_bytes + meter.peak_bytes() + kUnmeteredBytes : 0;
  } catch (const AllocationMeter::OutOfRoom& refusal) {
    fail(ErrorKind::Limit,
         "the memory budget of {} cannot be met: {} alone needs {} or more. Raise {}, or set it to 1 MiB to be told "
         "what the whole run needs",
         mebibytes(budget_bytes), doing, mebibytes(budget_bytes + refusal.missing_bytes), option);
  }
}

void count_past_need(int64_t size_bytes) { process_need_bytes = std::max(process_need_bytes.load(), size_bytes); }

std::string MemoryForecast::shortfall(int64_t budget_bytes, const char* option) const {
  return text("the memory budget of {} cannot be met: the least that would do is {}. Raise {}", mebibytes(budget_bytes),
              mebibytes(least_bytes + kRunToRunBytes), option);
}

MemoryForecast counted(const MemoryDemand& demand, int64_t start_bytes) {
  int64_t held_bytes = start_bytes + demand.reserve.held_bytes + kRunCodeBytes;
  int64_t compiling_bytes = 0;
  int64_t worker_bytes = 0;
  for (const PlanMemory& plan : demand.plans) {
    held_bytes += plan.heap_bytes;
    compiling_bytes = std::max(compiling_bytes, kCompilingFactor * plan.heap_bytes);
    worker_bytes = std::max(worker_bytes, plan.worker_bytes + demand.backend.scratch_bytes());
  }
  held_bytes += std::min(kCountedWorkers * worker_bytes, demand.budget_bytes / kWorkersShare);
  return forecast_of(demand, held_bytes, compiling_bytes, true);
}

void MemoryLedger::start_compiling() {
  before_compiling_ = process_residency();
  earlier_peak_bytes_ = peak_resident_bytes();
}

void MemoryLedger::end_compiling(const OnnxSource& source, int64_t tensor_bytes) {
  const int64_t peak = peak_resident_bytes();
  const int64_t most = peak > earlier_peak_bytes_ ? peak : process_residency().total_bytes;
  // Code that was read stays, and forecasts see it.
  source.release_all();
  const int64_t new_code = process_residency().file_bytes.value_or(0) - before_compiling_.file_bytes.value_or(0);
  compiling_bytes_ = std::max(compiling_bytes_, most - before_compiling_.total_bytes - new_code);
  // `within_budget` asks for room for every tensor, touched or not.
  if (tensor_bytes > kLeastRoomBytes) compiling_bytes_ = std::max(compiling_bytes_, tensor_bytes + kUnmeteredBytes);
}

MemoryForecast MemoryLedger::measured(const MemoryDemand& demand) {
  const Residency process = process_residency();
  const int64_t code = process.file_bytes.value_or(0);
  if (!all_code_bytes_) all_code_bytes_ = code + kRunCodeBytes;
  const int64_t unread_code = std::max<int64_t>(*all_code_bytes_ - code, 0);
  const int64_t held = process.total_bytes - demand.spill.resident_bytes() + unread_code + kStackBytes;
  MemoryForecast need = forecast_of(demand, held, compiling_bytes_, false);
  need.code_bytes = code + unread_code;
  // A peak that is past and within the budget takes no room from what is to come.
  const int64_t past_bytes = std::max(past_need_bytes_, process_need_bytes.load());
  if (demand.budget_bytes > 0 && past_bytes > demand.budget_bytes)
    need.least_bytes = std::max(need.least_bytes, past_bytes);
  return need;
}

}  // namespace regio
