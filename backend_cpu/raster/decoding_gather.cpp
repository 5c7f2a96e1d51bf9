// Copies rows out of a constant, as an embedding does, and neither decodes nor touches the others.
#include <cstring>

#include "backend_cpu/raster/paged_gather.hpp"
#include "backend_cpu/raster/region_copier.hpp"
#include "backend_cpu/weight_decoder.hpp"
#include "core/ir/row_lookup.hpp"

namespace regio::cpu {
namespace {

class RowGather final : public StepRunner {
 public:
  RowGather(const Region& region, const Setting& setting, std::function<void()> pause)
      : region_(region),
        width_bytes_(element_bytes(setting.plan.buffers[region.target.buffer].type)),
        pause_(std::move(pause)),
        tasks_(Span::of(region.sizes)) {
    if (const Encoding* encoding = kept_encoding(setting.plan.buffers[region.source.buffer])) {
      decoder_.emplace(*encoding, setting.kernels);
    }
    const int64_t points = element_count(region.sizes);
    tasks_.fit(~LoopSet{0}, ceil_div(points, setting.tasks_for(points)));
  }

  void run(const Context& context) const override {
    if (pause_) return copy_rows(context, Span::of(region_.sizes));
    context.pool.for_each(tasks_.count(), [&](int64_t task, int) { copy_rows(context, tasks_[task]); });
  }

  std::vector<BufferId> bypassed_constants() const override {
    return decoder_ ? std::vector{region_.source.buffer} : std::vector<BufferId>();
  }

  std::string name() const override { return "row gather"; }

 private:
  void copy_rows(const Context& context, const Span& span) const {
    const int last = span.loops - 1;
    Point point = span.begin;
    do {
      int64_t source = offset_of(region_.source, point);
      for (const Indirection& indirection : region_.indirections)
        source += position_of(context, indirection, point) * indirection.stride;
      std::byte* target = context.buffers[region_.target.buffer] + offset_of(region_.target, point) * width_bytes_;
      if (decoder_) {
        decoder_->decode(source, region_.source.strides[last], span.length(last), reinterpret_cast<float*>(target));
      } else {
        std::memcpy(target, context.buffers[region_.source.buffer] + source * width_bytes_,
                    span.length(last) * width_bytes_);
      }
      if (pause_) pause_();
    } while (span.advance(point, loop_range(0, last)));
  }

  const Region& region_;
  int64_t width_bytes_;
  std::function<void()> pause_;
  std::optional<WeightDecoder> decoder_;
  Blocks tasks_;
};

}  // namespace

std::unique_ptr<StepRunner> decoding_gather_runner(const RasterStep& step, const Setting& setting) {
  const Region* region = row_lookup_of(step, setting.plan);
  const Encoding* encoding = region != nullptr ? kept_encoding(setting.plan.buffers[region->source.buffer]) : nullptr;
  return encoding != nullptr ? std::make_unique<RowGather>(*region, setting, nullptr) : nullptr;
}

std::unique_ptr<StepRunner> paged_gather_runner(const Region& region, const Setting& setting,
                                                std::function<void()> pause) {
  return std::make_unique<RowGather>(region, setting, std::move(pause));
}

}  // namespace regio::cpu
