// Showing how well a model does.
#pragma once

#include "arguments.hpp"
#include "json.hpp"
#include "regio/trainer.hpp"

namespace regio::cli {

/// Such as "loss 0.4210, accuracy 86.2%".
std::string summary_of(const Evaluation& evaluation);
Json to_json(const Evaluation& evaluation);
/// The model with its adapters in its quantised weights. Says how both do on `examples`, and gives the second figure.
std::pair<Model, std::optional<Evaluation>> requantise(const Model& model, Dataset* examples,
                                                       const Arguments& arguments);
/// Recall and precision of each class; of many, only the weakest.
void print_classes(const Evaluation& evaluation);

}  // namespace regio::cli
