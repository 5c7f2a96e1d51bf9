// Tile programs that only copy, where a region does better than tiles: a transposition needs no tile on its way, and
// very short rows would leave vectors nearly empty.
#include "backend_cpu/raster/region_copier.hpp"

namespace regio::cpu {
namespace {

class PlainCopy final : public StepRunner {
 public:
  PlainCopy(Region copy, const Setting& setting)
      : copy_(std::move(copy)), copier_(copy_, setting), tasks_(Span::of(copy_.sizes)) {
    const int64_t points = element_count(copy_.sizes);
    const int64_t share = ceil_div(points, setting.tasks_for(points));
    const int turned = transposed_loop_of(copy_, setting);
    if (turned < 0) {
      tasks_.fit(~LoopSet{0}, share);
      return;
    }
    // A task takes whole matrices, or else a part of one's longer side.
    const int last = static_cast<int>(copy_.sizes.size()) - 1;
    const int longer = copy_.sizes[turned] >= copy_.sizes[last] ? turned : last;
    const int64_t matrix = copy_.sizes[turned] * copy_.sizes[last];
    tasks_.fit(~(loop_bit(turned) | loop_bit(last)), share / matrix);
    tasks_.fit(loop_bit(longer), share / (matrix / copy_.sizes[longer]), kLineFloats);
  }

  void run(const Context& context) const override {
    context.pool.for_each(tasks_.count(), [&](int64_t task, int) { copier_.run(context, tasks_[task]); });
  }

  std::string name() const override { return "copy"; }

 private:
  Region copy_;
  RegionCopier copier_;
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> plain_copy_runner(const TileProgram& program, const Setting& setting) {
  std::optional<Region> copy = plain_copy_of(program);
  if (!copy) return nullptr;
  const bool has_short_rows = copy->sizes.size() > 1 && copy->sizes.back() < kFewestLanes;
  if (!has_short_rows && transposed_loop_of(*copy, setting) < 0) return nullptr;
  return std::make_unique<PlainCopy>(std::move(*copy), setting);
}

}  // namespace regio::cpu
