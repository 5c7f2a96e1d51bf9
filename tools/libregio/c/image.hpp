// What other C functions share with those of images.
#pragma once

#include "regio/image_options.hpp"
#include "tools/libregio/c/boundary.hpp"

namespace regio::capi {

/// The caller's memory, not copied.
Pixels pixels_of(const regio_pixels* given);

/// Examples without labels for `model`. They refer to the images.
std::unique_ptr<Dataset> dataset_of_images(const Model& model, std::span<const regio_image* const> images);

}  // namespace regio::capi
