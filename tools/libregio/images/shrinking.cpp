#include "tools/libregio/images/shrinking.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace regio {
namespace {

/// The source pixels that make one pixel along an axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// How far a filter reaches, in pixels.
double support_of(Filter filter) { return filter == Filter::Lanczos ? 3 : filter == Filter::Bicubic ? 2 : 1; }

double filter_weight(Filter filter, double x) {
  if (x >= support_of(filter)) return 0;
  if (filter == Filter::Bilinear) return 1 - x;
  // Keys' cubic, with a = -0.5.
  if (filter == Filter::Bicubic) return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((-0.5 * x + 2.5) * x - 4) * x + 2;
  const auto sinc = [](double t) { return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t); };
  return sinc(x) * sinc(x / 3);
}

/// The filter widens as it shrinks, as in Pillow. `extent` is the source's length in its own pixels, of which the last
/// may be only partly covered.
std::vector<Taps> taps_along(double extent, int64_t scaled, int64_t kept, bool mirrored, Filter filter) {
  const double step = extent / static_cast<double>(scaled);
  const double widening = std::max(step, 1.0);
  const double reach = support_of(filter) * widening;
  const int64_t skipped = (scaled - kept + (mirrored ? 1 : 0)) / 2;  // the same pixels as in an upright file
  std::vector<Taps> all(kept);
  for (int64_t k = 0; k < kept; ++k) {
    const double centre = (static_cast<double>(skipped + k) + 0.5) * step;
    Taps& taps = all[k];
    if (filter == Filter::Nearest) {
      taps = {static_cast<int64_t>(centre), {1}};
      continue;
    }
    const auto end = static_cast<int64_t>(std::min(std::ceil(extent), std::ceil(centre + reach - 0.5)));
    taps.first = static_cast<int64_t>(std::max(0.0, std::floor(centre - reach + 0.5)));
    float sum = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / widening;
      sum += taps.weights.emplace_back(static_cast<float>(filter_weight(filter, distance)));
    }
    for (float& weight : taps.weights) weight /= sum;
  }
  return all;
}

/// A filter may overshoot at an edge.
template <class Sample>
float within_range(float value) {
  return std::clamp<float>(value, 0, std::numeric_limits<Sample>::max());
}

template <class Sample>
void resample_row(const Sample* source, const std::vector<Taps>& columns, float* out) {
  for (const Taps& taps : columns) {
    float sums[3] = {};
    const Sample* pixel = &source[3 * taps.first];
    for (const float weight : taps.weights) {
      for (float& sum : sums) sum += weight * static_cast<float>(*pixel++);
    }
    for (const float sum : sums) *out++ = within_range<Sample>(sum);
  }
}

/// Adds each row into the small image as it is decoded, so that the large one never exists.
template <class Sample>
std::vector<float> resample(const StoredImage& stored, int64_t height, const std::vector<Taps>& rows,
                            const std::vector<Taps>& columns) {
  std::vector<float> line(3 * columns.size());
  std::vector<float> sums(rows.size() * line.size());
  size_t first_open = 0;
  for (int64_t y = 0; y < height; ++y) {  // to the end, to notice damage there too
    const auto* source = reinterpret_cast<const Sample*>(stored.next_row().data());
    while (first_open < rows.size() && rows[first_open].first + std::ssize(rows[first_open].weights) <= y) ++first_open;
    for (size_t row = first_open; row < rows.size() && rows[row].first <= y; ++row) {
      if (row == first_open) resample_row(source, columns, line.data());
      const float weight = rows[row].weights[y - rows[row].first];
      for (size_t k = 0; k < line.size(); ++k) sums[row * line.size() + k] += weight * line[k];
    }
  }
  return sums;
}

template <class Sample>
Image upright(const std::vector<float>& stored, DType type, ImageSize size, Orientation orientation) {
  const ImageSize turned = orientation.turned(size);
  Image image(type, {turned.height, turned.width, 3});
  auto* pixels = reinterpret_cast<Sample*>(image.data());
  const float* pixel = stored.data();
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      const int64_t place = orientation.upright_place(size, y, x);
      for (int c = 0; c < 3; ++c) pixels[3 * place + c] = static_cast<Sample>(within_range<Sample>(*pixel++ + 0.5F));
    }
  }
  return image;
}

template <class Sample>
void samples_on_white(std::span<const Sample> rgba, Alpha alpha, Sample* rgb) {
  constexpr uint32_t kWhite = std::numeric_limits<Sample>::max();
  for (size_t at = 0; at < rgba.size(); at += 4) {
    const uint32_t cover = rgba[at + 3];
    const uint32_t weight = alpha == Alpha::Straight ? cover : kWhite;
    for (size_t c = 0; c < 3; ++c)
      *rgb++ = std::min((rgba[at + c] * weight + kWhite * (kWhite - cover) + kWhite / 2) / kWhite, kWhite);
  }
}

}  // namespace

Orientation Orientation::of_exif(int64_t code) {
  return {code == 2 || code == 3 || code == 7 || code == 8, code == 3 || code == 4 || code == 6 || code == 7,
          code >= 5 && code <= 8};
}

Image shrunk(const StoredImage& stored, const Framing& framing) {
  const Orientation orientation = stored.orientation;
  const ImageSize scaled = orientation.turned(framing.scaled);
  const ImageSize kept = orientation.turned(framing.kept);
  const int64_t factor = stored.shrunk_by;
  const auto decoded = [&](int64_t side) { return static_cast<double>(side) / static_cast<double>(factor); };
  const std::vector<Taps> rows =
      taps_along(decoded(stored.size.height), scaled.height, kept.height, orientation.mirror_rows, framing.filter);
  const std::vector<Taps> columns =
      taps_along(decoded(stored.size.width), scaled.width, kept.width, orientation.mirror_columns, framing.filter);
  const auto of_samples = [&]<class Sample>(Sample /*tag*/) {
    const int64_t height = (stored.size.height + factor - 1) / factor;
    return upright<Sample>(resample<Sample>(stored, height, rows, columns), stored.type, kept, orientation);
  };
  return stored.type == DType::UInt16 ? of_samples(uint16_t{}) : of_samples(uint8_t{});
}

void lay_on_white(std::span<const uint8_t> rgba, Alpha alpha, uint8_t* rgb) { samples_on_white(rgba, alpha, rgb); }

void lay_on_white(std::span<const uint16_t> rgba, uint16_t* rgb) { samples_on_white(rgba, Alpha::Straight, rgb); }

}  // namespace regio
