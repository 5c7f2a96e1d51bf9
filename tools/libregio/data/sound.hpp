// Decoding and resampling sounds, over libsndfile and libsamplerate.
#pragma once

#include <functional>
#include <optional>

#include "media_source.hpp"

namespace regio::data {

/// Nothing if the file cannot be read.
std::optional<int64_t> sample_rate_of(const std::string& path);

/// Float32 samples: the mean of the channels at `sample_rate`, with full scale at 1. Decoding stops after
/// `most_samples`.
Tensor read_sound(const Media& sound, int64_t sample_rate, int64_t most_samples);

using SampleSink = std::function<void(std::span<const float> piece)>;
/// The same samples, a few thousand at a time.
void stream_sound(const Media& sound, int64_t sample_rate, int64_t most_samples, const SampleSink& sink);

}  // namespace regio::data
