#include "sound_input.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "csv_numbers.hpp"
#include "fail.hpp"

namespace regio::data {
namespace {

/// Its value is "RATE[ standardized][ unsupported: KEYS]".
constexpr const char* kSampleRateKey = "regio.sound.sample_rate";
constexpr const char* kStandardized = " standardized";
constexpr std::string_view kUnsupportedSounds = " unsupported: ";
constexpr double kHighestSampleRate = 1'000'000;

/// To a mean of 0 and a variance of 1, as wav2vec 2.0 takes a clip.
void standardize(std::span<float> samples) {
  const auto count = static_cast<double>(samples.size());
  const double mean = std::accumulate(samples.begin(), samples.end(), 0.0) / count;
  double squares = 0;
  for (const float sample : samples) squares += (sample - mean) * (sample - mean);
  const double deviation = std::sqrt(squares / count + 1e-7);
  for (float& sample : samples) sample = static_cast<float>((sample - mean) / deviation);
}

}  // namespace

bool takes_sound(const TensorSpec& input) {
  const DType type = input.type.value_or(DType::Float32);
  return (is_float(type) || type == DType::Int16) && (!input.shape || input.shape->size() <= 3);
}

bool has_sample_rate(const Model& model, const Options& options) {
  return options.sample_rate || model.metadata().contains(kSampleRateKey);
}

std::optional<int64_t> stated_sample_rate(const Request& request) {
  const std::optional<int64_t>& given = request.options.sample_rate;
  const std::string recorded = request.recorded_value(kSampleRateKey);
  if (const size_t at = recorded.find(kUnsupportedSounds); at != std::string::npos && !given) {
    fail(ErrorKind::Unsupported,
         "the model's sounds are prepared with {}, which regio lacks. To do without, set data::Options::sample_rate",
         recorded.substr(at + kUnsupportedSounds.size()));
  }
  const std::string chosen = given ? std::to_string(*given) : recorded.substr(0, recorded.find(' '));
  if (chosen.empty()) return std::nullopt;
  const double rate = parse_number(chosen).value_or(0);
  if (rate >= 1 && rate <= kHighestSampleRate) return std::llround(rate);
  fail("a sample rate of \"{}\" is outside 1 to {} Hz. Give another with data::Options::sample_rate", chosen,
       kHighestSampleRate);
}

void SharedRate::add(const std::string& name, int64_t rate) {
  if (!rate_) {
    first_ = name;
    rate_ = rate;
  }
  if (rate == *rate_) return;
  fail("{} has {} Hz, but {} has {} Hz. Give the rate that the model takes with data::Options::sample_rate", first_,
       *rate_, name, rate);
}

void SharedRate::note(const Request& request) const {
  if (!rate_) return;
  request.note(fmt::format(
      "Sounds stay at their {} Hz; data::Options::sample_rate should match the model's pretraining.", *rate_));
}

WaveInput::WaveInput(const Request& request)
    : inputs(request),
      is_standardized_(request.recorded_value(kSampleRateKey).find(kStandardized) != std::string::npos &&
                       inputs.values.type != DType::Int16) {
  const TensorSpec& input = inputs.values;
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
  shape_.assign(batch.begin() + 1, batch.end());
  time_axis = long_axes[0] - 1;
}

Tensor WaveInput::prepared(const Tensor& wave) const {
  const std::span<float> samples = wave.values<float>();
  if (is_standardized_) standardize(length() < 0 ? samples : samples.first(std::min<size_t>(samples.size(), length())));
  if (inputs.values.type == DType::Int16) {
    for (float& sample : samples) sample = std::clamp(std::round(sample * 32768), -32768.0F, 32767.0F);
  }
  Shape shape = shape_;
  shape[time_axis] = wave.size();
  return wave.reshaped(shape);
}

Metadata WaveInput::record(int64_t sample_rate) const {
  return {{kSampleRateKey, std::to_string(sample_rate) + (is_standardized_ ? kStandardized : "")}};
}

}  // namespace regio::data
