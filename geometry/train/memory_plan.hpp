// Forecasting the process's peak resident memory, and cutting the batch until it fits a budget.
#pragma once

#include "geometry/train/learner.hpp"

namespace regio {

/// Such as "96 MiB", rounded up.
std::string mebibytes(int64_t size_bytes);

struct MemoryPlan {
  Split split;
  int64_t peak_bytes = 0;
  /// For Session::limit_file_pages, where the budget has no room for all the frozen weights at once.
  std::optional<int64_t> file_page_limit;
};

struct MemoryRequest {
  int64_t budget_bytes = 0;          ///< 0 for none.
  int64_t resident_state_bytes = 0;  ///< What of the learner's variables is in memory already.
  int64_t reading_bytes = 0;         ///< What reading a batch takes, beyond what the lesson has made resident.
  bool copies_weights = false;       ///< Weights are saved or kept between steps, one at a time.
};

/// The largest micro-batch that fits the budget, or else the split that needs the least.
MemoryPlan plan_memory(Session& session, Learner& learner, const Lesson& lesson, const MemoryRequest& request);

}  // namespace regio
