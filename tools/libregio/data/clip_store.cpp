#include "clip_store.hpp"

#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "sound.hpp"

namespace regio::data {
namespace {

constexpr int64_t kSampleBytes = sizeof(float);
constexpr int64_t kFramesInASecond = 100;
/// How far a pause is looked at on each side, in frames. The closure of a stop consonant is much shorter.
constexpr int64_t kPauseReach = 20;
/// Of the power of the loudest speech before it: -25 dB.
constexpr double kClearPause = 3e-3;
/// -70 dB of full scale, which is ten times the noise of 16 bits.
constexpr double kSilentPower = 1e-7;

/// The power around each frame, weighted by nearness.
std::vector<double> smoothed(const std::vector<double>& powers) {
  std::vector<double> around(powers.size());
  for (int64_t at = 0; at < std::ssize(powers); ++at) {
    for (int64_t offset = 1 - kPauseReach; offset < kPauseReach; ++offset) {
      const double weight = static_cast<double>(kPauseReach - std::abs(offset)) / (kPauseReach * kPauseReach);
      around[at] += weight * powers[std::clamp<int64_t>(at + offset, 0, std::ssize(powers) - 1)];
    }
  }
  return around;
}

/// The middle of the longest run of frames that are about as quiet as the quietest; of equals, the last.
int64_t middle_of_pause(std::span<const double> powers) {
  const double quiet = 2 * std::ranges::min(powers) + kSilentPower / 100;
  int64_t middle = 0;
  for (int64_t at = 0, run = 0, longest = 1; at < std::ssize(powers); ++at) {
    run = powers[at] <= quiet ? run + 1 : 0;
    if (run < longest) continue;
    longest = run;
    middle = at - run / 2;
  }
  return middle;
}

}  // namespace

Clip ClipStore::add(const Media& sound) {
  constexpr int64_t kNoLimit = int64_t{1} << 40;
  const int64_t begin = file_->size_bytes() / kSampleBytes;
  stream_sound(sound, sample_rate_, kNoLimit, [&](std::span<const float> piece) {
    file_->append(piece.data(), std::ssize(piece) * kSampleBytes);
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(piece.data()), piece.size_bytes());
  });
  return {begin, file_->size_bytes() / kSampleBytes};
}

Tensor ClipStore::read(Clip clip) const {
  Tensor samples(DType::Float32, {clip.size()});
  file_->read(clip.begin * kSampleBytes, samples.data(), samples.size_bytes());
  return samples;
}

int64_t ClipStore::frame_samples() const { return std::max<int64_t>(sample_rate_ / kFramesInASecond, 2); }

std::vector<double> ClipStore::frame_powers(Clip clip) const {
  const Tensor samples = read(clip);
  const auto count = static_cast<double>(frame_samples());
  std::vector<double> powers;
  for (int64_t begin = 0; begin + frame_samples() <= clip.size(); begin += frame_samples()) {
    double sum = 0;
    double squares = 0;
    for (const double sample : samples.values<float>().subspan(begin, frame_samples())) {
      sum += sample;
      squares += sample * sample;
    }
    powers.push_back(std::max(0.0, squares - sum * sum / count) / count);
  }
  return powers;
}

Clip ClipStore::first_piece(Clip clip, int64_t most) const {
  if (clip.size() <= most) return clip;
  // What is left must be long enough to hold a word.
  const int64_t latest = std::min(most, clip.size() - std::min(sample_rate_ / 2, most / 4));
  const int64_t first = most / 2 / frame_samples();
  const int64_t count = latest / frame_samples() - first;
  if (first < 1 || count < 1) return {clip.begin, clip.begin + latest};
  const int64_t seen = std::min(clip.size(), latest + kPauseReach * frame_samples());
  const std::vector<double> powers = smoothed(frame_powers({clip.begin, clip.begin + seen}));
  return {clip.begin,
          clip.begin + (first + middle_of_pause(std::span(powers).subspan(first, count))) * frame_samples()};
}

Clip ClipStore::first_piece(Clip clip, int64_t usual, int64_t most) const {
  for (int64_t tried = std::max(usual, sample_rate_); tried < std::min(most, clip.size()); tried *= 2) {
    const Clip piece = first_piece(clip, tried);
    const std::vector<double> powers =
        smoothed(frame_powers({clip.begin, std::min(clip.end, piece.end + kPauseReach * frame_samples())}));
    const auto cut = static_cast<size_t>(piece.size() / frame_samples());
    if (cut < powers.size() && powers[cut] <= kClearPause * std::ranges::max(powers)) return piece;
  }
  return first_piece(clip, most);
}

bool ClipStore::is_silent(Clip clip) const {
  return std::ranges::all_of(frame_powers(clip), [](double power) { return power < kSilentPower; });
}

}  // namespace regio::data
