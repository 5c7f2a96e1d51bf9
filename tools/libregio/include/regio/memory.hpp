// The memory budget, for what comes before a run.
#pragma once

#include <cstdint>
#include <functional>

#include "regio/error.hpp"

namespace regio {

/// Calls `open`, which loads a model, a tokenizer or data, under a memory budget; 0 is none. It throws ErrorKind::Limit
/// in place of a tensor that would pass the budget. The peak that it reaches counts towards every later budget of the
/// process, so the least one that a refusal names covers it.
REGIO_API void open_within_budget(int64_t budget_bytes, const std::function<void()>& open);

}  // namespace regio
