// Datasets, between their C and C++ forms.
#pragma once

#include "tools/libregio/c/boundary.hpp"

/// What regio::text has opened.
struct regio_opened {
  std::shared_ptr<regio::Dataset> examples;
};

namespace regio::capi {

/// The one that was opened; or the caller's own, checked, which refers to the caller's memory.
std::shared_ptr<Dataset> dataset_of(const Model& model, const regio_dataset* data);
std::vector<std::string> class_names_of(const regio_dataset& given);
Metadata metadata_of(const regio_dataset& data);

}  // namespace regio::capi
