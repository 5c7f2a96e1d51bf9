#include "photo_view.hpp"

#include <algorithm>
#include <cmath>

#include "tools/libregio/images/image_recipe.hpp"

namespace regio::data {
namespace {

constexpr double kMostZoom = 1.4;
constexpr double kMostShift = 0.1;      // of the input's side
constexpr double kLeastVisible = 0.25;  // of a box's area

/// From -1 to 1. Each `use` takes other bits of the seed.
double drawn(uint64_t seed, int use) { return static_cast<double>(seed >> (16 * use) & 0xFFFF) / 0x8000 - 1; }

/// The two pixels of the photo between which one of the input lies.
struct Neighbours {
  int64_t at = 0;  ///< In the input.
  int64_t first = 0;
  int64_t second = 0;
  float weight = 0;  ///< Of the second.
};

/// For the input's pixels that the photo covers.
std::vector<Neighbours> neighbours_along(PhotoSpan span, int64_t input_side, int64_t photo_side) {
  std::vector<Neighbours> all;
  const auto side = static_cast<double>(photo_side);
  for (int64_t at = 0; at < input_side; ++at) {
    const double fraction = (static_cast<double>(at) + 0.5 - span.start) / span.extent;
    if (fraction < 0 || fraction > 1) continue;
    const double source = std::clamp(fraction * side - 0.5, 0.0, side - 1);
    const auto first = static_cast<int64_t>(source);
    all.push_back({at, first, std::min(first + 1, photo_side - 1), static_cast<float>(source - std::floor(source))});
  }
  return all;
}

template <class Sample>
void interpolate(const Image& photo, const PhotoView& view, const Image& target) {
  const ImageSize size = size_of(photo);
  const std::vector<Neighbours> columns = neighbours_along(view.x, view.input.width, size.width);
  const auto* pixels = reinterpret_cast<const Sample*>(photo.data());
  std::vector<float> line(3 * size.width);
  for (const Neighbours& row : neighbours_along(view.y, view.input.height, size.height)) {
    const Sample* above = pixels + 3 * size.width * row.first;
    const Sample* below = pixels + 3 * size.width * row.second;
    for (size_t k = 0; k < line.size(); ++k) line[k] = above[k] + row.weight * static_cast<float>(below[k] - above[k]);
    Sample* out = reinterpret_cast<Sample*>(target.data()) + 3 * view.input.width * row.at;
    for (const Neighbours& column : columns) {
      for (int64_t c = 0; c < 3; ++c) {
        const float left = line[3 * column.first + c];
        const float level = left + column.weight * (line[3 * column.second + c] - left);
        out[3 * column.at + c] =
            static_cast<Sample>(level + 0.5F);  // NOLINT(bugprone-incorrect-roundings): not negative
      }
    }
  }
}

}  // namespace

PhotoView PhotoView::flipped(uint64_t seed) const {
  if (drawn(seed, 0) < 0) return *this;
  return {input, {static_cast<double>(input.width) - x.start, -x.extent}, y};
}

PhotoView PhotoView::moved(uint64_t seed) const {
  const double zoom = std::pow(kMostZoom, drawn(seed, 1));
  const auto move = [&](PhotoSpan span, int64_t input_side, double shift) {
    const auto side = static_cast<double>(input_side);
    return PhotoSpan{side / 2 + zoom * (span.start - side / 2) + kMostShift * side * shift, zoom * span.extent};
  };
  return {input, move(x, input.width, drawn(seed, 2)), move(y, input.height, drawn(seed, 3))};
}

std::optional<std::array<float, 4>> PhotoView::edges_of(const BoxLabel& box) const {
  std::array<float, 4> edges{};
  double visible = 1;
  for (const size_t axis : {0, 1}) {
    const PhotoSpan span = axis == 0 ? x : y;
    const auto side = static_cast<double>(axis == 0 ? input.width : input.height);
    const double one = span.start + box.edges[axis] * span.extent;
    const double other = span.start + box.edges[axis + 2] * span.extent;
    edges[axis] = static_cast<float>(std::clamp(std::min(one, other), 0.0, side));
    edges[axis + 2] = static_cast<float>(std::clamp(std::max(one, other), 0.0, side));
    visible *= (edges[axis + 2] - edges[axis]) / std::abs(one - other);
  }
  return visible >= kLeastVisible ? std::optional(edges) : std::nullopt;
}

Image PhotoView::render(const Image& photo) const {
  Image target = grey_image(photo.dtype(), input);
  photo.dtype() == DType::UInt16 ? interpolate<uint16_t>(photo, *this, target)
                                 : interpolate<uint8_t>(photo, *this, target);
  return target;
}

}  // namespace regio::data
