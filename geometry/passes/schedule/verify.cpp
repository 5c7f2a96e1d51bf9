#include <algorithm>
#include <map>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/schedule/band_loops.hpp"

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
    for (const Strided& zero_point : reduce.zero_points) require_inside(zero_point, whole_box(reduce.sizes));
    require(results == plan_.buffers[reduce.target.buffer].size, "cells cover the target once");
    if (reduce.epilogue) (*this)(*reduce.epilogue);
  }

  void operator()(const HostStep& /*host*/) const {}

  void operator()(const BandStep& bands) const {
    std::map<BufferId, size_t> writers;
    for (size_t number = 0; number < bands.steps.size(); ++number) {
      const Step& step = bands.steps[number];
      std::visit(*this, step.body);
      for_each_operand(step, [&](const Strided& operand, const Shape&, bool writes) {
        const BufferId id = operand.buffer;
        const auto writer = writes ? writers.emplace(id, number).first : writers.find(id);
        if (writer == writers.end() || (writer->second == number && std::ranges::count(bands.locals, id) == 0)) return;
        for (const size_t each : {writer->second, number}) {
          require(keeps_to_band(bands.steps[each], bands.loops[each], id, plan_.buffers[id].size),
                  "a band reads only what it wrote");
        }
      });
    }
    for (const BufferId id : bands.locals) {
      const Buffer& buffer = plan_.buffers[id];
      require(band_bytes(buffer, bands.count) <= buffer.room_bytes, "there is room for a band");
    }
  }

  void operator()(const ScanStep& scan) const {
    const auto holds = [&](BufferId id, int64_t size, BufferId like) {
      return plan_.buffers[id].size == size && plan_.buffers[id].type == plan_.buffers[like].type;
    };
    for (const ScanStep::State& state : scan.states) {
      for (const BufferId id : {state.initial, state.current, state.next, state.last})
        require(holds(id, state.size, state.current), "a state keeps its size");
    }
    for (const ScanStep::Stack& stack : scan.stacks) {
      require(holds(stack.entry, stack.entry_size, stack.whole) &&
                  holds(stack.whole, checked_mul(scan.length, stack.entry_size), stack.entry),
              "a stack has an entry for each turn");
    }
    for (const Step& step : scan.steps) std::visit(*this, step.body);
  }

 private:
  void require(bool holds, const char* invariant) const {
    if (!holds)
      fail(ErrorKind::Internal, "{}: internal error in {}: expected that {}", step_.origin, describe(step_), invariant);
  }

  void require_inside(const Strided& operand, const Box& box, int64_t moved = 0) const {
    if (box.end.size() > kMaxLoops) {
      fail(ErrorKind::Limit, "{}: {} nested loops exceed the limit of {}", step_.origin, box.end.size(), kMaxLoops);
    }
    if (!has_points(box)) return;
    Bounds reach = bounds_in(box, operand.offset, operand.strides);
    reach.most = checked_add(reach.most, moved);
    require(reach.lie_in(0, plan_.buffers[operand.buffer].size), "a region stays inside its buffer");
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
  std::vector<bool> is_local(plan.buffers.size());
  for (const Step& step : plan.steps) {
    std::visit(Verifier(plan, step), step.body);
    if (const auto* bands = std::get_if<BandStep>(&step.body)) {
      for (const BufferId id : bands->locals) is_local[id] = true;
    }
  }
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    const Buffer& buffer = plan.buffers[id];
    const int64_t size_bytes = checked_mul(buffer.size, element_bytes(buffer.type));
    const bool fits =
        (is_local[id] || size_bytes <= buffer.room_bytes) && buffer.place + buffer.room_bytes <= plan.arena_bytes;
    ensure(buffer.storage != Storage::Arena || fits, "buffers fit the arena");
  }
}

}  // namespace regio
