#include "backend_cpu/product/packing.hpp"

#include <cstring>

namespace regio::cpu {

namespace {

/// The taps of a run at which `start + tap * stride` lies in [0, size).
std::pair<int64_t, int64_t> taps_inside(int64_t start, int64_t stride, int64_t run, int64_t size) {
  const auto inside = [&](int64_t tap) { return start + tap * stride >= 0 && start + tap * stride < size; };
  int64_t first = 0;
  while (first < run && !inside(first)) ++first;
  while (run > first && !inside(run - 1)) --run;
  return {first, run};
}

/// The columns of a span, for one run of its last loop.
struct Sheet {
  int64_t offset;  ///< In the RHS.
  int64_t columns;
  int64_t column_stride;
  int64_t taps;
  int64_t tap_stride;
  int64_t first_tap;  ///< In the panels.
};

/// Visits the sheets of a span, without the taps that fall outside the `size` elements of the RHS.
template <class Visit>
void for_each_sheet(const ReduceStep& step, int64_t size, const Span& span, const Visit& visit) {
  const Strided& rhs = step.factors.back();
  const int last = span.loops - 1;
  const int64_t columns = span.length(step.target_loops - 1);
  const int64_t column_stride = rhs.strides[step.target_loops - 1];
  const int64_t across = (columns - 1) * column_stride;
  const int64_t tap_stride = rhs.strides[last];
  Point point = span.begin;
  int64_t done = 0;
  do {
    const int64_t start = offset_of(rhs, point);
    const auto [first, end] =
        taps_inside(start + std::min<int64_t>(across, 0), tap_stride, span.length(last), size - std::abs(across));
    if (first < end)
      visit(Sheet{start + first * tap_stride, columns, column_stride, end - first, tap_stride, done + first});
    done += span.length(last);
  } while (span.advance(point, loop_range(step.target_loops, last)));
}

/// Copies `columns` columns of a sheet into a panel, element by element.
template <class Element>
void copy_strided(const Sheet& sheet, const void* corner, int64_t columns, void* panel, int64_t width) {
  const Sheet own = sheet;  // which the stores cannot change
  const auto* source = static_cast<const std::byte*>(corner);
  auto* target = static_cast<Element*>(panel);
  for (int64_t tap = 0; tap < own.taps; ++tap) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t offset = tap * own.tap_stride + j * own.column_stride;
      std::memcpy(target + tap * width + j, source + offset * int64_t{sizeof(Element)}, sizeof(Element));
    }
  }
}

/// A `kHeight` of 0 stands for any other.
template <int64_t kHeight>
void pack_rows_of(const float* factor, const Taps& taps, int64_t rows, int64_t any_height, float* tiles) {
  const int64_t height = kHeight != 0 ? kHeight : any_height;
  const int64_t tile_floats = taps.count * taps.run * height;
  for (int64_t segment = 0; segment < taps.count; ++segment) {
    const float* from = factor + taps.segments[segment].a;
    for (int64_t tap = 0; tap < taps.run; ++tap, from += taps.a_step, tiles += height) {
      for (int64_t line = 0; line < rows + 16; line += 16) __builtin_prefetch(from + 8 * taps.a_step + line);
      float* to = tiles;
      int64_t row = 0;
      for (; row + height <= rows; row += height, to += tile_floats)
        std::memcpy(to, from + row, height * sizeof(float));
      for (; row < rows; ++row) *to++ = from[row];
    }
  }
}

}  // namespace

void pack_rows(const float* factor, const Taps& taps, int64_t rows, int64_t height, float* tiles) {
  (height == 6 ? pack_rows_of<6> : height == 8 ? pack_rows_of<8> : pack_rows_of<0>)(factor, taps, rows, height, tiles);
}

void pack_panels(const Kernels& kernels, const ReduceStep& step, std::span<const float> factor, const Span& span,
                 int64_t width, float* panels, int64_t panel_stride) {
  for_each_sheet(step, std::ssize(factor), span, [&](const Sheet& sheet) {
    const float* source = factor.data() + sheet.offset;
    float* target = panels + sheet.first_tap * width;
    if (sheet.column_stride == 1)
      return kernels.pack({source, sheet.tap_stride, target, width, sheet.taps, sheet.columns}, panel_stride);
    for (int64_t column = 0; column < sheet.columns; column += width, target += panel_stride) {
      const float* corner = source + column * sheet.column_stride;
      const int64_t columns = std::min(width, sheet.columns - column);
      if (sheet.tap_stride == 1) {
        kernels.transpose({corner, sheet.column_stride, target, width, sheet.taps, columns});
      } else {
        copy_strided<float>(sheet, corner, columns, target, width);
      }
    }
  });
}

void decode_panels(const Kernels& kernels, const ReduceStep& step, const WeightDecoder& decoder, const Span& span,
                   int64_t width, float* panels, int64_t panel_stride, float* scratch) {
  for_each_sheet(step, decoder.encoding().codes.size(), span, [&](const Sheet& sheet) {
    float* target = panels + sheet.first_tap * width;
    // Decode in the direction in which the codes lie closer together.
    if (std::abs(sheet.column_stride) <= std::abs(sheet.tap_stride) || sheet.taps == 1) {
      for (int64_t tap = 0; tap < sheet.taps; ++tap) {
        decoder.decode(sheet.offset + tap * sheet.tap_stride, sheet.column_stride, sheet.columns, scratch);
        kernels.pack({scratch, 0, target + tap * width, width, 1, sheet.columns}, panel_stride);
      }
      return;
    }
    for (int64_t column = 0; column < sheet.columns; column += width, target += panel_stride) {
      const int64_t columns = std::min(width, sheet.columns - column);
      for (int64_t j = 0; j < columns; ++j)
        decoder.decode(sheet.offset + (column + j) * sheet.column_stride, sheet.tap_stride, sheet.taps,
                       scratch + j * sheet.taps);
      kernels.transpose({scratch, sheet.taps, target, width, sheet.taps, columns});
    }
  });
}

void pack_code_panel(const ReduceStep& step, const Tensor& codes, const Span& span, int64_t width, std::byte* panel) {
  const int64_t code_bytes = element_bytes(codes.dtype());
  const auto copy = code_bytes == 1 ? copy_strided<uint8_t> : copy_strided<uint16_t>;
  for_each_sheet(step, codes.size(), span, [&](const Sheet& sheet) {
    copy(sheet, codes.data() + sheet.offset * code_bytes, sheet.columns, panel + sheet.first_tap * width * code_bytes,
         width);
  });
}

}  // namespace regio::cpu
