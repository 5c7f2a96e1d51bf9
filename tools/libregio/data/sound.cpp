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

class SoundFile {
 public:
  explicit SoundFile(const std::string& path) : file_(sf_open(path.c_str(), SFM_READ, &info_), sf_close) {}

  bool is_open() const { return file_ != nullptr; }
  int64_t sample_rate() const { return info_.samplerate; }

  /// The next samples, mixed down. Empty at the end.
  std::vector<float> next_piece() {
    const int64_t channels = info_.channels;
    std::vector<float> frames(kSoundPieceValues);
    std::vector<float> mixed(sf_readf_float(file_.get(), frames.data(), kSoundPieceValues / channels));
    if (sf_error(file_.get()) != SF_ERR_NO_ERROR) fail("it is damaged ({})", sf_strerror(file_.get()));
    const float* frame = frames.data();
    for (float& sample : mixed) {
      sample = std::accumulate(frame, frame + channels, 0.0F) / static_cast<float>(channels);
      if (!std::isfinite(sample)) fail("it holds a sample that is not finite");
      frame += channels;
    }
    return mixed;
  }

 private:
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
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
  const SoundFile file(path);
  return file.is_open() ? std::optional(file.sample_rate()) : std::nullopt;
}

void stream_sound(const std::string& path, int64_t sample_rate, int64_t most_samples, const SampleSink& sink) {
  if (File::open(path)->size_bytes() == 0) fail("it is empty");
  SoundFile file(path);
  if (!file.is_open()) {
    fail(ErrorKind::Unsupported,
         "it is damaged, or not WAV, FLAC, Ogg or MP3. Convert it, say with `ffmpeg -i IN OUT.wav`");
  }
  const double ratio = static_cast<double>(sample_rate) / static_cast<double>(file.sample_rate());
  if (src_is_valid_ratio(ratio) == 0)
    fail("its {} Hz are too far from {} Hz to resample", file.sample_rate(), sample_rate);

  constexpr double kFilterReach = 64;  // in samples at the lower rate, with room to spare
  const auto needed = static_cast<int64_t>((static_cast<double>(most_samples) + kFilterReach) / ratio + kFilterReach);
  int64_t count = 0;  // of the file's samples so far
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
    const std::vector<float> piece = count < needed ? file.next_piece() : std::vector<float>();
    taken = std::min<int64_t>(std::ssize(piece), needed - count);
    count += taken;
    resampler.add(std::span(piece).first(taken));
  }
  if (count == 0) fail("it holds no samples");
  pass_on(std::vector<float>(owed()));  // the resampler may end a sample early
}

Tensor read_sound(const std::string& path, int64_t sample_rate, int64_t most_samples) {
  std::vector<Tensor> pieces;  // tensors, since a memory budget counts those as they come
  int64_t count = 0;
  stream_sound(path, sample_rate, most_samples, [&](std::span<const float> piece) {
    pieces.push_back(Tensor::of<float>({std::ssize(piece)}, {piece.begin(), piece.end()}));
    count += std::ssize(piece);
  });
  Tensor all(DType::Float32, {count});
  float* end = all.values<float>().data();
  for (const Tensor& piece : pieces) end = std::ranges::copy(piece.values<float>(), end).out;
  return all;
}

}  // namespace regio::data
