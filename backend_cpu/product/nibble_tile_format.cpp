// The integer GEMM for 4-bit weights, forward and transposed. A packed block would be larger than the codes, so each
// strip of rows packs one panel at a time, in the first-level cache.
#include "backend_cpu/kernels/vector.hpp"
#include "backend_cpu/product/nibble_format.hpp"
#include "core/parts.hpp"

namespace regio::cpu {
namespace {

/// A panel of these many groups stays in the first-level cache, and a strip's rows in the second (Zen 3).
constexpr int64_t kPanelGroups = 20;
constexpr int64_t kPanelTaps = kPanelGroups * kGroupTaps;
constexpr int64_t kNibbleStripRows = 256;
/// Enough for the next panel within a strip of 64 rows.
constexpr int64_t kFetchesPerTile = 10;
constexpr int64_t kWordCodes = 8;
/// The most scales that a block of taps of a transposed product has.
constexpr int64_t kMostTapScales = 32 << 10;

/// In a thread's `tile_space`, which the epilogue takes over.
struct NibbleStrip {
  PanelGroup panel[kPanelGroups];
  RowGroup<int8_t> folded[kPanelGroups];
  int16_t factors[kPanelTaps];
  float spare[kPanelTaps];
  float staged[kNibbleTileRows][kNibblePanelColumns];  ///< Results that cannot go straight to the target.
  int64_t row_offsets[kNibbleStripRows];               ///< In the target, from the first row.
  union {
    RowGroup<int8_t> rows[kNibbleStripRows / kNibbleTileRows * kPanelGroups];
    RowGroup<int16_t> fine_rows[kNibbleStripRows / kNibbleTileRows * kPanelGroups];
  };
};
static_assert(sizeof(NibbleStrip) <= kTileFloats * sizeof(float));

/// In a thread's `pack_space`, for a pass of a transposed product. The first two have a row of taps for each block.
struct TapScales {
  float scales[kMostTapScales];
  float zero_points[kMostTapScales];
  float peaks[kPanelTaps];
  float widened[3 * kMostTapScales - kPanelTaps];
};
static_assert(sizeof(TapScales) <= kPackFloats * sizeof(float));

/// Some neighbouring columns of a strip.
struct PanelPlace {
  int64_t position;  ///< Of its first code, if the taps began at 0.
  int64_t columns;
  float* out;  ///< Of its first row.
};

class NibbleTileFormat final : public NibbleFormat {
 public:
  using NibbleFormat::NibbleFormat;

  const char* name() const override { return is_transposed() ? "4-bit transposed" : "4-bit"; }

  Blocking blocking() const override {
    const int64_t most_groups = kMostTapScales / kGroupTaps / product_.encoding.scales_per_row();
    return {.tile_rows = kNibbleTileRows,
            .panel_columns = kNibblePanelColumns,
            .block_taps = is_transposed() ? std::min(kPanelGroups, most_groups) * kGroupTaps : kPanelTaps,
            .block_columns = round_up(loops_.whole.points(loops_.columns), kNibblePanelColumns),
            .packs_lhs = true,
            .strips_pack_rhs = true};
  }

  int64_t strip_rows(int64_t /*columns*/) const override { return kNibbleStripRows; }

  void pack_rhs(GemmPass& pass) const override {
    if (is_transposed()) prepare_tap_scales(pass);
  }

  void multiply(GemmPass& pass, const Span& span) const override {
    round_rows(pass, span);
    const Strided& target = product_.step.target;
    const int64_t length = span.points(run_loops_);
    Point point = span.begin;
    do {
      for (int64_t column = 0; column < length; column += kNibblePanelColumns) {
        const PanelPlace place{
            .position = offset_at(product_.rhs, point) + column * product_.rhs.strides[loops_.column_loop()],
            .columns = std::min(kNibblePanelColumns, length - column),
            .out = pass.context->floats(target.buffer) + offset_at(target, point) + column * column_stride_};
        is_transposed() ? pack_weight_columns(pass, place) : pack_weight_rows(pass, place);
        if (nibbles_.arrange != nullptr) nibbles_.arrange(strip_of(pass).panel, group_count(span));
        multiply_panel(pass, span.points(loops_.rows), place);
      }
    } while (span.advance(point, loops_.columns & ~run_loops_));
    if (pass.has_last_taps) epilogue_.run(*pass.context, span, pass.thread);
  }

  /// A transposed panel takes a few bytes from each of many rows, so its whole block is fetched a pass ahead.
  Lookahead rhs_lookahead(const Context& /*context*/, const Span& span) const override {
    const int64_t position = offset_at(product_.rhs, span.begin);
    if (!is_transposed()) return codes_ahead(position + first_tap(span), tap_count(span), kNibblePanelColumns);
    const int64_t row_length = product_.encoding.columns;
    return codes_ahead(position + first_tap(span) * row_length, span.points(loops_.columns), tap_count(span));
  }
  bool has_weights() const override { return true; }

 private:
  bool is_transposed() const { return kMixedPart.is_built && product_.is_transposed; }
  static NibbleStrip& strip_of(const GemmPass& pass) {
    return *reinterpret_cast<NibbleStrip*>(pass.context->tile_space(pass.thread));
  }
  static TapScales& tap_scales_of(const GemmPass& pass) {
    return *reinterpret_cast<TapScales*>(pass.context->pack_space(pass.thread));
  }
  int64_t first_tap(const Span& span) const { return first_group(span) * kGroupTaps; }
  int64_t tap_count(const Span& span) const {
    return std::min(group_count(span) * kGroupTaps, product_.taps - first_tap(span));
  }

  /// Eight codes move as the bits of one float.
  const float* words_at(int64_t position) const {
    return reinterpret_cast<const float*>(product_.encoding.codes.data() + position / 2);
  }
  Lookahead codes_ahead(int64_t position, int64_t length, int64_t rows) const {
    return lookahead_of(words_at(position), length / kWordCodes, product_.encoding.columns / kWordCodes, rows);
  }

  /// The last tile's missing rows keep what was there, and their results are dropped.
  void round_rows(const GemmPass& pass, const Span& span) const {
    NibbleStrip& strip = strip_of(pass);
    const Strided& target = product_.step.target;
    const int64_t groups = group_count(span);
    Point point = span.begin;
    int64_t row = 0;
    do {
      const float* x = row_at(*pass.context, point, first_group(span), groups, strip.spare);
      const int64_t tile = row / kNibbleTileRows * groups;
      if (is_transposed()) {
        nibbles_.packers.round_row_finely(x, tap_scales_of(pass).peaks, groups, row % kNibbleTileRows,
                                          strip.fine_rows + tile);
      } else {
        nibbles_.packers.round_row(x, groups, row % kNibbleTileRows, strip.rows + tile);
      }
      strip.row_offsets[row++] = offset_at(target, point) - offset_at(target, span.begin);
    } while (span.advance(point, loops_.rows));
  }

  void pack_weight_rows(GemmPass& pass, const PanelPlace& place) const {
    ScratchCursor scratch(pass.context->pack_space(pass.thread));
    const NibbleColumns rows = weight_rows(place.position / product_.encoding.columns, place.columns, scratch);
    const auto transposed = [&](const float* source, int64_t stride, int64_t length) {
      float* lists = scratch.take(length * kNibblePanelColumns);
      kernels_.transpose({source, stride, lists, kNibblePanelColumns, length, place.columns});
      return lists;
    };
    const int64_t first = first_group(pass.span);
    const int64_t groups = group_count(pass.span);
    const int64_t first_block = first >> rows.block_shift;
    const int64_t blocks = ((first + groups - 1) >> rows.block_shift) - first_block + 1;
    const int64_t row_length = product_.encoding.columns;
    const int64_t position = place.position + first * kGroupTaps;
    WeightRowsToPack source{
        .words = transposed(words_at(position), row_length / kWordCodes, groups * kGroupTaps / kWordCodes),
        .scales = transposed(rows.scales + first_block, rows.scale_stride, blocks),
        .first_group = first - (first_block << rows.block_shift),
        .block_shift = rows.block_shift,
        .groups = groups};
    NibbleStrip& strip = strip_of(pass);
    if (rows.zero_points != nullptr) {
      source.zero_points = transposed(rows.zero_points + first_block, rows.zero_point_stride, blocks);
      source.zero_point_stride = kNibblePanelColumns;
    } else {
      std::fill_n(strip.spare, kNibblePanelColumns, rows.zero_point);
      source.zero_points = strip.spare;
    }
    nibbles_.packers.pack_weight_rows(source, strip.panel);

    // The rows of the LHS are in the cache by now, so their two lookaheads serve the next panel.
    pass.ahead[0] = codes_ahead(position + rows.count * row_length, groups * kGroupTaps, rows.count);
    pass.ahead[2] =
        lookahead_of(rows.scales + rows.count * rows.scale_stride + first_block, blocks, rows.scale_stride, rows.count);
  }

  /// The weight's row where a span's taps begin.
  int64_t first_tap_row(const Span& span) const {
    return product_.rhs.offset / product_.encoding.columns + first_tap(span);
  }

  /// A tap's largest scale goes into the rows before they are rounded, so that a large one wastes none of their bits.
  /// It is taken over the weight's whole row, so that no result depends on how threads share the columns.
  void prepare_tap_scales(const GemmPass& pass) const {
    TapScales& taps = tap_scales_of(pass);
    ScratchCursor scratch(taps.widened);
    const NibbleColumns rows = weight_rows(first_tap_row(pass.span), tap_count(pass.span), scratch);
    const int64_t blocks = rows.scale_stride;
    const int64_t padded = group_count(pass.span) * kGroupTaps;
    const auto transpose = [&](const float* source, int64_t stride, float* lists) {
      if (rows.count < padded) std::fill_n(lists, blocks * padded, 0.0F);
      kernels_.transpose({source, stride, lists, padded, blocks, rows.count});
    };
    transpose(rows.scales, rows.scale_stride, taps.scales);
    nibbles_.packers.normalise_scales(taps.scales, blocks, padded, taps.peaks);
    if (rows.zero_points != nullptr) return transpose(rows.zero_points, rows.zero_point_stride, taps.zero_points);
    std::fill_n(taps.zero_points, padded, rows.zero_point);
  }

  void pack_weight_columns(const GemmPass& pass, const PanelPlace& place) const {
    const Encoding& encoding = product_.encoding;
    const TapScales& taps = tap_scales_of(pass);
    NibbleStrip& strip = strip_of(pass);
    const int64_t column = place.position % encoding.columns;
    const int64_t list = column / encoding.block_columns * group_count(pass.span) * kGroupTaps;
    nibbles_.packers.pack_weight_columns(
        {.codes = encoding.codes.data() + (first_tap_row(pass.span) * encoding.columns + column) / 2,
         .code_stride_bytes = encoding.columns / 2,
         .scales = taps.scales + list,
         .zero_points = taps.zero_points + (encoding.zero_points.size() > 1 ? list : 0),
         .taps = tap_count(pass.span)},
        strip.panel, strip.factors);
  }

  /// Takes all rows of the strip across the packed panel.
  void multiply_panel(GemmPass& pass, int64_t rows, const PanelPlace& place) const {
    NibbleStrip& strip = strip_of(pass);
    NibbleTile tile{.rows = strip.folded, .panel = strip.panel, .groups = group_count(pass.span)};
    for (int64_t row = 0, first = 0; row < rows; row += kNibbleTileRows, first += tile.groups) {
      Lookahead& ahead = *most_urgent(pass.ahead);
      for (int64_t i = 0; i < kFetchesPerTile && ahead.left > 0; ++i) fetch_next<NibbleTileFormat>(ahead);
      if (is_transposed()) {
        nibbles_.packers.fold_factors(strip.fine_rows + first, strip.factors, tile.groups, strip.folded);
      } else {
        tile.rows = strip.rows + first;
      }
      const int64_t height = std::min(kNibbleTileRows, rows - row);
      const bool is_direct = height == kNibbleTileRows && place.columns == kNibblePanelColumns && column_stride_ == 1;
      for (int64_t r = 0; r < kNibbleTileRows; ++r) {
        tile.out[r] = is_direct ? place.out + strip.row_offsets[row + r] : strip.staged[r];
        __builtin_prefetch(tile.out[r], 1);
        __builtin_prefetch(tile.out[r] + kLineFloats, 1);
      }
      tile.adds = is_direct && !pass.has_first_taps;
      nibbles_.tile(tile);
      for (int64_t r = 0; !is_direct && r < height; ++r) {
        float* out = place.out + strip.row_offsets[row + r];
        for (int64_t j = 0; j < place.columns; ++j, out += column_stride_)
          *out = pass.has_first_taps ? strip.staged[r][j] : *out + strip.staged[r][j];
      }
    }
  }
};

}  // namespace

std::unique_ptr<GemmFormat> nibble_tile_format(const NibbleProduct& product, const Setting& setting) {
  return std::make_unique<NibbleTileFormat>(product, setting);
}

}  // namespace regio::cpu
