// What macOS and iOS add to POSIX.
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <sys/sysctl.h>

#include <algorithm>

#include "core/os/arm_features.hpp"
#include "core/os/caches.hpp"
#include "core/os/memory.hpp"
#include "core/os/posix/posix.hpp"
#include "core/os/processor.hpp"
#include "core/os/residency.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// 0 for a name that the system does not know.
int system_number(const char* name) {
  int number = 0;
  size_t size_bytes = sizeof number;
  return sysctlbyname(name, &number, &size_bytes, nullptr, 0) == 0 ? number : 0;
}

task_vm_info_data_t memory_of_task() {
  task_vm_info_data_t memory{};
  mach_msg_type_number_t count = TASK_VM_INFO_COUNT;
  const kern_return_t status =
      task_info(mach_task_self(), TASK_VM_INFO, reinterpret_cast<task_info_t>(&memory), &count);
  if (status != KERN_SUCCESS) fail(ErrorKind::Io, "cannot measure the memory of this process: error {}", status);
  return memory;
}

}  // namespace

// Apple's cores start one BFMMLA in a cycle, which is no more work than their four FMLA.
ArmFeatures arm_features() {
  return {system_number("hw.optional.arm.FEAT_DotProd") != 0, system_number("hw.optional.arm.FEAT_I8MM") != 0};
}

int available_processors() {
  const int big_cores = system_number("hw.perflevel0.logicalcpu");
  return big_cores > 0 ? big_cores : std::max(1, system_number("hw.logicalcpu"));
}

CacheSizes cache_sizes() {
  return {system_number("hw.perflevel0.l1dcachesize"), system_number("hw.perflevel0.l2cachesize")};
}

// iOS ends an app by its footprint, which counts compressed memory but no pages of files.
Residency process_residency() { return {static_cast<int64_t>(memory_of_task().phys_footprint), 0}; }

int64_t peak_resident_bytes() { return memory_of_task().ledger_phys_footprint_peak; }

int64_t heap_bytes() {
  malloc_statistics_t heap{};
  malloc_zone_statistics(nullptr, &heap);
  return static_cast<int64_t>(heap.size_in_use);
}

void trim_heap() { malloc_zone_pressure_relief(nullptr, 0); }

void release_library_tables() {}  // the footprint does not count them

}  // namespace regio
