// The test program's operator new, which counts blocks and can be made to fail.
#pragma once

#include <cstdint>

namespace regio::test {

int64_t live_allocations();
int64_t total_allocations();
/// Lets `count` more allocations succeed, and fails the one after them. A negative count fails none.
void fail_allocation_after(int64_t count);
/// Whether that allocation has been reached. Disarms it.
bool allocation_failed();

}  // namespace regio::test
