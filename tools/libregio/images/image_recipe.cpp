#include "tools/libregio/images/image_recipe.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/parts.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

using Way = Fitting::Way;

constexpr double kLongestSide = 16384;

int64_t as_side(double side) {
  if (side < 1 || side > kLongestSide)
    fail(ErrorKind::Limit, "an image side of {} is outside 1 to {}", side, kLongestSide);
  return static_cast<int64_t>(side);
}

bool is_letterbox(const Fitting& fitting) { return kBoxesPart.is_built && fitting.way == Way::Letterbox; }

Image in_letterbox(const Image& image, ImageSize size) {
  Image whole = grey_image(image.dtype(), size);
  const ImageSize own = size_of(image);
  const int64_t pixel_bytes = 3 * element_bytes(image.dtype());
  const int64_t corner =
      letterbox_margin(own.height, size.height) * size.width + letterbox_margin(own.width, size.width);
  for (int64_t y = 0; y < own.height; ++y) {
    std::memcpy(whole.data() + (corner + y * size.width) * pixel_bytes, image.data() + y * own.width * pixel_bytes,
                own.width * pixel_bytes);
  }
  return whole;
}

}  // namespace

ImageRecipe::ImageRecipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, const ImageOptions& options)
    : flip_(options.flip), crop_(options.crop) {
  if (inputs.size() != 1) fail("images feed one input, but the model has {}", inputs.size());
  read_layout(inputs[0]);
  const ImageRecord stated = ImageRecord::of(recorded);
  choose_size(stated, options);
  choose_fitting(stated, options);
  choose_scaling(stated, options);
  follows_record_ = !stated.size.empty() && !stated.mean.empty() && options.size.empty() && !options.resize &&
                    !options.stretch && options.mean.empty() && options.deviation.empty();
  follows_record_ |= std::ranges::includes(recorded, record());
}

std::string ImageRecipe::note() const {
  constexpr const char* kByWay[] = {"resized and cut", "stretched", "cut", "kept", "letterboxed"};
  const std::string fitting = fitting_.way == Way::Scale ? text("resized to {} and cut", comma_list(fitting_.sides))
                                                         : kByWay[static_cast<int>(fitting_.way)];
  const std::string scaling =
      !is_float(type_) ? "with pixels from 0 to 255"
                       : text(
                             "with mean {} and std {}; ImageOptions::mean and ImageOptions::deviation should match the "
                             "model's pretraining",
                             comma_list(mean_), comma_list(deviation_));
  return text("Images are {} to {}x{}, {}.", fitting, size_.height, size_.width, scaling);
}

void ImageRecipe::read_layout(const TensorSpec& input) {
  input_ = input.name;
  type_ = input.type.value_or(DType::Float32);
  const Shape shape = input.shape.value_or(Shape{-1, 3, -1, -1});
  const auto is_channels = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (shape.size() != 4 || (!is_channels(1) && !is_channels(3) && shape[1] >= 0) ||
      (!is_float(type_) && type_ != DType::UInt8)) {
    fail("input \"{}\" is {}, but images need float or uint8 [N, C, H, W] or [N, H, W, C] with 1 or 3 channels", input_,
         to_string(input));
  }
  channels_last_ = is_channels(1) ? type_ == DType::UInt8 && shape[3] == 3 : is_channels(3);  // raw pixels interleave
  channels_ = shape[channels_last_ ? 3 : 1] == 1 ? 1 : 3;
  size_ = channels_last_ ? ImageSize{shape[1], shape[2]} : ImageSize{shape[2], shape[3]};
}

void ImageRecipe::choose_size(const ImageRecord& recorded, const ImageOptions& options) {
  std::vector<double> wanted(options.size.begin(), options.size.end());
  if (wanted.empty()) wanted = recorded.size;
  if (wanted.empty()) wanted = {224};
  size_ = {as_side(size_.height < 0 ? wanted.front() : static_cast<double>(size_.height)),
           as_side(size_.width < 0 ? wanted.back() : static_cast<double>(size_.width))};
  if (!options.size.empty() && (size_.height != options.size.front() || size_.width != options.size.back())) {
    fail("input \"{}\" fixes the image size at {}x{}", input_, size_.height, size_.width);
  }
}

void ImageRecipe::choose_fitting(const ImageRecord& recorded, const ImageOptions& options) {
  fitting_ = recorded.fitting;
  if (options.resize || options.stretch.value_or(false)) fitting_.unsupported.clear();
  if (!fitting_.unsupported.empty()) {
    fail(ErrorKind::Unsupported,
         "the model's images are prepared with {}, which regio lacks. To do without, set ImageOptions::resize or "
         "ImageOptions::stretch; or prepare the images yourself, as arrays",
         fitting_.unsupported);
  }
  const int64_t shorter = std::min(size_.height, size_.width);
  const auto scale_to = [&](int64_t side) { fitting_.scale_to({static_cast<double>(side)}, {}); };
  if (options.stretch.value_or(false)) {
    if (crop_) fail("a stretched image leaves no room for a random crop");
    fitting_.way = Way::Stretch;
  } else if (options.resize) {
    if (as_side(static_cast<double>(*options.resize)) < shorter)
      fail("an image that is resized to {} is too small to cut {} from", *options.resize, shorter);
    scale_to(*options.resize);
  } else if (fitting_.way == Way::Scale) {
    // At another size than the recorded one, the cut keeps its share of the image.
    const int64_t before = recorded.size.empty() ? shorter : as_side(std::ranges::min(recorded.size));
    for (double& side : fitting_.sides)
      side = std::floor(static_cast<double>(as_side(side) * shorter) / static_cast<double>(before));
  } else if (fitting_.way == Way::Letterbox) {
    require_built<kBoxesPart>();
    if (crop_) fail("a letterboxed image leaves no room for a random crop");
  } else if (crop_ && fitting_.way != Way::Cut) {
    scale_to(shorter * 8 / 7);
  } else if (options.stretch && fitting_.way == Way::Stretch) {
    fitting_.way = Way::Cover;
  }
}

void ImageRecipe::choose_scaling(const ImageRecord& recorded, const ImageOptions& options) {
  if (!is_float(type_)) {
    if (!options.mean.empty() || !options.deviation.empty())
      fail("input \"{}\" takes raw uint8 pixels, without a mean or std", input_);
    mean_.assign(channels_, 0);
    deviation_.assign(channels_, 1);
    return;
  }
  const auto choose = [&](std::vector<double> numbers, const std::vector<double>& stated,
                          const std::vector<double>& imagenet, double grey) {
    if (numbers.empty()) numbers = stated;
    if (numbers.empty()) numbers = channels_ == 3 ? imagenet : std::vector{grey};
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) numbers = std::vector(channels_, numbers[0]);
    if (std::ssize(numbers) != channels_)
      fail("input \"{}\" has {} channels, which {} does not fit; set ImageOptions::mean and ImageOptions::deviation",
           input_, channels_, comma_list(numbers));
    return numbers;
  };
  mean_ = choose(options.mean, recorded.mean, {0.485, 0.456, 0.406}, 0);
  deviation_ = choose(options.deviation, recorded.deviation, {0.229, 0.224, 0.225}, 1);
  if (!std::ranges::all_of(mean_, [](double number) { return std::isfinite(number); })) {
    fail("the mean of images must be finite, not {}", comma_list(mean_));
  }
  if (!std::all_of(deviation_.begin(), deviation_.end(), [](double number) { return number > 0; })) {
    fail("the std of images must be above 0, not {}", comma_list(deviation_));
  }
}

Metadata ImageRecipe::record() const {
  const std::vector<double> size{static_cast<double>(size_.height), static_cast<double>(size_.width)};
  return ImageRecord{size, fitting_, mean_, deviation_}.entries();
}

ImageSize ImageRecipe::scaled_size(ImageSize upright) const {
  const Way way = fitting_.way;
  if (way == Way::Stretch) return size_;
  if (way == Way::Cut || way == Way::None) {
    const bool is_larger = upright.height > size_.height || upright.width > size_.width;
    if (upright.height >= size_.height && upright.width >= size_.width && (way == Way::Cut || !is_larger))
      return upright;
    fail(
        "it has {}x{} pixels, but the model takes {}x{} without resizing; set ImageOptions::resize or "
        "ImageOptions::stretch",
        upright.height, upright.width, size_.height, size_.width);
  }
  const auto side = [&](size_t k) { return way == Way::Scale ? static_cast<int64_t>(fitting_.sides[k]) : 0; };
  if (way == Way::Scale && fitting_.sides.size() > 1)
    return {std::max(side(0), size_.height), std::max(side(1), size_.width)};
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  if (is_letterbox(fitting_)) {
    const double fit = std::min(ratio(size_.height, upright.height), ratio(size_.width, upright.width));
    const auto fitted = [&](int64_t extent) {
      return std::max<int64_t>(1, std::llround(static_cast<double>(extent) * fit));
    };
    return {fitted(upright.height), fitted(upright.width)};
  }
  const double scale = std::max({ratio(side(0), std::min(upright.height, upright.width)),
                                 ratio(size_.height, upright.height), ratio(size_.width, upright.width)});
  const auto scaled = [&](int64_t extent) { return static_cast<int64_t>(static_cast<double>(extent) * scale + 1e-6); };
  return {scaled(upright.height), scaled(upright.width)};
}

Framing ImageRecipe::framing(ImageSize upright) const {
  const ImageSize scaled = scaled_size(upright);
  if (is_letterbox(fitting_)) return {scaled, scaled, fitting_.filter};
  const auto kept = [&](int64_t side, int64_t cut) {
    const int64_t margin = side - cut;
    // A random crop stays near the centre of a panorama. An even addition keeps the centre where it is.
    const int64_t for_crops = crop_ ? std::min(margin, cut) / 2 * 2 : 0;
    // torchvision rounds half of an odd margin to the even number. Where that is up, the cut shifts by a pixel.
    const int64_t shift = margin % 4 == 3 && !fitting_.rounds_down ? 1 : 0;
    return cut + for_crops + shift;
  };
  return {scaled, {kept(scaled.height, size_.height), kept(scaled.width, size_.width)}, fitting_.filter};
}

ImageSize ImageRecipe::without_shift(ImageSize kept) const {
  return {kept.height - (kept.height - size_.height) % 2, kept.width - (kept.width - size_.width) % 2};
}

Shape ImageRecipe::batch_shape(int64_t examples) const {
  return channels_last_ ? Shape{examples, size_.height, size_.width, channels_}
                        : Shape{examples, channels_, size_.height, size_.width};
}

template <class Sample>
void ImageRecipe::fill_from(const Image& image, std::optional<uint64_t> seed, const Tensor& example) const {
  const auto offset = [&](int64_t margin, int shift) {
    return seed && crop_ ? static_cast<int64_t>(*seed >> shift & 0xFFFFFF) % (margin + 1) : (margin + 1) / 2;
  };
  const ImageSize kept = size_of(image);
  const auto* pixels = reinterpret_cast<const Sample*>(image.data());
  const int64_t top = offset(kept.height - size_.height, 8);
  const int64_t left = offset(kept.width - size_.width, 32);
  const bool mirrored = seed && flip_ && (*seed & 1) != 0;
  const int64_t pixel_stride = channels_last_ ? channels_ : 1;
  constexpr double kWhite = std::numeric_limits<Sample>::max();
  for (int64_t c = 0; c < channels_; ++c) {
    const int64_t source = fitting_.is_bgr ? 2 - c : c;
    const size_t colour = channels_ == 3 ? source : 0;
    const auto value_of = [&](int level) {
      return static_cast<float>(is_float(type_) ? (level / kWhite - mean_[colour]) / deviation_[colour]
                                                : std::round(level * 255 / kWhite));
    };
    float values[256];  // saves bytes their divisions
    for (int level = 0; level < 256; ++level) values[level] = value_of(level);
    float* out = example.values<float>().data() + c * (channels_last_ ? 1 : size_.height * size_.width);
    for (int64_t y = 0; y < size_.height; ++y) {
      for (int64_t x = 0; x < size_.width; ++x) {
        const Sample* rgb = &pixels[3 * ((top + y) * kept.width + left + (mirrored ? size_.width - 1 - x : x))];
        const int level = channels_ == 3 ? rgb[source] : (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        out[(y * size_.width + x) * pixel_stride] = sizeof(Sample) == 1 ? values[level] : value_of(level);
      }
    }
  }
}

void ImageRecipe::fill(const Image& image, std::optional<uint64_t> seed, const Tensor& example) const {
  const Image whole = is_letterbox(fitting_) ? in_letterbox(image, size_) : image;
  whole.dtype() == DType::UInt16 ? fill_from<uint16_t>(whole, seed, example) : fill_from<uint8_t>(whole, seed, example);
}

Image grey_image(DType type, ImageSize size) {
  constexpr int kGrey = 114;  // Ultralytics' models are trained with it; twice that byte is the same grey in 16 bits
  Image image(type, {size.height, size.width, 3});
  std::memset(image.data(), kGrey, image.size_bytes());
  return image;
}

uint64_t example_seed(uint64_t epoch_seed, uint64_t row) {
  uint64_t bits = epoch_seed;
  for (const uint64_t addend : {uint64_t{0x9E3779B97F4A7C15}, row + 1, uint64_t{0}}) {
    bits = (bits + addend) * 0xD6E8FEB86659FD93;
    bits ^= bits >> 32;
  }
  return bits;
}

}  // namespace regio
