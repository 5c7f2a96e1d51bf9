#include "core/parts.hpp"
#include "tools/libregio/c/dataset.hpp"
#include "tools/libregio/c/results.hpp"
#include "tools/libregio/c/train_options.hpp"

using namespace regio::capi;

namespace regio::capi {
namespace {

/// An inspection in C's form, with all that it points to.
class InspectionView : public regio_inspection {
 public:
  explicit InspectionView(Inspection found)
      : regio_inspection{found.forward_flops, found.step_flops, found.peak_bytes, found.micro_batch},
        found_(std::move(found)),
        inputs_(found_.inputs),
        run_blockers_(found_.run_blockers),
        train_blockers_(found_.train_blockers),
        notes_(found_.notes) {
    inputs = inputs_.list(&input_count);
    for (const WeightChoice& weight : found_.weights) {
      const regio_tensor description{weight.name.c_str(), static_cast<int32_t>(weight.type),
                                     static_cast<int32_t>(weight.shape.size()), weight.shape.data()};
      weights_.push_back({description, weight.reason.c_str(), weight.trains});
    }
    weights = given_out(&weights_, &weight_count);
    run_blockers = run_blockers_.list(&run_blocker_count);
    train_blockers = train_blockers_.list(&train_blocker_count);
    notes = notes_.list(&note_count);
    recipe = found_.recipe.c_str();
  }

 private:
  Inspection found_;
  Descriptions inputs_;
  std::vector<regio_weight_choice> weights_;
  Sentences run_blockers_;
  Sentences train_blockers_;
  Sentences notes_;
};

}  // namespace
}  // namespace regio::capi

regio_status regio_model_inspect(const regio_model* model, const regio_train_options* options,
                                 const regio_dataset* data, regio_inspection** inspection, regio_error* error) {
  return regio_model_inspect_with_validation(model, options, data, nullptr, inspection, error);
}

regio_status regio_model_inspect_with_validation(const regio_model* model, const regio_train_options* options,
                                                 const regio_dataset* data, const regio_dataset* validation,
                                                 regio_inspection** inspection, regio_error* error) {
  return create(inspection, error, [&] {
    regio::require_built<regio::kInspectPart>();
    const regio::Model& loaded = required(model, "model")->model;
    const regio::TrainOptions chosen = train_options_of(read_sized(options, default_train_options()));
    if (data == nullptr && validation != nullptr) refuse("there is validation data, but the dataset is NULL");
    const std::shared_ptr<regio::Dataset> examples = data != nullptr ? dataset_of(loaded, data) : nullptr;
    const std::shared_ptr<regio::Dataset> held_out = validation != nullptr ? dataset_of(loaded, validation) : nullptr;
    return new InspectionView(regio::inspect(loaded, chosen, {.data = examples.get(), .validation = held_out.get()}));
  });
}

void regio_inspection_free(regio_inspection* inspection) { delete static_cast<InspectionView*>(inspection); }
