#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// Runs a region that `paged_lookup_of` gave on one thread, and calls `pause` between its rows.
std::unique_ptr<StepRunner> paged_gather_runner(const Region& region, const Setting& setting,
                                                std::function<void()> pause);

}  // namespace regio::cpu
