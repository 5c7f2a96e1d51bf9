// A trainer's state in a checkpoint directory.
#pragma once

#include "geometry/train/training.hpp"
#include "schema/checkpoint.hpp"

namespace regio {

/// Holds the directory's lock. Opening it reads and checks what is there, so nothing foreign is ever overwritten.
class Checkpoints {
 public:
  /// Throws unless the directory is empty or holds a checkpoint of this model and recipe. Where `data` and the
  /// checkpoint both have a fingerprint of the data, these must agree too.
  Checkpoints(const std::string& directory, const Training& training, const std::string& data);

  /// The step of the checkpoint that was found.
  std::optional<int64_t> found_step() const;
  /// Hands the found checkpoint's split to the trainer, if it was chosen for the same budget.
  void suggest_split(Training& training) const;
  /// Brings the trainer to the state that was found.
  void restore(Training& training) const;
  void save(const Training& training);

 private:
  int64_t counter(const char* name) const;

  std::string path_;
  CheckpointDirectory directory_;
  Metadata identity_;
  std::optional<TensorFile> found_;
};

}  // namespace regio
