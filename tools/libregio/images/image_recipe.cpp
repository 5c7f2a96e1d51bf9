#include "tools/libregio/images/image_recipe.hpp"

#include <algorithm>
#include <cmath>

#include "core/decimal.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

constexpr const char* kSizeKey = "regio.image.size";
constexpr const char* kResizeKey = "regio.image.resize";
constexpr const char* kMeanKey = "regio.image.mean";
constexpr const char* kDeviationKey = "regio.image.std";
constexpr double kLongestSide = 16384;

std::string recorded_text(const Metadata& recorded, const char* key) {
  return recorded.contains(key) ? recorded.at(key) : "";
}

std::vector<double> recorded_numbers(const Metadata& recorded, const char* key) {
  std::vector<double> numbers;
  for (std::string rest = recorded_text(recorded, key); !rest.empty();) {
    const std::string word = rest.substr(0, rest.find(','));
    rest.erase(0, word.size() + 1);
    const std::optional<double> number = decimal_number(word);
    if (!number) fail("the model's metadata {} holds \"{}\", which is no number", key, word);
    numbers.push_back(*number);
  }
  return numbers;
}

std::string comma_list(const std::vector<double>& numbers) {
  std::string list;
  for (const double number : numbers) list += text("{}{}", list.empty() ? "" : ",", number);
  return list;
}

int64_t as_side(double side) {
  if (side < 1 || side > kLongestSide)
    fail(ErrorKind::Limit, "an image side of {} is outside 1 to {}", side, kLongestSide);
  return static_cast<int64_t>(side);
}

}  // namespace

ImageRecipe::ImageRecipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, const ImageOptions& options)
    : flip_(options.flip), crop_(options.crop) {
  if (inputs.size() != 1) fail("images feed one input, but the model has {}", inputs.size());
  read_layout(inputs[0]);
  choose_size(recorded, options);
  choose_scaling(recorded, options);
}

std::string ImageRecipe::note() const {
  const std::string fitting = stretch_      ? "stretched"
                              : resize_ > 0 ? text("resized to {} and cut", resize_)
                                            : "resized and cut";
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

void ImageRecipe::choose_size(const Metadata& recorded, const ImageOptions& options) {
  std::vector<double> wanted(options.size.begin(), options.size.end());
  if (wanted.empty()) wanted = recorded_numbers(recorded, kSizeKey);
  if (wanted.empty()) wanted = {224};
  size_ = {as_side(size_.height < 0 ? wanted.front() : static_cast<double>(size_.height)),
           as_side(size_.width < 0 ? wanted.back() : static_cast<double>(size_.width))};
  if (!options.size.empty() && (size_.height != options.size.front() || size_.width != options.size.back())) {
    fail("input \"{}\" fixes the image size at {}x{}", input_, size_.height, size_.width);
  }

  const std::string fitting = recorded_text(recorded, kResizeKey);
  const int64_t shorter = std::min(size_.height, size_.width);
  stretch_ = options.stretch.value_or(!options.resize && fitting == "stretch");
  if (stretch_ && crop_) fail("a stretched image leaves no room for a random crop");
  if (options.resize) {
    resize_ = as_side(static_cast<double>(*options.resize));
    if (resize_ < shorter) fail("an image that is resized to {} is too small to cut {} from", resize_, shorter);
  } else if (!fitting.empty() && fitting != "stretch" && fitting != "cover" && options.size.empty()) {
    resize_ = as_side(recorded_numbers(recorded, kResizeKey).front());
  } else if (crop_) {
    resize_ = shorter * 8 / 7;
  }
}

void ImageRecipe::choose_scaling(const Metadata& recorded, const ImageOptions& options) {
  if (!is_float(type_)) {
    if (!options.mean.empty() || !options.deviation.empty())
      fail("input \"{}\" takes raw uint8 pixels, without a mean or std", input_);
    mean_.assign(channels_, 0);
    deviation_.assign(channels_, 1);
    return;
  }
  const auto choose = [&](std::vector<double> numbers, const char* key, const std::vector<double>& imagenet,
                          double grey) {
    if (numbers.empty()) numbers = recorded_numbers(recorded, key);
    if (numbers.empty()) numbers = channels_ == 3 ? imagenet : std::vector{grey};
    if (numbers.size() == 1) numbers = std::vector(channels_, numbers[0]);
    if (std::ssize(numbers) != channels_)
      fail("input \"{}\" has {} channels, which {} does not fit", input_, channels_, comma_list(numbers));
    return numbers;
  };
  mean_ = choose(options.mean, kMeanKey, {0.485, 0.456, 0.406}, 0);
  deviation_ = choose(options.deviation, kDeviationKey, {0.229, 0.224, 0.225}, 1);
  if (!std::ranges::all_of(mean_, [](double number) { return std::isfinite(number); })) {
    fail("the mean of images must be finite, not {}", comma_list(mean_));
  }
  if (!std::all_of(deviation_.begin(), deviation_.end(), [](double number) { return number > 0; })) {
    fail("the std of images must be above 0, not {}", comma_list(deviation_));
  }
}

Metadata ImageRecipe::record() const {
  return {{kSizeKey, text("{},{}", size_.height, size_.width)},
          {kResizeKey, stretch_      ? "stretch"
                       : resize_ > 0 ? std::to_string(resize_)
                                     : "cover"},
          {kMeanKey, comma_list(mean_)},
          {kDeviationKey, comma_list(deviation_)}};
}

Framing ImageRecipe::framing(ImageSize upright) const {
  if (stretch_) return {size_, size_};
  const auto ratio = [](int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); };
  const double scale = std::max({ratio(resize_, std::min(upright.height, upright.width)),
                                 ratio(size_.height, upright.height), ratio(size_.width, upright.width)});
  const auto scaled = [&](int64_t side) { return static_cast<int64_t>(static_cast<double>(side) * scale + 1e-6); };
  const auto kept = [&](int64_t side, int64_t cut) {
    const int64_t margin = scaled(side) - cut;
    // A random crop stays near the centre of a panorama. An even addition keeps the centre where it is.
    const int64_t for_crops = crop_ ? std::min(margin, cut) / 2 * 2 : 0;
    // torchvision rounds half of an odd margin to the even number. Where that is up, the cut shifts by a pixel.
    const int64_t shift = margin % 4 == 3 ? 1 : 0;
    return cut + for_crops + shift;
  };
  return {{scaled(upright.height), scaled(upright.width)},
          {kept(upright.height, size_.height), kept(upright.width, size_.width)}};
}

ImageSize ImageRecipe::without_shift(ImageSize kept) const {
  return {kept.height - (kept.height - size_.height) % 2, kept.width - (kept.width - size_.width) % 2};
}

Shape ImageRecipe::batch_shape(int64_t examples) const {
  return channels_last_ ? Shape{examples, size_.height, size_.width, channels_}
                        : Shape{examples, channels_, size_.height, size_.width};
}

void ImageRecipe::fill(const Image& image, std::optional<uint64_t> seed, const Tensor& example) const {
  const auto offset = [&](int64_t margin, int shift) {
    return seed && crop_ ? static_cast<int64_t>(*seed >> shift & 0xFFFFFF) % (margin + 1) : (margin + 1) / 2;
  };
  const ImageSize kept = size_of(image);
  const std::span<uint8_t> pixels = image.values<uint8_t>();
  const int64_t top = offset(kept.height - size_.height, 8);
  const int64_t left = offset(kept.width - size_.width, 32);
  const bool mirrored = seed && flip_ && (*seed & 1) != 0;
  const int64_t pixel_stride = channels_last_ ? channels_ : 1;
  for (int64_t c = 0; c < channels_; ++c) {
    float values[256];
    for (int level = 0; level < 256; ++level) {
      values[level] = static_cast<float>(is_float(type_) ? (level / 255.0 - mean_[c]) / deviation_[c] : level);
    }
    float* out = example.values<float>().data() + c * (channels_last_ ? 1 : size_.height * size_.width);
    for (int64_t y = 0; y < size_.height; ++y) {
      for (int64_t x = 0; x < size_.width; ++x) {
        const uint8_t* rgb = &pixels[3 * ((top + y) * kept.width + left + (mirrored ? size_.width - 1 - x : x))];
        const int level = channels_ == 3 ? rgb[c] : (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        out[(y * size_.width + x) * pixel_stride] = values[level];
      }
    }
  }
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
