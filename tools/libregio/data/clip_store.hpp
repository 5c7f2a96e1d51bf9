// Decoded sounds in a scratch file, and where to cut long ones.
#pragma once

#include "media_source.hpp"

namespace regio::data {

/// A run of a store's samples.
struct Clip {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

class ClipStore {
 public:
  ClipStore(int64_t sample_rate, const std::string& scratch_directory)
      : sample_rate_(sample_rate), file_(File::scratch(scratch_directory)) {}

  int64_t sample_rate() const { return sample_rate_; }
  double seconds_of(int64_t samples) const { return static_cast<double>(samples) / static_cast<double>(sample_rate_); }
  /// Of all that was added.
  uint32_t checksum() const { return checksum_; }

  /// Decodes a sound, as `read_sound` does.
  Clip add(const Media& sound);
  /// Float32.
  Tensor read(Clip clip) const;

  /// The clip if it has at most `most` samples, or else its start up to the clearest pause in the second half of those.
  Clip first_piece(Clip clip, int64_t most) const;
  /// Likewise with `usual` samples, or with as few doublings of that as end the piece in a clear pause.
  Clip first_piece(Clip clip, int64_t usual, int64_t most) const;
  /// Whether nothing in it is as loud as the faintest speech.
  bool is_silent(Clip clip) const;

 private:
  int64_t frame_samples() const;
  /// The variance of each whole frame.
  std::vector<double> frame_powers(Clip clip) const;

  int64_t sample_rate_;
  std::shared_ptr<File> file_;
  uint32_t checksum_ = 0;
};

}  // namespace regio::data
