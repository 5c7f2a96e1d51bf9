#pragma once

#include "backend_cpu/tile_interpreter.hpp"

namespace regio::cpu {

/// What follows a reduction. A short chain of additions, a clamp and a gate is done in the kernel's registers; any
/// other runs as a tile program on each finished part of the target.
class Epilogue {
 public:
  /// `rows` are the loops that a register tile may span, beside the last target loop. Without them the epilogue is
  /// always a tile program.
  Epilogue(const ReduceStep& step, const Setting& setting, std::optional<LoopSet> rows);

  /// What a kernel does with the sums of a block of taps at `corner`; its column counts from the corner's.
  Finish finish(const Context& context, const Point& corner, bool first_taps, bool last_taps) const;
  /// To call when a part of the target is complete.
  void run(const Context& context, const Span& span, int thread) const {
    if (tiles_) tiles_->run(context, span, thread);
  }
  bool runs_apart() const { return tiles_.has_value(); }
  /// Whether `finish` depends on a loop's coordinate of the corner.
  bool varies_along(int loop) const { return chain_.bias != nullptr && chain_.bias->strides[loop] != 0; }

 private:
  struct Chain {
    const Strided* bias = nullptr;
    const Strided* addend = nullptr;
    bool clamps = false;
    const Strided* low = nullptr;
    const Strided* high = nullptr;
    const Strided* gate = nullptr;
    const Strided* gate_low = nullptr;
    const Strided* gate_high = nullptr;
    const Strided* result = nullptr;
  };
  class Matcher;

  const ReduceStep& step_;
  Chain chain_;
  std::optional<TileInterpreter> tiles_;
};

}  // namespace regio::cpu
