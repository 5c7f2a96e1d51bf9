// Region copies.
#include <cstring>

#include "backend_cpu/runner.hpp"
#include "backend_cpu/scalar.hpp"

namespace regio::cpu {
namespace {

/// Whether no two points of the region write one element.
bool writes_once(const Region& region) {
  if (std::ranges::any_of(region.indirections, &Indirection::moves_target)) return false;
  int64_t reach = 0;
  for (size_t loop = region.sizes.size(); loop-- > 0;) {
    const int64_t stride = std::abs(region.target.strides[loop]);
    if (region.sizes[loop] > 1 && stride <= reach) return false;
    reach += stride * (region.sizes[loop] - 1);
  }
  return true;
}

/// Whether each step of the region's first loop keeps to its own of `slabs` equal parts of the target.
bool keeps_to_slabs(const Region& region, int64_t slabs, int64_t size) {
  if (region.sizes.size() < 2 || region.sizes.front() != slabs || region.target.strides.front() * slabs != size)
    return false;
  int64_t least = region.target.offset;
  int64_t most = least;
  for (size_t loop = 1; loop < region.sizes.size(); ++loop) {
    (region.target.strides[loop] < 0 ? least : most) += region.target.strides[loop] * (region.sizes[loop] - 1);
  }
  return least >= 0 && most < size / slabs && std::ranges::none_of(region.indirections, &Indirection::moves_target);
}

template <class T>
void copy_elements(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride,
                   int64_t count) {
  for (int64_t j = 0; j < count; ++j) {
    std::memcpy(target + j * target_stride * int64_t{sizeof(T)}, source + j * source_stride * int64_t{sizeof(T)},
                sizeof(T));
  }
}

/// Walks one region, in rectangles of its last two loops, or in lines or points where an index tensor moves it.
class RegionCopier {
 public:
  RegionCopier(const Region& region, const Setting& setting)
      : region_(region),
        kernels_(setting.kernels),
        type_(setting.plan.buffers[region.target.buffer].type),
        tested_type_(region.tested ? setting.plan.buffers[region.tested->buffer].type : type_),
        width_(element_bytes(type_)),
        last_(static_cast<int>(region.sizes.size()) - 1) {
    const auto varies = [&](int loop) {
      return region.expected.strides[loop] != 0 ||
             std::ranges::any_of(region.indirections,
                                 [&](const Indirection& each) { return each.table.strides[loop] != 0; });
    };
    by_point_ = varies(last_);
    const bool tests_bytes = region.tested && region.combine == Combine::Sum && tested_type_ == DType::UInt8 &&
                             region.tested->strides[last_] == 1;
    by_vector_ = !by_point_ && type_ == DType::Float32 && region.source.strides[last_] == 1 &&
                 region.target.strides[last_] == 1 && (!region.tested || tests_bytes);
    row_loop_ = by_vector_ && last_ > 0 && !varies(last_ - 1) ? last_ - 1 : -1;
  }

  void run(const Context& context, const Span& span) const {
    const LoopSet outer = loop_range(0, by_point_ ? last_ + 1 : row_loop_ >= 0 ? row_loop_ : last_);
    Point point = span.begin;
    do {
      int64_t source = offset_of(region_.source, point);
      int64_t target = offset_of(region_.target, point);
      for (const Indirection& indirection : region_.indirections) {
        (indirection.moves_target ? target : source) += position_of(context, indirection, point) * indirection.stride;
      }
      if (by_vector_) {
        copy_block(context, span, point, source, target);
      } else {
        copy_line(context, point, source, target, by_point_ ? 1 : span.length(last_));
      }
    } while (span.advance(point, outer));
  }

 private:
  static int64_t position_of(const Context& context, const Indirection& indirection, const Point& point) {
    const auto* table = reinterpret_cast<const int64_t*>(context.buffers[indirection.table.buffer]);
    const int64_t position = table[offset_of(indirection.table, point)];
    if (position < -indirection.extent || position >= indirection.extent) {
      fail("index {} is out of range for an axis of {} entries, which takes {} to {}", position, indirection.extent,
           -indirection.extent, indirection.extent - 1);
    }
    return position < 0 ? position + indirection.extent : position;
  }

  void copy_block(const Context& context, const Span& span, const Point& point, int64_t source, int64_t target) const {
    const auto row_stride = [&](const Strided& operand) { return row_loop_ < 0 ? 0 : operand.strides[row_loop_]; };
    const Block block{context.floats(region_.source.buffer) + source, row_stride(region_.source),
                      context.floats(region_.target.buffer) + target, row_stride(region_.target),
                      row_loop_ < 0 ? 1 : span.length(row_loop_),     span.length(last_)};
    if (region_.tested) {
      const auto* tested = reinterpret_cast<const uint8_t*>(context.buffers[region_.tested->buffer]);
      const int64_t expected = offset_of(region_.expected, point);
      if (expected < 0 || expected > UINT8_MAX) return;
      return kernels_.add_where(block, tested + offset_of(*region_.tested, point), row_stride(*region_.tested),
                                static_cast<uint8_t>(expected));
    }
    const Rows operands[] = {{block.source, block.source_stride, 1}, {block.target, block.target_stride, 1}};
    const Op op = region_.combine == Combine::Assign ? Op::Cast : op_of(region_.combine);
    kernels_.map[static_cast<int>(op)](block.target, block.target_stride, operands, block.rows, block.columns);
  }

  void copy_line(const Context& context, const Point& point, int64_t source, int64_t target, int64_t count) const {
    const Elements from{context.buffers[region_.source.buffer], type_};
    const Elements to{context.buffers[region_.target.buffer], type_};
    const int64_t source_stride = region_.source.strides[last_];
    const int64_t target_stride = region_.target.strides[last_];
    if (region_.combine == Combine::Assign && !region_.tested) {
      const auto copy = width_ == 4   ? copy_elements<uint32_t>
                        : width_ == 8 ? copy_elements<uint64_t>
                        : width_ == 2 ? copy_elements<uint16_t>
                                      : copy_elements<uint8_t>;
      return copy(from.data + source * width_, source_stride, to.data + target * width_, target_stride, count);
    }
    with_wide_type(type_, [&]<class Wide>(Wide) {
      for (int64_t j = 0; j < count; ++j, source += source_stride, target += target_stride) {
        if (!passes(context, point, j)) continue;
        Wide values[2];
        from.read(source, 1, values, 1);
        to.read(target, 1, values + 1, 1);
        if (region_.combine != Combine::Assign)
          values[0] = apply_scalar(op_of(region_.combine), type_, values[0], values[1], Wide{});
        to.write(target, 1, values, 1);
      }
    });
  }

  bool passes(const Context& context, const Point& point, int64_t step) const {
    if (!region_.tested) return true;
    const Strided& tested = *region_.tested;
    int64_t value = 0;
    Elements{context.buffers[tested.buffer], tested_type_}.read(offset_of(tested, point) + step * tested.strides[last_],
                                                                1, &value, 1);
    return value == offset_of(region_.expected, point);
  }

  const Region& region_;
  const Kernels& kernels_;
  DType type_;
  DType tested_type_;
  int64_t width_;
  int last_;
  bool by_point_;
  bool by_vector_;
  int row_loop_;
};

class RasterRunner final : public Runner {
 public:
  RasterRunner(const RasterStep& step, const Setting& setting) : step_(step) {
    const Buffer& target = setting.plan.buffers[step.target];
    size_bytes_ = target.size * element_bytes(target.type);
    zero_tasks_ = setting.tasks_for(target.size / 2);
    const int64_t slabs = step.regions.front().sizes.front();
    const bool large = slabs >= setting.threads;
    slabs_per_task_ = std::max<int64_t>(kCachedPoints / (target.size / slabs + 1), 1);
    slabs_ = large && std::ranges::all_of(step.regions,
                                          [&](const Region& each) { return keeps_to_slabs(each, slabs, target.size); })
                 ? slabs
                 : 0;
    for (const Region& region : step.regions) {
      copiers_.emplace_back(region, setting);
      const int64_t points = element_count(region.sizes);
      shares_.push_back(writes_once(region) ? ceil_div(points, setting.tasks_for(points)) : points);
    }
  }

  void run(const Context& context) const override {
    if (slabs_ > 0) {
      // All regions pass over a slab while it is in the cache.
      context.pool.for_each(ceil_div(slabs_, slabs_per_task_), [&](int64_t task, int) {
        const int64_t begin = task * slabs_per_task_;
        if (step_.starts_at_zero) clear(context, begin, std::min(begin + slabs_per_task_, slabs_), slabs_);
        for (size_t i = 0; i < copiers_.size(); ++i) {
          copiers_[i].run(context, Blocks(Span::of(step_.regions[i].sizes)).cut(0, slabs_per_task_)[task]);
        }
      });
      return;
    }
    if (step_.starts_at_zero)
      context.pool.for_each(zero_tasks_, [&](int64_t task, int) { clear(context, task, task + 1, zero_tasks_); });
    for (size_t i = 0; i < copiers_.size(); ++i) {
      Blocks tasks(Span::of(step_.regions[i].sizes));
      tasks.fit(~LoopSet{0}, shares_[i]);
      context.pool.for_each(tasks.count(), [&](int64_t task, int) { copiers_[i].run(context, tasks[task]); });
    }
  }

 private:
  /// Zeroes parts [begin, end) of the target.
  void clear(const Context& context, int64_t begin, int64_t end, int64_t parts) const {
    const int64_t part_bytes = size_bytes_ / parts;
    std::memset(context.buffers[step_.target] + begin * part_bytes, 0,
                (end == parts ? size_bytes_ : end * part_bytes) - begin * part_bytes);
  }

  static constexpr int64_t kCachedPoints = 8192;

  const RasterStep& step_;
  int64_t size_bytes_;
  int64_t zero_tasks_;
  int64_t slabs_;
  int64_t slabs_per_task_;
  std::vector<RegionCopier> copiers_;
  std::vector<int64_t> shares_;  ///< The points of one task of each region.
};

}  // namespace

std::unique_ptr<Runner> raster_runner(const RasterStep& step, const Setting& setting) {
  return std::make_unique<RasterRunner>(step, setting);
}

}  // namespace regio::cpu
