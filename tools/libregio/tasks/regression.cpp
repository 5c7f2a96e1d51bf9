// The output is numbers in their own right: measurements, a reconstruction or an embedding.
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

/// A lone number is a list of one.
Prediction predict_values(const Scores& scores) {
  return {.values = scores.values.size() == 1 ? scores.values.reshaped({1}) : scores.values};
}

}  // namespace

const Task kRegression{label_term, nullptr, predict_values};

}  // namespace regio
