// Photos that the caller has decoded.
#pragma once

#include "tools/libregio/images/image_recipe.hpp"

namespace regio {

/// Their rows, as a decoder gives those of a PNG file. Throws unless every row lies inside the buffer.
StoredImage stored_image(const Pixels& pixels);

/// What `recipe` keeps of the photo.
Image small_copy(const ImageRecipe& recipe, const StoredImage& photo);

}  // namespace regio
