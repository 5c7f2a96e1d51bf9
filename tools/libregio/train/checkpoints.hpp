// A trainer's state in a checkpoint directory.
#pragma once

#include "schema/checkpoint.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// The weights that train in the directory's checkpoint, if release 0.1 began that run.
std::optional<Names> weights_of_first_release(const std::string& directory);

/// Holds the directory's lock. Opening it reads and checks what is there, so nothing foreign is ever overwritten.
class Checkpoints {
 public:
  /// Throws unless the directory is empty or holds a checkpoint of this model and recipe. Where `data` and the
  /// checkpoint both have a fingerprint of the data, these must agree too.
  Checkpoints(const std::string& directory, const TrainStep& step, const std::string& data);

  /// The step of the checkpoint that was found.
  std::optional<int64_t> found_step() const;
  /// That part of the state that was found. It is needed first, to prepare the step.
  MemoryChoice memory_choice() const;
  /// Restores the rest.
  void restore(TrainState& state) const;
  void save(const TrainState& state);

 private:
  int64_t counter(const char* name) const;

  std::string path_;
  CheckpointDirectory directory_;
  Metadata identity_;
  std::optional<TensorFile> found_;
  const char* version_;
};

}  // namespace regio
