#include "backend_cpu/raster/region_copier.hpp"

#include <cstring>

#include "backend_cpu/scalar.hpp"

namespace regio::cpu {
namespace {

constexpr int64_t kLargestCacheBytes = 16 << 20;
constexpr int64_t kMostPicks = 256;

template <class T>
void copy_elements(const std::byte* source, int64_t source_stride, std::byte* target, int64_t target_stride,
                   int64_t count) {
  if (source_stride == 1 && target_stride == 1) {
    std::memcpy(target, source, count * sizeof(T));
    return;
  }
  for (int64_t j = 0; j < count; ++j) {
    std::memcpy(target + j * target_stride * int64_t{sizeof(T)}, source + j * source_stride * int64_t{sizeof(T)},
                sizeof(T));
  }
}

/// Whether the points of a loop differ in what they look up, or in what they test for.
bool is_irregular(const Region& region, int loop) {
  const auto looks_up = [&](const Indirection& each) { return each.table.strides[loop] != 0; };
  return region.expected.strides[loop] != 0 || std::ranges::any_of(region.indirections, looks_up);
}

bool only_gathers_or_scatters(const Region& region) {
  const auto scatters = std::ranges::count(region.indirections, true, &Indirection::moves_target);
  const bool moves_one_side =
      !region.indirections.empty() && (scatters == 0 || scatters == std::ssize(region.indirections));
  return moves_one_side && !region.tested && (region.combine == Combine::Assign || region.combine == Combine::Sum);
}

const int64_t* entry_of(const Context& context, const Indirection& indirection, const Point& point) {
  const auto* table = reinterpret_cast<const int64_t*>(context.buffers[indirection.table.buffer]);
  return table + offset_of(indirection.table, point);
}

[[noreturn]] void refuse_position(int64_t position, int64_t extent) {
  fail("index {} is out of range for an axis of {} entries, which takes {} to {}", position, extent, -extent,
       extent - 1);
}

int64_t checked_position(int64_t position, int64_t extent) {
  const int64_t from_start = position + (position < 0 ? extent : 0);
  if (static_cast<uint64_t>(from_start) >= static_cast<uint64_t>(extent)) refuse_position(position, extent);
  return from_start;
}

}  // namespace

int64_t position_of(const Context& context, const Indirection& indirection, const Point& point) {
  return checked_position(*entry_of(context, indirection, point), indirection.extent);
}

int transposed_loop_of(const Region& region, const Setting& setting) {
  const Strides& source = region.source.strides;
  const auto loop = static_cast<int>(std::ranges::find(source, 1) - source.begin());
  const bool only_moves = region.combine == Combine::Assign && !region.tested && region.indirections.empty();
  const bool has_floats = setting.plan.buffers[region.target.buffer].type == DType::Float32;
  const bool turns = loop + 1 < std::ssize(source) && source.back() > 1 && region.target.strides.back() == 1;
  return only_moves && has_floats && turns && region.sizes.back() >= kFewestLanes ? loop : -1;
}

RegionCopier::RegionCopier(const Region& region, const Setting& setting)
    : region_(region),
      kernels_(setting.kernels),
      type_(setting.plan.buffers[region.target.buffer].type),
      tested_type_(region.tested ? setting.plan.buffers[region.tested->buffer].type : type_),
      width_(element_bytes(type_)),
      outgrows_caches_(setting.plan.buffers[region.target.buffer].size * width_ > kLargestCacheBytes),
      row_loop_(transposed_loop_of(region, setting)),
      line_loop_(static_cast<int>(region.sizes.size()) - 1) {
  constexpr int64_t kShortestLine = 8;
  const auto has_regular_neighbour = [&] { return line_loop_ > 0 && !is_irregular(region, line_loop_ - 1); };
  piece_ = row_loop_ >= 0 ? Piece::Transposed : widest_piece(line_loop_);
  if (piece_ == Piece::Line && has_regular_neighbour() &&
      region.sizes[line_loop_] < std::min(kShortestLine, region.sizes[line_loop_ - 1])) {
    piece_ = widest_piece(--line_loop_);
  }
  if ((piece_ == Piece::Rows || piece_ == Piece::SpreadRows) && has_regular_neighbour()) row_loop_ = line_loop_ - 1;
  if (!kFastPathsPart.is_built || type_ != DType::Float32 || !only_gathers_or_scatters(region)) return;
  if (piece_ == Piece::Element) picked_loop_ = line_loop_;
  if (piece_ == Piece::Rows && row_loop_ < 0) picked_loop_ = line_loop_ - 1;
}

RegionCopier::Piece RegionCopier::widest_piece(int loop) const {
  if (is_irregular(region_, loop)) return Piece::Element;
  if (type_ != DType::Float32 || region_.source.strides[loop] != 1) return Piece::Line;
  const int64_t target_stride = region_.target.strides[loop];
  const bool adds = region_.combine == Combine::Sum;
  if (region_.tested) {
    const bool has_kernel = adds && tested_type_ == DType::UInt8 && region_.tested->strides[loop] == 1;
    return has_kernel && target_stride == 1 ? Piece::Rows : Piece::Line;
  }
  if (target_stride == 1) return Piece::Rows;
  return target_stride == 2 && (adds || region_.combine == Combine::Assign) ? Piece::SpreadRows : Piece::Line;
}

void RegionCopier::run(const Context& context, const Span& span) const {
  if (kFastPathsPart.is_built && picked_loop_ >= 0) return run_picks(context, span);
  const LoopSet inner =
      (row_loop_ < 0 ? 0 : loop_bit(row_loop_)) | (piece_ == Piece::Element ? 0 : loop_bit(line_loop_));
  Point point = span.begin;
  do {
    int64_t source = offset_of(region_.source, point);
    int64_t target = offset_of(region_.target, point);
    for (const Indirection& indirection : region_.indirections) {
      (indirection.moves_target ? target : source) += position_of(context, indirection, point) * indirection.stride;
    }
    if (piece_ == Piece::Element || piece_ == Piece::Line) {
      copy_line(context, point, source, target, piece_ == Piece::Element ? 1 : span.length(line_loop_));
    } else {
      copy_block(context, span, point, source, target);
    }
  } while (span.advance(point, ~inner));
}

void RegionCopier::run_picks(const Context& context, const Span& span) const {
  const int loop = picked_loop_;
  Point point = span.begin;
  do {
    for (; point[loop] < span.end[loop]; point[loop] += kMostPicks)
      copy_picks(context, point, std::min(kMostPicks, span.end[loop] - point[loop]), span.length(line_loop_));
    point[loop] = span.begin[loop];
  } while (span.advance(point, loop_range(0, loop)));
}

void RegionCopier::copy_picks(const Context& context, const Point& point, int64_t count, int64_t columns) const {
  int64_t offsets[kMostPicks];
  for (bool is_first = true; const Indirection& indirection : region_.indirections) {
    const int64_t* entry = entry_of(context, indirection, point);
    const int64_t step = indirection.table.strides[picked_loop_];
    const int64_t extent = indirection.extent;
    const int64_t stride = indirection.stride;
    for (int64_t j = 0; j < count; ++j, entry += step)
      offsets[j] = (is_first ? 0 : offsets[j]) + checked_position(*entry, extent) * stride;
    is_first = false;
  }
  const auto for_each_pick = [&](auto move) {
    const float* from = context.floats(region_.source.buffer) + offset_of(region_.source, point);
    float* to = context.floats(region_.target.buffer) + offset_of(region_.target, point);
    const int64_t source_step = region_.source.strides[picked_loop_];
    const int64_t target_step = region_.target.strides[picked_loop_];
    if (region_.indirections.front().moves_target) {
      for (int64_t j = 0; j < count; ++j) move(from + j * source_step, to + j * target_step + offsets[j]);
    } else {
      for (int64_t j = 0; j < count; ++j) move(from + j * source_step + offsets[j], to + j * target_step);
    }
  };
  const bool adds = region_.combine == Combine::Sum;
  if (piece_ == Piece::Element && adds) return for_each_pick([](const float* from, float* to) { *to += *from; });
  if (piece_ == Piece::Element) return for_each_pick([](const float* from, float* to) { *to = *from; });
  const MapKernel kernel = kernels_.map[static_cast<int>(adds ? Op::Add : Op::Cast)];
  for_each_pick([&](const float* from, float* to) {
    const Rows operands[] = {{from, 0, 1}, {to, 0, 1}};
    kernel(to, 0, operands, 1, columns);
  });
}

void RegionCopier::copy_block(const Context& context, const Span& span, const Point& point, int64_t source,
                              int64_t target) const {
  const auto row_stride = [&](const Strided& operand) { return row_loop_ < 0 ? 0 : operand.strides[row_loop_]; };
  const bool transposes = piece_ == Piece::Transposed;
  const Block block{.source = context.floats(region_.source.buffer) + source,
                    .source_stride = transposes ? region_.source.strides[line_loop_] : row_stride(region_.source),
                    .target = context.floats(region_.target.buffer) + target,
                    .target_stride = row_stride(region_.target),
                    .rows = row_loop_ < 0 ? 1 : span.length(row_loop_),
                    .columns = span.length(line_loop_),
                    .outgrows_caches = outgrows_caches_};
  if (transposes) return kernels_.transpose(block);
  if (piece_ == Piece::SpreadRows) return kernels_.spread(block, region_.combine == Combine::Sum);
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

void RegionCopier::copy_line(const Context& context, const Point& point, int64_t source, int64_t target,
                             int64_t count) const {
  const Elements from{context.buffers[region_.source.buffer], type_};
  const Elements to{context.buffers[region_.target.buffer], type_};
  const int64_t source_stride = region_.source.strides[line_loop_];
  const int64_t target_stride = region_.target.strides[line_loop_];
  if (region_.combine == Combine::Assign && !region_.tested) {
    const auto copy = width_ == 4   ? copy_elements<uint32_t>
                      : width_ == 8 ? copy_elements<uint64_t>
                      : width_ == 2 ? copy_elements<uint16_t>
                                    : copy_elements<uint8_t>;
    return copy(from.data + source * width_, source_stride, to.data + target * width_, target_stride, count);
  }
  if (type_ == DType::Float32 && region_.combine == Combine::Sum && (!region_.tested || tested_type_ == DType::UInt8))
    return add_floats(context, point, source, target, count);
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

void RegionCopier::add_floats(const Context& context, const Point& point, int64_t source, int64_t target,
                              int64_t count) const {
  const float* from = context.floats(region_.source.buffer) + source;
  float* to = context.floats(region_.target.buffer) + target;
  const int64_t source_stride = region_.source.strides[line_loop_];
  const int64_t target_stride = region_.target.strides[line_loop_];
  if (!region_.tested) {
    for (int64_t j = 0; j < count; ++j) to[j * target_stride] += from[j * source_stride];
    return;
  }
  const auto* tested =
      reinterpret_cast<const uint8_t*>(context.buffers[region_.tested->buffer]) + offset_of(*region_.tested, point);
  const int64_t tested_stride = region_.tested->strides[line_loop_];
  const int64_t expected = offset_of(region_.expected, point);
  for (int64_t j = 0; j < count; ++j) {
    const float choices[] = {0, from[j * source_stride]};  // a branch would be mispredicted
    to[j * target_stride] += choices[tested[j * tested_stride] == expected ? 1 : 0];
  }
}

bool RegionCopier::passes(const Context& context, const Point& point, int64_t step) const {
  if (!region_.tested) return true;
  const Strided& tested = *region_.tested;
  int64_t value = 0;
  Elements{context.buffers[tested.buffer], tested_type_}.read(
      offset_of(tested, point) + step * tested.strides[line_loop_], 1, &value, 1);
  return value == offset_of(region_.expected, point);
}

}  // namespace regio::cpu
