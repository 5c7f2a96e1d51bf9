#include <algorithm>
#include <map>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

class Verifier {
 public:
  Verifier(const Plan& plan, const Step& step) : plan_(plan), step_(step) {}

  void operator()(const RasterStep& raster) const {
    for (const Region& region : raster.regions) {
      const Box box = whole_box(region.sizes);
      int64_t moved[2] = {0, 0};
      for (const Indirection& indirection : region.indirections) {
        require_inside(indirection.table, box);
        require(plan_.buffers[indirection.table.buffer].type == DType::Int64, "positions are int64");
        int64_t& reach = moved[indirection.moves_target ? 1 : 0];
        reach = checked_add(reach, checked_mul(indirection.stride, indirection.extent - 1));
      }
      // No position lies in an empty axis, so the run stops at the first and touches nothing.
      if (std::ranges::any_of(region.indirections, [](const Indirection& each) { return each.extent == 0; })) continue;
      require_inside(region.source, box, moved[0]);
      require_inside(region.target, box, moved[1]);
      if (region.tested) require_inside(*region.tested, box);
    }
  }

  void operator()(const TileProgram& tiles) const {
    for (const Instruction& line : tiles.code) {
      if (line.operand < 0) continue;
      const Strided& operand = tiles.operands[line.operand];
      require_inside(operand, whole_box(tiles.sizes));
      if (line.kind == Instruction::Kind::Store) require_dense(operand, tiles.sizes, tiles.sizes.size() - line.per_row);
    }
  }

  void operator()(const ReduceStep& reduce) const {
    require_dense(reduce.target, reduce.sizes, reduce.target_loops);
    if (reduce.winner) require_dense(*reduce.winner, reduce.sizes, reduce.target_loops);
    int64_t results = 0;
    for (const Box& cell : reduce.cells) {
      int64_t points = 1;
      for (int loop = 0; loop < reduce.target_loops; ++loop) points *= cell.end[loop] - cell.begin[loop];
      results += points;
      for (const Strided& factor : reduce.factors) require_inside(factor, cell);
    }
    require(results == plan_.buffers[reduce.target.buffer].size, "cells cover the target once");
    if (reduce.epilogue) (*this)(*reduce.epilogue);
  }

  void operator()(const HostStep& /*host*/) const {}

 private:
  static Box whole_box(const Shape& sizes) { return {Shape(sizes.size(), 0), sizes}; }

  void require(bool holds, const char* invariant) const {
    if (!holds)
      fail(ErrorKind::Internal, "{}: internal error in {}: expected that {}", step_.origin, describe(step_), invariant);
  }

  void require_inside(const Strided& operand, const Box& box, int64_t moved = 0) const {
    if (box.end.size() > kMaxLoops) {
      fail(ErrorKind::Limit, "{}: {} nested loops exceed the limit of {}", step_.origin, box.end.size(), kMaxLoops);
    }
    int64_t least = operand.offset;
    int64_t most = checked_add(operand.offset, moved);
    for (size_t loop = 0; loop < box.end.size(); ++loop) {
      if (box.begin[loop] >= box.end[loop]) return;
      const int64_t at_begin = checked_mul(operand.strides[loop], box.begin[loop]);
      const int64_t at_end = checked_mul(operand.strides[loop], box.end[loop] - 1);
      least = checked_add(least, std::min(at_begin, at_end));
      most = checked_add(most, std::max(at_begin, at_end));
    }
    require(least >= 0 && most < plan_.buffers[operand.buffer].size, "a region stays inside its buffer");
  }

  /// Threads share out the first `loops` loops, so each of their points must have an element of its own.
  void require_dense(const Strided& written, const Shape& sizes, size_t loops) const {
    int64_t stride = 1;
    for (size_t loop = loops; loop-- > 0; stride *= sizes[loop]) {
      require(sizes[loop] == 1 || written.strides[loop] == stride, "each element has one writer");
    }
    require(written.offset == 0 && stride == plan_.buffers[written.buffer].size, "a result fills its buffer");
  }

  const Plan& plan_;
  const Step& step_;
};

}  // namespace

void verify(const Plan& plan) {
  for (const Buffer& buffer : plan.buffers) {
    const int64_t size_bytes = checked_mul(buffer.size, element_bytes(buffer.type));
    ensure(buffer.storage != Storage::Arena || buffer.place + size_bytes <= plan.arena_bytes, "buffers fit the arena");
    ensure(buffer.storage != Storage::Constant || buffer.constant.size_bytes() == size_bytes,
           "constants fill their buffers");
  }
  for (const Step& step : plan.steps) std::visit(Verifier(plan, step), step.body);
}

}  // namespace regio
