// How a model takes sounds.
#pragma once

#include "sequence_dataset.hpp"

namespace regio::data {

/// Whether an input may be for samples or for a spectrogram.
bool takes_sound(const TensorSpec& input);

/// Whether the options or the model's record give a rate, as they do only for a model of sounds.
bool has_sample_rate(const Model& model, const Options& options);
/// That of the options, or else the recorded one. Throws if the record names a step that regio lacks.
std::optional<int64_t> stated_sample_rate(const Request& request);

/// Where no rate is stated, sounds keep their own if they all have the same.
class SharedRate {
 public:
  /// Throws if it is not that of the first.
  void add(const std::string& name, int64_t rate);
  std::optional<int64_t> rate() const { return rate_; }
  void note(const Request& request) const;

 private:
  std::string first_;
  std::optional<int64_t> rate_;
};

/// The inputs of a model that takes samples.
class WaveInput {
 public:
  explicit WaveInput(const Request& request);

  /// -1 where the model leaves it open.
  int64_t length() const { return shape_[time_axis]; }
  /// Float32 samples as one example. They are changed in place.
  Tensor prepared(const Tensor& wave) const;
  Metadata record(int64_t sample_rate) const;

  SequenceInputs inputs;
  size_t time_axis = 0;  ///< Of an example.

 private:
  Shape shape_;
  bool is_standardized_;
};

}  // namespace regio::data
