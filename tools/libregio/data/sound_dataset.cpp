#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "csv_numbers.hpp"
#include "fail.hpp"
#include "sequence_dataset.hpp"
#include "sound.hpp"

namespace regio::data {
namespace {

/// Its value is "RATE[ standardized][ unsupported: KEYS]".
constexpr const char* kSampleRateKey = "regio.sound.sample_rate";
constexpr const char* kStandardized = " standardized";
constexpr std::string_view kUnsupportedSounds = " unsupported: ";
constexpr double kHighestSampleRate = 1'000'000;
/// Of one clip, for a model that takes any length: over an hour at 16 kHz.
constexpr int64_t kMostSamples = int64_t{1} << 26;

/// The shape in which a model takes one waveform.
struct WaveLayout {
  Shape shape;
  size_t time_axis = 0;

  /// -1 where the model leaves it open.
  int64_t length() const { return shape[time_axis]; }
};

WaveLayout wave_layout_of(const TensorSpec& input) {
  const Shape batch = input.shape.value_or(Shape{-1, -1});
  const DType type = input.type.value_or(DType::Float32);
  std::vector<size_t> long_axes;
  for (size_t axis = 1; axis < batch.size(); ++axis) {
    if (batch[axis] != 1) long_axes.push_back(axis);
  }
  if (long_axes.size() != 1 || (!is_float(type) && type != DType::Int16)) {
    fail(
        "input \"{}\" is {}, but sounds need float or int16 [N, samples], with or without an axis of one channel. "
        "Export "
        "the model with its spectrogram in the graph, or save the features as npz",
        input.name, to_string(input));
  }
  return {Shape(batch.begin() + 1, batch.end()), long_axes[0] - 1};
}

int64_t shared_sample_rate(const MediaFiles& media, const Request& request) {
  const MediaFile* first = nullptr;
  int64_t shared = 1;  // if no file can be read, decoding says why
  for (const MediaFile& file : media.files) {
    const std::optional<int64_t> rate = sample_rate_of(file.path);
    if (!rate) continue;
    if (first == nullptr) {
      first = &file;
      shared = *rate;
    }
    if (*rate == shared) continue;
    fail("{} has {} Hz, but {} has {} Hz. Give the rate that the model takes with data::Options::sample_rate",
         first->path, shared, file.path, *rate);
  }
  if (first == nullptr) return shared;
  request.note(fmt::format(
      "Sounds stay at their {} Hz; data::Options::sample_rate should match the model's pretraining.", shared));
  return shared;
}

int64_t choose_sample_rate(const MediaFiles& media, const Request& request) {
  const std::optional<int64_t>& given = request.options.sample_rate;
  const std::string recorded = request.recorded_value(kSampleRateKey);
  if (const size_t at = recorded.find(kUnsupportedSounds); at != std::string::npos && !given) {
    fail(ErrorKind::Unsupported,
         "the model's sounds are prepared with {}, which regio lacks. To do without, set data::Options::sample_rate",
         recorded.substr(at + kUnsupportedSounds.size()));
  }
  const std::string chosen = given ? std::to_string(*given) : recorded.substr(0, recorded.find(' '));
  if (chosen.empty()) return shared_sample_rate(media, request);
  const double rate = parse_number(chosen).value_or(0);
  if (rate >= 1 && rate <= kHighestSampleRate) return std::llround(rate);
  fail("a sample rate of \"{}\" is outside 1 to {} Hz. Give another with data::Options::sample_rate", chosen,
       kHighestSampleRate);
}

/// To a mean of 0 and a variance of 1, as wav2vec 2.0 takes a clip.
void standardize(std::span<float> samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const float sample : samples) squares += (sample - mean) * (sample - mean);
  const double deviation = std::sqrt(squares / count + 1e-7);
  for (float& sample : samples) sample = static_cast<float>((sample - mean) / deviation);
}

class SoundDataset : public SequenceDataset {
 public:
  SoundDataset(MediaFiles media, const SequenceInputs& inputs, const WaveLayout& layout, int64_t sample_rate,
               const Request& request)
      : SequenceDataset(std::move(media), inputs, layout.time_axis, layout.length()),
        sample_rate_(sample_rate),
        is_standardized_(request.recorded_value(kSampleRateKey).find(kStandardized) != std::string::npos &&
                         inputs.values.type != DType::Int16) {
    const bool is_open = layout.length() < 0;
    const int64_t longest = is_open ? kMostSamples : layout.length();
    decode_sequences(request, [&](const std::string& path) {
      const Tensor wave = read_sound(path, sample_rate_, longest + 1);  // one more shows that it is cut
      const std::span<float> samples = wave.values<float>();
      if (is_open && std::ssize(samples) > longest) {
        fail(ErrorKind::Limit, "it is longer than the limit of {} samples. Cut it into clips", longest);
      }
      if (is_standardized_) standardize(samples.first(std::min<size_t>(samples.size(), longest)));
      if (inputs.values.type == DType::Int16) {
        for (float& sample : samples) sample = std::clamp(std::round(sample * 32768), -32768.0F, 32767.0F);
      }
      crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(samples.data()), samples.size() * sizeof(float));
      Shape shape = layout.shape;
      shape[layout.time_axis] = std::ssize(samples);
      return wave.reshaped(shape);
    });
  }

  Metadata metadata() const override {
    return {{kSampleRateKey, std::to_string(sample_rate_) + (is_standardized_ ? kStandardized : "")}};
  }
  std::optional<std::string> fingerprint() const override { return fmt::format("samples {:08x}", crc_); }

 private:
  int64_t sample_rate_;
  bool is_standardized_;
  uLong crc_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_sound_dataset(MediaFiles media, const Request& request) {
  const SequenceInputs inputs(request);
  const WaveLayout layout = wave_layout_of(inputs.values);
  const int64_t sample_rate = choose_sample_rate(media, request);
  return std::make_unique<SoundDataset>(std::move(media), inputs, layout, sample_rate, request);
}

}  // namespace regio::data
