#pragma once

#include "backend_cpu/tile/tile_interpreter.hpp"

namespace regio::cpu {

/// What follows a reduction. A leading chain of a scale, additions, a clamp and a gate is done in the kernel's
/// registers; the rest runs as a tile program on each finished part of the target.
class Epilogue {
 public:
  /// `rows` are the loops that a register tile may span, beside the last target loop. Without them the epilogue is
  /// always a tile program.
  [[gnu::cold]] Epilogue(const ReduceStep& step, const Setting& setting, std::optional<LoopSet> rows);
  Epilogue(const Epilogue&) = delete;
  Epilogue& operator=(const Epilogue&) = delete;
  ~Epilogue() = default;

  /// What a kernel does with the sums of a block of taps at `corner`; its column counts from the corner's.
  Finish finish(const Context& context, const Point& corner, bool first_taps, bool last_taps) const;
  const float* bias_at(const Context& context, const Point& corner) const {
    return context.floats(fused_.bias->buffer) + offset_of(*fused_.bias, corner);
  }
  /// To call when a part of the target is complete.
  void run(const Context& context, const Span& span, int thread) const;
  bool runs_apart() const { return tiles_.has_value(); }
  /// Whether `finish` depends on a loop's coordinate of the corner.
  bool varies_along(int loop) const { return fused_.bias != nullptr && fused_.bias->strides[loop] != 0; }

 private:
  /// The operands of a Finish.
  struct Fused {
    const Strided* scale = nullptr;
    const Strided* bias = nullptr;
    const Strided* addend = nullptr;
    bool swishes = false;
    bool clamps = false;
    const Strided* low = nullptr;
    const Strided* high = nullptr;
    const Strided* gate = nullptr;
    const Strided* gate_low = nullptr;
    const Strided* gate_high = nullptr;
    const Strided* result = nullptr;
  };

  void fuse(LoopSet rows);
  bool lies_as_target(const Strided& operand) const;
  /// Restates the rest over one loop. Returns whether that is the same: each operand is a number or lies as the target.
  bool flatten_rest();
  void choose_fetched(const Plan& plan);

  const ReduceStep& step_;
  Fused fused_;
  TileProgram rest_;
  std::optional<TileInterpreter> tiles_;
  TileProgram flat_rest_;  ///< Has long rows however few the channels are.
  std::optional<TileInterpreter> flat_tiles_;
  std::vector<BufferId> fetched_;  ///< The operands that lie as the target does.
};

}  // namespace regio::cpu
