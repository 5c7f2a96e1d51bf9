// npy, npz and safetensors files.
#pragma once

#include "regio/data.hpp"
#include "stored_array.hpp"

namespace regio::data {

using StoredArrays = std::map<std::string, StoredArray>;

bool holds_arrays(const File& file);
StoredArrays open_arrays(const std::shared_ptr<const File>& file, const Options& options);

}  // namespace regio::data
