// The folder of `predict --draw`.
#pragma once

#include <set>

#include "arguments.hpp"

namespace regio::cli {

class Drawings {
 public:
  /// Makes the folder. Throws unless the model finds boxes. Without --draw, it and `add` do nothing.
  Drawings(const Arguments& arguments, const Model& model);

  /// Writes the photo of this row with its boxes.
  void add(const Dataset& examples, int64_t row, const Prediction& prediction);

 private:
  /// The photo's own name, unless that is an input's or an earlier drawing's.
  std::string free_path(const std::string& photo);

  const Arguments& arguments_;
  std::set<std::string> taken_;
};

}  // namespace regio::cli
