// Shares the regions of a raster out among threads.
#include <cstring>

#include "backend_cpu/raster/region_copier.hpp"

namespace regio::cpu {
namespace {

/// A stretch of the target this long stays in the cache while all regions pass over it.
constexpr int64_t kStretchBytes = 64 << 10;

/// For each loop, how far it and those inside it reach in the target; and a last 0.
Shape reaches_of(const Region& region) {
  Shape reaches(region.sizes.size() + 1);
  for (size_t loop = region.sizes.size(); loop-- > 0;)
    reaches[loop] = reaches[loop + 1] + std::abs(region.target.strides[loop]) * (region.sizes[loop] - 1);
  return reaches;
}

/// Whether no two points of the region write one element.
bool writes_once(const Region& region) {
  const Shape reaches = reaches_of(region);
  for (size_t loop = 0; loop < region.sizes.size(); ++loop) {
    if (region.sizes[loop] > 1 && std::abs(region.target.strides[loop]) <= reaches[loop + 1]) return false;
  }
  return std::ranges::none_of(region.indirections, &Indirection::moves_target);
}

bool writes_in_order(const Region& region) {
  return writes_once(region) && std::ranges::all_of(region.target.strides, [](int64_t stride) { return stride >= 0; });
}

/// Shortens a stretch to whole steps of the outermost loop that fits it, so that regions are cut into few pieces.
int64_t in_whole_rows(const RasterStep& step, int64_t stretch) {
  int64_t row = 1;
  for (const Region& region : step.regions) {
    for (const int64_t stride : region.target.strides) {
      if (stride <= stretch) row = std::max(row, stride);
    }
  }
  return std::max<int64_t>(stretch / row, 1) * row;
}

class RasterRunner final : public StepRunner {
 public:
  RasterRunner(const RasterStep& step, const Setting& setting)
      : step_(step),
        size_(setting.plan.buffers[step.target].size),
        width_(element_bytes(setting.plan.buffers[step.target].type)),
        by_stretch_(std::ranges::all_of(step.regions, writes_in_order)),
        stretch_(in_whole_rows(step, std::min(kStretchBytes / width_, ceil_div(size_, setting.tasks_for(size_))))) {
    for (const Region& region : step.regions) {
      copiers_.emplace_back(region, setting);
      reaches_.push_back(reaches_of(region));
      const int64_t points = element_count(region.sizes);
      shares_.push_back(writes_once(region) ? ceil_div(points, setting.tasks_for(points)) : points);
    }
  }

  void run(const Context& context) const override {
    const int64_t stretches = by_stretch_ || step_.starts_at_zero ? ceil_div(size_, stretch_) : 0;
    context.pool.for_each(stretches, [&](int64_t task, int) {
      const int64_t begin = task * stretch_;
      const int64_t length = std::min(stretch_, size_ - begin);
      if (step_.starts_at_zero) std::memset(context.buffers[step_.target] + begin * width_, 0, length * width_);
      for (size_t i = 0; by_stretch_ && i < copiers_.size(); ++i) {
        const int64_t first = begin - step_.regions[i].target.offset;
        if (first > reaches_[i].front() || first + length <= 0) continue;
        copy_between(context, i, Span::of(step_.regions[i].sizes), 0, first, first + length - 1);
      }
    });
    for (size_t i = 0; !by_stretch_ && i < copiers_.size(); ++i) {
      Blocks tasks(Span::of(step_.regions[i].sizes));
      tasks.fit(~LoopSet{0}, shares_[i]);
      context.pool.for_each(tasks.count(), [&](int64_t task, int) { copiers_[i].run(context, tasks[task]); });
    }
  }

  std::string name() const override { return "raster"; }

 private:
  /// Copies the points of a region at which the loops from `loop` on move its target by `first` to `last`.
  void copy_between(const Context& context, size_t region, Span span, int loop, int64_t first, int64_t last) const {
    const int64_t stride = std::max<int64_t>(step_.regions[region].target.strides[loop], 1);
    const int64_t reach = reaches_[region][loop + 1];
    const int64_t end = std::min(span.end[loop], floor_div(last, stride) + 1);
    for (int64_t at = std::max<int64_t>(ceil_div(first - reach, stride), 0); at < end; at = span.end[loop]) {
      const bool whole = at * stride >= first && at * stride + reach <= last;
      span.begin[loop] = at;
      span.end[loop] = whole ? std::min(end, (last - reach) / stride + 1) : at + 1;
      if (whole) {
        copiers_[region].run(context, span);
      } else {
        copy_between(context, region, span, loop + 1, first - at * stride, last - at * stride);
      }
    }
  }

  const RasterStep& step_;
  int64_t size_;
  int64_t width_;
  bool by_stretch_;  ///< Each task takes a stretch of the target through all regions; or else regions take turns.
  int64_t stretch_;
  std::vector<RegionCopier> copiers_;
  std::vector<Shape> reaches_;
  std::vector<int64_t> shares_;  ///< The points of one task of each region, when they take turns.
};

}  // namespace

std::unique_ptr<StepRunner> raster_runner(const RasterStep& step, const Setting& setting) {
  if (std::unique_ptr<StepRunner> gather = decoding_gather_runner(step, setting)) return gather;
  return std::make_unique<RasterRunner>(step, setting);
}

}  // namespace regio::cpu
