// Each score says yes or no on its own. A lone one tells two classes apart.
#include <cmath>

#include "core/parts.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

Prediction predict_labels(const Scores& scores) {
  require_built<kPredictPart>();
  std::vector<double> values = class_scores(scores);
  if (scores.holds == OutputMeaning::Kind::Scores) {
    for (double& value : values) value = 1 / (1 + std::exp(-value));
  }
  if (values.size() == 1) values.insert(values.begin(), 1 - values[0]);
  return named_classes(values, scores.names);
}

}  // namespace

const Task kMultiLabel{label_term, class_metric, predict_labels};

}  // namespace regio
