// How a photo becomes a detector's input, and where it then lies.
#pragma once

#include "regio/dataset.hpp"
#include "tools/libregio/images/image_recipe.hpp"

namespace regio {

/// What the model does not record is as Ultralytics has it: a letterbox, with pixels from 0 to 1. It neither flips nor
/// crops, which must move the boxes too. `on_note` may be empty.
ImageRecipe detector_recipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, ImageOptions options,
                            const std::function<void(const std::string&)>& on_note);

/// Of a photo of this `upright` size, in the input that such a recipe makes of it.
Placement placement_of(const ImageRecipe& recipe, ImageSize upright);

}  // namespace regio
