#include "sound.hpp"

#include <samplerate.h>
#include <sndfile.h>

#include <cmath>
#include <numeric>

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

std::vector<float> resampled(const std::vector<float>& samples, double ratio) {
  std::vector<float> result(static_cast<size_t>(std::ceil(static_cast<double>(samples.size()) * ratio)));
  SRC_DATA job{};
  job.data_in = samples.data();
  job.input_frames = std::ssize(samples);
  job.data_out = result.data();
  job.output_frames = std::ssize(result);
  job.src_ratio = ratio;
  const int error = src_simple(&job, SRC_SINC_MEDIUM_QUALITY, 1);
  if (error != 0) fail("it cannot be resampled ({})", src_strerror(error));
  return result;
}

}  // namespace

std::optional<int64_t> sample_rate_of(const std::string& path) {
  const SoundFile file(path);
  return file.is_open() ? std::optional(file.sample_rate()) : std::nullopt;
}

std::vector<float> read_sound(const std::string& path, int64_t sample_rate, int64_t most_samples) {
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
  const double needed = (static_cast<double>(most_samples) + kFilterReach) / ratio + kFilterReach;
  std::vector<float> samples;
  while (static_cast<double>(samples.size()) < needed) {
    const std::vector<float> piece = file.next_piece();
    if (piece.empty()) break;
    samples.insert(samples.end(), piece.begin(), piece.end());
  }
  if (samples.empty()) fail("it holds no samples");
  if (static_cast<double>(samples.size()) > needed) samples.resize(static_cast<size_t>(needed));
  if (sample_rate != file.sample_rate()) samples = resampled(samples, ratio);
  if (std::ssize(samples) > most_samples) samples.resize(most_samples);
  return samples;
}

}  // namespace regio::data
