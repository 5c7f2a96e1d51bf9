// Counting the resident memory that plans will take before they run.
#pragma once

#include "core/os/residency.hpp"
#include "geometry/passes/compile.hpp"
#include "schema/onnx/onnx_reader.hpp"
#include "tools/libregio/session/spill.hpp"

namespace regio {

/// Such as "96 MiB", rounded up.
std::string mebibytes(int64_t size_bytes);

/// By this much the resident memory of equal processes differs, with the addresses that their code is given.
constexpr int64_t kRunToRunBytes = 1 << 20;

/// What a session's caller will allocate beyond what it holds.
struct MemoryReserve {
  int64_t beside_runs_bytes = 0;   ///< While the arena is resident, as reading a batch does.
  int64_t between_runs_bytes = 0;  ///< After Session::release_memory, as saving does.
};

/// The peak resident memory of the whole process.
struct MemoryForecast {
  int64_t least_bytes = 0;      ///< If variables are spilled, and the model's files released between a run's steps.
  int64_t unspilled_bytes = 0;  ///< With only the latter.
  int64_t roomy_bytes = 0;      ///< With neither.
  int64_t code_bytes = 0;       ///< What of each is pages of other files.
  int64_t arena_bytes = 0;      ///< The largest arena.

  /// The message for a budget that is too small. `option` is the field that set it.
  std::string shortfall(int64_t budget_bytes, const char* option) const;
};

/// Counts for one session.
class MemoryLedger {
 public:
  /// Between these two calls a plan is compiled. The second comes while that holds the most.
  void start_compiling();
  void end_compiling(const OnnxSource& source);
  void forget_compiling() { compiling_bytes_ = 0; }

  /// The process as it stands, and all that running any of `plans` adds. The backend's memory and the model's files
  /// must have been released. Unless the plans are `prepared`, the packed copies of their weights are still to come.
  MemoryForecast forecast(const std::vector<const Executable*>& plans, bool prepared, const Backend& backend,
                          const OnnxSource& source, const Spill& spill, const MemoryReserve& reserve);

 private:
  Residency before_compiling_;
  int64_t earlier_peak_bytes_ = 0;
  int64_t compiling_bytes_ = 0;  ///< The most that the process has grown by while compiling.
  std::optional<int64_t> all_code_bytes_;
};

}  // namespace regio
