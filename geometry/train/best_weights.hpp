#pragma once

#include "geometry/train/optimizer.hpp"
#include "regio/files.hpp"

namespace regio {

/// A second set of the trained weights, kept on disk so that it costs no memory.
class BestWeights {
 public:
  explicit BestWeights(std::string scratch_directory) : directory_(std::move(scratch_directory)) {}

  /// Makes the file now, so that a failure comes before training.
  void reserve();
  bool empty() const { return offsets_.empty(); }
  void clear() { offsets_.clear(); }
  /// Keeps what `fetch` gives for each parameter. After a failure, it is empty.
  void keep(const std::vector<Parameter>& parameters, const std::function<Tensor(const Parameter&)>& fetch);
  Tensor read(const Parameter& parameter) const;

 private:
  std::string directory_;
  std::shared_ptr<File> file_;
  std::map<std::string, int64_t> offsets_;
};

}  // namespace regio
