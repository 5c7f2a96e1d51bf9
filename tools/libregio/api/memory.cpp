#include "regio/memory.hpp"

#include "core/parts.hpp"
#include "tools/libregio/session/memory_budget.hpp"

namespace regio {

void open_within_budget(int64_t budget_bytes, const std::function<void()>& open) {
  if (!kCountsPart.is_built || budget_bytes <= 0) return open();
  const int64_t earlier_bytes = peak_resident_bytes();
  count_past_need(within_budget(budget_bytes, "RunOptions::memory_budget_bytes", "reading", open));
  // The meter sees tensors alone, and neither a tokenizer's tables nor a long row of text.
  if (const int64_t peak_bytes = peak_resident_bytes(); peak_bytes > earlier_bytes) count_past_need(peak_bytes);
}

}  // namespace regio
