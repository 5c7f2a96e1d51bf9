#include "core/ir/row_lookup.hpp"

#include <algorithm>

namespace regio {

const Region* row_lookup_of(const RasterStep& step, const Plan& plan) {
  if (step.regions.size() != 1 || step.starts_at_zero) return nullptr;
  const Region& region = step.regions.front();
  const auto picks_rows = [](const Indirection& each) { return !each.moves_target && each.table.strides.back() == 0; };
  const bool fills_target = element_count(region.sizes) == plan.buffers[step.target].size;
  const bool copies_rows = region.combine == Combine::Assign && !region.tested && region.target.strides.back() == 1 &&
                           std::ranges::all_of(region.indirections, picks_rows);
  return fills_target && copies_rows ? &region : nullptr;
}

const Region* paged_lookup_of(const Plan& plan, size_t step) {
  constexpr int64_t kLeastTableSize = 1 << 20;
  const auto* raster = std::get_if<RasterStep>(&plan.steps[step].body);
  const Region* region = raster != nullptr && step < plan.first_update ? row_lookup_of(*raster, plan) : nullptr;
  if (region == nullptr || region->indirections.empty() || region->source.strides.back() != 1) return nullptr;
  const Buffer& table = plan.buffers[region->source.buffer];
  return table.storage == Storage::Constant && table.size >= kLeastTableSize ? region : nullptr;
}

}  // namespace regio
