#include "sound.hpp"

#include <samplerate.h>
#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "fail.hpp"

namespace regio::data {
namespace {

constexpr int64_t kSoundPieceValues = 16 << 10;

using SoundHandle = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

SoundHandle open_sound_file(const std::string& path, SF_INFO& info) {
  return {sf_open(path.c_str(), SFM_READ, &info), sf_close};
}

void require_usable(const Samples& samples) {
  constexpr int64_t kMostChannels = 1024;  // as in a file
  constexpr float kLoudest = 64;           // far past any clipping, and far below the peaks of 16-bit integers
  if (samples.rate < 1) fail("its sample rate is {} Hz", samples.rate);
  if (samples.channels < 1 || samples.channels > kMostChannels) fail("it has {} channels", samples.channels);
  if (std::ssize(samples.values) % samples.channels != 0)
    fail("its {} samples do not fill {} channels alike", samples.values.size(), samples.channels);
  for (const float sample : samples.values) {
    if (!std::isfinite(sample)) fail("it holds a sample that is not finite");
    if (std::abs(sample) > kLoudest) fail("it holds a sample of {}, but full scale is 1. Scale it to -1 to 1", sample);
  }
}

/// The frames of a file, or of the caller's samples.
class SoundReader {
 public:
  explicit SoundReader(const Media& sound) {
    if (const auto* samples = std::get_if<Samples>(&sound)) {
      require_usable(*samples);
      rest_ = *samples;
      return;
    }
    const auto& path = std::get<std::string>(sound);
    if (File::open(path)->size_bytes() == 0) fail("it is empty");
    SF_INFO info{};
    file_ = open_sound_file(path, info);
    if (!file_) {
      fail(ErrorKind::Unsupported,
           "it is damaged, or not WAV, FLAC, Ogg or MP3. Convert it, say with `ffmpeg -i IN OUT.wav`");
    }
    rest_ = {.rate = info.samplerate, .channels = info.channels};
  }

  int64_t sample_rate() const { return rest_.rate; }

  /// The next samples, mixed down. Empty at the end.
  std::vector<float> next_piece() {
    const int64_t channels = rest_.channels;
    const std::span<const float> frames = next_frames(kSoundPieceValues / channels);
    std::vector<float> mixed(std::ssize(frames) / channels);
    const float* frame = frames.data();
    for (float& sample : mixed) {
      sample = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
      if (!std::isfinite(sample)) fail("it holds a sample that is not finite");
      frame += channels;
    }
    return mixed;
  }

 private:
  std::span<const float> next_frames(int64_t most) {
    if (file_) {
      decoded_.resize(kSoundPieceValues);
      rest_.values = std::span(decoded_).first(sf_readf_float(file_.get(), decoded_.data(), most) * rest_.channels);
      if (sf_error(file_.get()) != SF_ERR_NO_ERROR) fail("it is damaged ({})", sf_strerror(file_.get()));
    }
    const auto frames = rest_.values.first(std::min<int64_t>(std::ssize(rest_.values), most * rest_.channels));
    rest_.values = rest_.values.subspan(frames.size());
    return frames;
  }

  SoundHandle file_{nullptr, sf_close};
  std::vector<float> decoded_;
  Samples rest_;  ///< What has not been given yet, of the caller's or of `decoded_`.
};

/// Takes a sound piece by piece, and passes on what it becomes at another rate.
class Resampler {
 public:
  Resampler(double ratio, SampleSink sink) : ratio_(ratio), sink_(std::move(sink)) {
    int error = 0;
    if (ratio != 1) state_.reset(src_new(SRC_SINC_MEDIUM_QUALITY, 1, &error));
    require_success(error);
  }

  /// An empty piece ends the sound.
  void add(std::span<const float> piece) {
    if (!state_) return sink_(piece);
    std::vector<float> made(kSoundPieceValues);
    const float none = 0;
    SRC_DATA job{};
    job.data_in = piece.empty() ? &none : piece.data();
    job.input_frames = std::ssize(piece);
    job.data_out = made.data();
    job.output_frames = std::ssize(made);
    job.end_of_input = piece.empty() ? 1 : 0;
    job.src_ratio = ratio_;
    do {
      require_success(src_process(state_.get(), &job));
      sink_(std::span(made).first(job.output_frames_gen));
      job.data_in += job.input_frames_used;
      job.input_frames -= job.input_frames_used;
    } while (job.input_frames > 0 || job.output_frames_gen > 0);
  }

 private:
  static void require_success(int error) {
    if (error != 0) fail("it cannot be resampled ({})", src_strerror(error));
  }

  double ratio_;
  SampleSink sink_;
  std::unique_ptr<SRC_STATE, SRC_STATE* (*)(SRC_STATE*)> state_{nullptr, src_delete};
};

}  // namespace

std::optional<int64_t> sample_rate_of(const std::string& path) {
  SF_INFO info{};
  return open_sound_file(path, info) ? std::optional<int64_t>(info.samplerate) : std::nullopt;
}

void stream_sound(const Media& sound, int64_t sample_rate, int64_t most_samples, const SampleSink& sink) {
  SoundReader reader(sound);
  const double ratio = static_cast<double>(sample_rate) / static_cast<double>(reader.sample_rate());
  if (src_is_valid_ratio(ratio) == 0)
    fail("its {} Hz are too far from {} Hz to resample", reader.sample_rate(), sample_rate);

  constexpr double kFilterReach = 64;  // in samples at the lower rate, with room to spare
  const auto needed = static_cast<int64_t>((static_cast<double>(most_samples) + kFilterReach) / ratio + kFilterReach);
  int64_t count = 0;  // of the sound's samples so far
  int64_t passed = 0;
  const auto owed = [&] {
    return std::min(static_cast<int64_t>(std::ceil(static_cast<double>(count) * ratio)), most_samples) - passed;
  };
  const auto pass_on = [&](std::span<const float> made) {
    const int64_t taken = std::min<int64_t>(std::ssize(made), owed());
    passed += taken;
    if (taken > 0) sink(made.first(taken));
  };
  Resampler resampler(ratio, pass_on);
  for (int64_t taken = 1; taken > 0;) {
    const std::vector<float> piece = count < needed ? reader.next_piece() : std::vector<float>();
    taken = std::min<int64_t>(std::ssize(piece), needed - count);
    count += taken;
    resampler.add(std::span(piece).first(taken));
  }
  if (count == 0) fail("it holds no samples");
  pass_on(std::vector<float>(owed()));  // the resampler may end a sample early
}

Tensor read_sound(const Media& sound, int64_t sample_rate, int64_t most_samples) {
  std::vector<Tensor> pieces;  // tensors, since a memory budget counts those as they come
  int64_t count = 0;
  stream_sound(sound, sample_rate, most_samples, [&](std::span<const float> piece) {
    pieces.push_back(Tensor::of<float>({std::ssize(piece)}, {piece.begin(), piece.end()}));
    count += std::ssize(piece);
  });
  Tensor all(DType::Float32, {count});
  float* end = all.values<float>().data();
  for (const Tensor& piece : pieces) end = std::ranges::copy(piece.values<float>(), end).out;
  return all;
}

}  // namespace regio::data
