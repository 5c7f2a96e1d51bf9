#include "core/parts.hpp"
#include "tools/libregio/c/dataset.hpp"
#include "tools/libregio/c/image.hpp"
#include "tools/libregio/c/results.hpp"

using namespace regio::capi;

namespace {

using Predictions = std::vector<std::unique_ptr<PredictionView>>;
constexpr int64_t kPredictedAtOnce = 16;

}  // namespace

struct regio_predictor {
  regio::Model model;
  regio::Predictor predictor;
  regio::CancelCheck cancelled;
  Predictions last;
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

void regio_predictor_free(regio_predictor* predictor) {
  if constexpr (regio::kPredictPart.is_built) delete predictor;
}

regio_status regio_predictor_predict(regio_predictor* predictor, const regio_tensor* inputs, size_t input_count,
                                     int64_t top, size_t* count, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kPredictPart>();
    regio_predictor& self = *required(predictor, "predictor");
    self.last.clear();
    const regio::Tensors given = borrowed(inputs, input_count, self.model.inputs());
    for (regio::Prediction& found : self.predictor.predict(given, top, self.cancelled))
      self.last.push_back(std::make_unique<PredictionView>(std::move(found)));
    if (count != nullptr) *count = self.last.size();
  });
}

regio_status regio_predictor_predict_images(regio_predictor* predictor, const regio_image* const* images,
                                            size_t image_count, int64_t top, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kPredictPart>();
    regio_predictor& self = *required(predictor, "predictor");
    self.last.clear();
    Predictions all;
    self.predictor.predict_each(
        *dataset_of_images(self.model, listed(images, image_count, "images")),
        [&](int64_t /*row*/, regio::Prediction found) {
          all.push_back(std::make_unique<PredictionView>(std::move(found)));
        },
        top, kPredictedAtOnce, self.cancelled);
    self.last = std::move(all);
  });
}

regio_status regio_predictor_predict_dataset(regio_predictor* predictor, const regio_dataset* data, int64_t top,
                                             int64_t batch_size, regio_prediction_callback on_prediction, void* user,
                                             regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kPredictPart>();
    regio_predictor& self = *required(predictor, "predictor");
    required(on_prediction, "on_prediction");
    const auto pass_on = [&](int64_t row, regio::Prediction found) {
      const PredictionView view(std::move(found));
      if (on_prediction(user, row, &view) != 0) regio::fail(regio::ErrorKind::Cancelled, "cancelled");
    };
    self.predictor.predict_each(*dataset_of(self.model, data), pass_on, top,
                                batch_size != 0 ? batch_size : kPredictedAtOnce, self.cancelled);
  });
}

const regio_prediction* regio_predictor_result(const regio_predictor* predictor, size_t row) {
  return predictor != nullptr && row < predictor->last.size() ? predictor->last[row].get() : nullptr;
}
