#include "log_mel.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "csv_numbers.hpp"
#include "fail.hpp"
#include "regio/custom.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

/// Frames are computed in blocks, so that one small plan serves every length and silence costs nothing.
constexpr int64_t kBlockFrames = 96;
/// The logarithm, to base 10, of the least power that is told from silence.
constexpr float kSilentLevel = -10;

/// An ONNX model whose one node is `rule`, from the float input "x" to the output "y".
Model model_of_rule(custom::Rule rule) {
  // A field of protobuf with under 128 bytes, and one with the number 1 that holds a small integer.
  const auto field = [](int number, const std::string& bytes) {
    return std::string{static_cast<char>(8 * number + 2), static_cast<char>(bytes.size())} + bytes;
  };
  const auto first_integer = [](char value) { return std::string{8, value}; };
  const std::string node = field(1, "x") + field(2, "y") + field(4, "Rule") + field(7, "regio");
  const std::string floats = field(2, field(1, first_integer(1)));
  const std::string graph = field(1, node) + field(11, field(1, "x") + floats) + field(12, field(1, "y") + floats);
  const std::string file = first_integer(8) + field(7, graph) + field(8, field(1, "regio") + "\x10\x01");
  return custom::with_operator(Model::from_bytes(std::as_bytes(std::span(file))), "regio", "Rule", std::move(rule));
}

/// [tap, bin]: the real or the imaginary part of a Fourier transform under a periodic Hann window.
Tensor windowed_fourier(int64_t taps, bool is_real) {
  const int64_t bins = taps / 2 + 1;
  const auto angle = [&](int64_t turns) {
    return 2 * std::numbers::pi * static_cast<double>(turns % taps) / static_cast<double>(taps);
  };
  Tensor table(DType::Float32, {taps, bins});
  float* entry = table.values<float>().data();
  for (int64_t tap = 0; tap < taps; ++tap) {
    const double hann = (1 - std::cos(angle(tap))) / 2;
    for (int64_t bin = 0; bin < bins; ++bin)
      *entry++ = static_cast<float>(hann * (is_real ? std::cos(angle(tap * bin)) : std::sin(angle(tap * bin))));
  }
  return table;
}

/// [bin, mel]: triangles of equal area up to 8 kHz, on Slaney's scale, which is linear to 1 kHz and then logarithmic.
Tensor mel_filters(const LogMelSettings& settings) {
  const double growth = std::log(6.4) / 27;
  const double highest_mel = 15 + std::log(8.0) / growth;
  const auto corner_hz = [&](int64_t corner) {
    const double mel = highest_mel * static_cast<double>(corner) / static_cast<double>(settings.mels + 1);
    return mel < 15 ? 1000 * mel / 15 : 1000 * std::exp(growth * (mel - 15));
  };
  const int64_t last_bin = settings.fft_samples / 2;
  Tensor table(DType::Float32, {last_bin + 1, settings.mels});
  for (int64_t mel = 0; mel < settings.mels; ++mel) {
    const double low = corner_hz(mel);
    const double peak = corner_hz(mel + 1);
    const double high = corner_hz(mel + 2);
    for (int64_t bin = 0; bin <= last_bin; ++bin) {
      const double hz = static_cast<double>(settings.sample_rate * bin) / static_cast<double>(2 * last_bin);
      const double height = std::max(0.0, std::min((hz - low) / (peak - low), (high - hz) / (high - peak)));
      table.values<float>()[bin * settings.mels + mel] = static_cast<float>(2 * height / (high - low));
    }
  }
  return table;
}

/// From the samples of a block to [mel, frame]: the logarithm of each filter's power.
custom::Rule block_levels(const LogMelSettings& settings) {
  return [settings](const custom::Node& node) -> custom::Values {
    using custom::Value;
    const custom::Index frame = custom::loop(kBlockFrames);
    const custom::Index tap = custom::loop(settings.fft_samples);
    const custom::Index bin = custom::loop(settings.fft_samples / 2 + 1);
    const custom::Index mel = custom::loop(settings.mels);
    const auto part = [&](bool is_real) {
      const Value fourier = node.constant(windowed_fourier(settings.fft_samples, is_real));
      return sum({frame, bin}, {tap}, node.input(0)({frame * settings.hop_samples + tap}), fourier({tap, bin}));
    };
    const Value real = part(true);
    const Value imaginary = part(false);
    const Value power = real * real + imaginary * imaginary;
    const Value filtered =
        sum({mel, frame}, {bin}, power({frame, bin}), node.constant(mel_filters(settings))({bin, mel}));
    return {custom::apply("log", {custom::apply("max", {filtered, std::pow(10.0, kSilentLevel)})}) /
            std::numbers::ln10};
  };
}

/// Keeps the 80 dB below the loudest level, and brings them to about [-1, 1].
custom::Values scaled_levels(const custom::Node& node) {
  const custom::Value levels = node.input(0);
  const custom::Indices i = custom::loops(levels.shape());
  return {(custom::apply("max", {levels, custom::max({}, i, levels(i)) - 8.0}) + 4.0) / 4.0};
}

}  // namespace

LogMelSettings log_mel_settings(const std::string& record, int64_t sample_rate) {
  constexpr std::string_view kUnsupported = "unsupported: ";
  if (record.starts_with(kUnsupported)) {
    fail(ErrorKind::Unsupported, "preprocessor_config.json prepares the model's sounds with {}, which regio lacks",
         record.substr(kUnsupported.size()));
  }
  const std::vector<std::string> words = split(record, ' ');
  const auto number = [&](size_t place, const char* key, double least, double most) {
    const double value = place < words.size() ? parse_number(words[place]).value_or(0) : 0;
    if (value >= least && value <= most && value == std::floor(value)) return static_cast<int64_t>(value);
    fail("the feature extractor's {} is {}, but must be a whole number from {} to {}", key, value, least, most);
  };
  const LogMelSettings settings{sample_rate, number(0, "feature_size", 1, 1024), number(1, "n_fft", 2, 8192),
                                number(2, "hop_length", 16, 8192), sample_rate * number(3, "chunk_length", 1, 600)};
  if (settings.window_samples <= std::max(settings.fft_samples, settings.hop_samples))
    fail("the feature extractor's chunk_length is shorter than one frame");
  return settings;
}

LogMel::LogMel(const LogMelSettings& settings)
    : settings_(settings),
      block_levels_(model_of_rule(block_levels(settings)), {.threads = 1}),
      scaling_(model_of_rule(scaled_levels), {.threads = 1}) {}

void LogMel::compute(std::span<const float> samples, const Tensor& features) {
  const int64_t frames = settings_.frames();
  const int64_t last = settings_.window_samples - 1;
  const Tensor levels(DType::Float32, {settings_.mels, frames});
  std::ranges::fill(levels.values<float>(), kSilentLevel);
  const Tensor block(DType::Float32, {(kBlockFrames - 1) * settings_.hop_samples + settings_.fft_samples});
  for (int64_t first = 0; first < frames; first += kBlockFrames) {
    // A frame is centred on its sample, and the window is mirrored at both ends.
    int64_t at = first * settings_.hop_samples - settings_.fft_samples / 2;
    if (at >= std::ssize(samples)) break;
    for (float& sample : block.values<float>()) {
      const int64_t mirrored = last - std::abs(last - std::abs(at++));
      sample = mirrored >= 0 && mirrored < std::ssize(samples) ? samples[mirrored] : 0;
    }
    const Tensor found = block_levels_.run({{"x", block}}).at("y");
    for (int64_t mel = 0; mel < settings_.mels; ++mel) {
      std::copy_n(&found.values<float>()[mel * kBlockFrames], std::min(kBlockFrames, frames - first),
                  &levels.values<float>()[mel * frames + first]);
    }
  }
  scaling_.run_into({{"x", levels}}, {{"y", features.reshaped(levels.shape())}});
}

}  // namespace regio::data
