// What a run is besides its inputs: its mode, its random numbers, and the state that it updates.
#pragma once

#include <map>
#include <string>

#include "geometry/builder/value.hpp"

namespace regio {

/// How Dropout and BatchNormalization act. Except as exported, a softmax of a wholly masked row gives zeros.
enum class Mode : uint8_t {
  AsExported,  ///< As their attributes and operands say.
  Eval,        ///< Dropout is off, and BatchNormalization uses its stored statistics.
  Train,       ///< Dropout is on, and BatchNormalization uses the batch and updates its statistics.
};

/// Chooses a run's random numbers: each is a hash of this, its node and its position.
struct RandomKey {
  uint64_t seed = 0;
  uint64_t run = 0;  ///< Or the step of training.
  /// Where a micro-batch starts in its batch, so that its examples draw what they would in the whole.
  uint64_t first_example = 0;

  /// As uint64 [3].
  Tensor to_tensor() const { return Tensor::of<uint64_t>({3}, {seed, run, first_example}); }
};

struct RunContext {
  Mode mode = Mode::AsExported;
  /// Holds a RandomKey. Without it, every run draws the same numbers.
  Value random_key;
  /// The size of the micro-batch.
  int64_t examples = 1;
  /// Whether attention may look at its mask, to leave out the keys that it hides.
  bool skips_hidden_keys = true;
  /// Whether a product rounds its activations where the file lets it.
  bool rounds_activations = true;

  // Filled by lowering.
  /// How often each node has drawn, by its first output. Every turn of a loop draws anew.
  std::map<std::string, uint64_t> draws;
  /// The next contents of running statistics. Where there are any, an example's results depend on its batch.
  std::map<ValueId, Value> updates;
};

}  // namespace regio
