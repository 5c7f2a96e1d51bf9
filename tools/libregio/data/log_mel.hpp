// Whisper's log-mel spectrogram (Radford et al., arXiv 2212.04356), which the engine computes.
#pragma once

#include "regio/runner.hpp"

namespace regio::data {

struct LogMelSettings {
  int64_t sample_rate = 0;
  int64_t mels = 0;
  int64_t fft_samples = 0;
  int64_t hop_samples = 0;
  int64_t window_samples = 0;  ///< Of all that the model hears at once.

  int64_t frames() const { return window_samples / hop_samples; }
};

constexpr const char* kLogMelKey = "regio.sound.log_mel";
/// From the value of that key. Throws for a front end that regio lacks, and for sizes beyond reason.
LogMelSettings log_mel_settings(const std::string& record, int64_t sample_rate);

class LogMel {
 public:
  explicit LogMel(const LogMelSettings& settings);

  /// Writes float32 [mels, frames] for up to a window of samples, which silence then fills.
  void compute(std::span<const float> samples, const Tensor& features);

 private:
  LogMelSettings settings_;
  Runner block_levels_;
  Runner scaling_;
};

}  // namespace regio::data
