// A few rows times a 4-bit weight, as for one token: each row streams the codes through a dot kernel.
#include "backend_cpu/product/nibble_format.hpp"

namespace regio::cpu {
namespace {

/// The codes that stay in the second-level cache for each of the rows.
constexpr int64_t kCachedCodes = 512 << 10;

class NibbleDotFormat final : public NibbleFormat {
 public:
  NibbleDotFormat(const NibbleProduct& product, const Setting& setting, bool rounds)
      : NibbleFormat(product, setting),
        dot_(rounds ? nibbles_.rounded_dot : nibbles_.exact_dot),
        groups_(round_up(group_count(loops_.whole), 2)),
        width_(kCachedCodes / product.encoding.columns) {}

  const char* name() const override { return "4-bit dot"; }

  /// One tile has all rows, so that the codes are read from memory only once.
  Blocking blocking() const override {
    return {.tile_rows = loops_.whole.points(loops_.rows),
            .panel_columns = kLineFloats,
            .block_taps = kMostNibbleTaps,
            .block_columns = round_up(loops_.whole.points(loops_.columns), kLineFloats),
            .packs_lhs = true,
            .strips_pack_rhs = true,
            .pace = 4};
  }

  int64_t strip_rows(int64_t /*columns*/) const override { return loops_.whole.points(loops_.rows); }
  void pack_rhs(GemmPass& /*pass*/) const override {}

  void multiply(GemmPass& pass, const Span& span) const override {
    const Context& context = *pass.context;
    float* prepared = context.tile_space(pass.thread);
    Point point = span.begin;
    do {
      dot_.prepare_row(row_at(context, point, 0, groups_, context.pack_space(pass.thread)), groups_, prepared);
      prepared += groups_ * dot_.floats_per_group;
    } while (span.advance(point, loops_.rows));
    do {
      multiply_run(pass, span, point);
    } while (span.advance(point, loops_.columns & ~run_loops_));
    epilogue_.run(context, span, pass.thread);
  }

 private:
  void multiply_run(const GemmPass& pass, const Span& span, Point point) const {
    const Context& context = *pass.context;
    const Strided& target = product_.step.target;
    const int64_t first = offset_at(product_.rhs, point) / product_.encoding.columns;
    const int64_t length = span.points(run_loops_);
    for (int64_t column = 0; column < length; column += width_) {
      ScratchCursor scratch(context.pack_space(pass.thread));
      const NibbleColumns columns = weight_rows(first + column, std::min(width_, length - column), scratch);
      const float* row = context.tile_space(pass.thread);
      do {
        float* out = context.floats(target.buffer) + offset_at(target, point) + column * column_stride_;
        dot_.run(columns, row, out, column_stride_);
        row += groups_ * dot_.floats_per_group;
      } while (span.advance(point, loops_.rows));
    }
  }

  const NibbleDot& dot_;
  int64_t groups_;  ///< Of a prepared row.
  int64_t width_;
};

}  // namespace

std::unique_ptr<GemmFormat> nibble_dot_format(const NibbleProduct& product, const Setting& setting, bool rounds) {
  return std::make_unique<NibbleDotFormat>(product, setting, rounds);
}

}  // namespace regio::cpu
