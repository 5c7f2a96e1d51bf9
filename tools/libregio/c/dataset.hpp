#pragma once

#include "tools/libregio/c/boundary.hpp"

namespace regio::capi {

/// The caller's dataset, checked. It refers to `model` and to the caller's memory.
std::unique_ptr<Dataset> dataset_of(const Model& model, const regio_dataset* data);

}  // namespace regio::capi
