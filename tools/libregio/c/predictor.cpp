#include "core/parts.hpp"
#include "tools/libregio/c/boundary.hpp"

using namespace regio::capi;

struct regio_predictor {
  regio::Model model;
  regio::Predictor predictor;
  regio::CancelCheck cancelled;
  // The last call's predictions, and the C forms that point into them.
  std::vector<regio::Prediction> found;
  std::vector<std::vector<regio_class_probability>> classes;
  std::vector<regio_prediction> predictions;
};

regio_status regio_predictor_create(const regio_model* model, const regio_run_options* options,
                                    regio_predictor** predictor, regio_error* error) {
  return create(predictor, error, [&] {
    regio::require_built<regio::kPredictPart>();
    const regio::Model& loaded = required(model, "model")->model;
    const auto [chosen, cancelled] = run_options_of(options);
    return new regio_predictor{loaded, regio::Predictor(loaded, chosen), cancelled};
  });
}

void regio_predictor_free(regio_predictor* predictor) { delete predictor; }

regio_status regio_predictor_predict(regio_predictor* predictor, const regio_tensor* inputs, size_t input_count,
                                     int64_t top, size_t* count, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kPredictPart>();
    regio_predictor& self = *required(predictor, "predictor");
    self.predictions.clear();
    self.found = self.predictor.predict(borrowed(inputs, input_count, self.model.inputs()), top, self.cancelled);
    self.classes.assign(self.found.size(), {});
    for (size_t row = 0; row < self.found.size(); ++row) {
      const auto& ranked = self.found[row].classes;
      const auto& values = self.found[row].values;
      std::vector<regio_class_probability>& classes = self.classes[row];
      for (const regio::ClassProbability& one : ranked)
        classes.push_back({one.index, one.name.c_str(), one.probability});
      const regio_tensor tensor{"values", static_cast<int32_t>(values.dtype()), static_cast<int32_t>(values.rank()),
                                values.shape().data(), values.data()};
      self.predictions.push_back({classes.data(), classes.size(), tensor});
    }
    if (count != nullptr) *count = self.predictions.size();
  });
}

const regio_prediction* regio_predictor_result(const regio_predictor* predictor, size_t row) {
  return predictor != nullptr && row < predictor->predictions.size() ? &predictor->predictions[row] : nullptr;
}
