// What a tuned file remembers of its classes, so that a later fine-tune can keep them without their examples.
#pragma once

#include "regio/model.hpp"

namespace regio {

/// Of the features that the head reads, over the examples of one class.
struct ClassFeatures {
  std::vector<float> mean;
  std::vector<float> spread;  ///< The standard deviation.
};
/// By the number of the class.
using ClassRecord = std::map<int64_t, ClassFeatures>;

/// Empty where the metadata holds none. Classes with another number of `features` are left out.
ClassRecord read_class_record(const Metadata& metadata, int64_t features);
/// An empty record overwrites an earlier one, and otherwise leaves no trace.
void write_class_record(Metadata& metadata, const ClassRecord& record);

}  // namespace regio
