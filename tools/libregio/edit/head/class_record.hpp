// What a tuned file remembers of its classes, so that a later fine-tune can keep them without their examples.
#pragma once

#include "regio/model.hpp"

namespace regio {

/// Of the features that the head reads, over the examples of one class, or of several small ones together.
struct ClassFeatures {
  std::vector<int64_t> classes;
  double examples = 0;  ///< Different ones, at the least.
  std::vector<float> mean;
  std::vector<float> spread;  ///< The standard deviation.
};
using ClassRecord = std::vector<ClassFeatures>;

/// The first entry for the class. Null if there is none.
const ClassFeatures* features_of(const ClassRecord& record, int64_t number);
/// Over the examples of all entries, of which there must be one.
ClassFeatures pooled(const ClassRecord& record);

/// Empty where the metadata holds none. Classes with another number of `features` are left out.
ClassRecord read_class_record(const Metadata& metadata, int64_t features);
/// Stores nothing that describes fewer than ten examples: such entries are pooled, or left out if they are still too
/// few. Of several entries for a class, the first that is large enough counts. An empty record overwrites an earlier
/// one, and otherwise leaves no trace.
void write_class_record(Metadata& metadata, ClassRecord record);

}  // namespace regio
