#include "tools/libregio/images/detector_input.hpp"

#include "core/decimal.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

/// That of the network's coarsest level.
int64_t stride_of(const Metadata& recorded) {
  const double stated = recorded.contains("stride") ? decimal_number(recorded.at("stride")).value_or(0) : 0;
  return stated >= 1 && stated <= INT32_MAX ? static_cast<int64_t>(stated) : 32;
}

}  // namespace

ImageRecipe detector_recipe(const std::vector<TensorSpec>& inputs, const Metadata& recorded, ImageOptions options,
                            const std::function<void(const std::string&)>& on_note) {
  options.flip = options.crop = false;
  Metadata completed = recorded;
  completed.merge(ImageRecord{{640}, {Fitting::Way::Letterbox}, {0}, {1}}.entries());

  const Shape shape = inputs.size() == 1 ? inputs[0].shape.value_or(Shape()) : Shape();
  if (shape.size() != 4 || shape[2] < 0) {
    // The network's levels fit each other only at a multiple of the stride.
    const int64_t stride = stride_of(recorded);
    for (int64_t& side : options.size) {
      if (side < 1 || side > INT32_MAX || side % stride == 0) continue;
      side += stride - side % stride;
      if (on_note) on_note(text("The image size is raised to {}, a multiple of the stride of {}.", side, stride));
    }
  }
  ImageRecipe recipe(inputs, completed, options);
  if (!recipe.keeps_whole_image()) {
    fail("a detector needs the whole photo, which {} would cut",
         options.resize ? "ImageOptions::resize" : "without ImageOptions::stretch the model's recorded preparation");
  }
  if (on_note && (!recipe.follows_record() || !recorded.contains("regio.image.resize"))) on_note(recipe.note());
  return recipe;
}

Placement placement_of(const ImageRecipe& recipe, ImageSize upright) {
  const ImageSize kept = recipe.framing(upright).kept;
  return {.left = static_cast<double>(letterbox_margin(kept.width, recipe.size().width)),
          .top = static_cast<double>(letterbox_margin(kept.height, recipe.size().height)),
          .scale_x = static_cast<double>(kept.width) / static_cast<double>(upright.width),
          .scale_y = static_cast<double>(kept.height) / static_cast<double>(upright.height),
          .width = upright.width,
          .height = upright.height};
}

}  // namespace regio
