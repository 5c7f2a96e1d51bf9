#include "core/parts.hpp"
#include "regio/options.hpp"
#include "tools/libregio/c/dataset.hpp"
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
        inputs_(found_.inputs) {
    inputs = inputs_.list(&input_count);
    for (const WeightChoice& weight : found_.weights) {
      const regio_tensor description{weight.name.c_str(), static_cast<int32_t>(weight.type),
                                     static_cast<int32_t>(weight.shape.size()), weight.shape.data()};
      weights_.push_back({description, weight.reason.c_str(), weight.trains});
    }
    weights = given_out(&weights_, &weight_count);
    run_blockers = sentences(found_.run_blockers, run_blockers_, run_blocker_count);
    train_blockers = sentences(found_.train_blockers, train_blockers_, train_blocker_count);
    notes = sentences(found_.notes, notes_, note_count);
    recipe = found_.recipe.c_str();
  }

 private:
  using Pointers = std::vector<const char*>;

  static const char* const* sentences(std::vector<std::string>& texts, Pointers& pointers, size_t& count) {
    for (std::string& sentence : texts) {
      sentence = with_options_as(OptionStyle::Name, sentence);
      pointers.push_back(sentence.c_str());
    }
    return given_out(&pointers, &count);
  }

  Inspection found_;
  Descriptions inputs_;
  std::vector<regio_weight_choice> weights_;
  Pointers run_blockers_;
  Pointers train_blockers_;
  Pointers notes_;
};

}  // namespace
}  // namespace regio::capi

regio_status regio_model_inspect(const regio_model* model, const regio_train_options* options,
                                 const regio_dataset* data, regio_inspection** inspection, regio_error* error) {
  return create(inspection, error, [&] {
    regio::require_built<regio::kInspectPart>();
    const regio::Model& loaded = required(model, "model")->model;
    const regio::TrainOptions chosen = train_options_of(read_sized(options, default_train_options()));
    const std::unique_ptr<regio::Dataset> examples = data != nullptr ? dataset_of(loaded, data) : nullptr;
    return new InspectionView(regio::inspect(loaded, chosen, {examples.get()}));
  });
}

void regio_inspection_free(regio_inspection* inspection) { delete static_cast<InspectionView*>(inspection); }
