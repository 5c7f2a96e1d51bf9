// What the head's features tell of each class: its record, or a row for it.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// The mean and spread of the head's features for each class of the examples, or of a sample of many. Empty if the head
/// reads several vectors of each example.
ClassRecord measure_classes(TrainStep& step, const Examples& examples, const ReadExamples& read);

/// Sets the row of each added class from its examples alone: along their mean, and no longer than most of them need to
/// outscore the old classes.
void imprint_classes(TrainStep& step, const Examples& examples, const ReadExamples& read);

}  // namespace regio
