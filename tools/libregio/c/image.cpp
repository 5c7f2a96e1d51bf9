#include "core/parts.hpp"
#include "tools/libregio/c/boundary.hpp"
#include "tools/libregio/images/pixels.hpp"

using namespace regio::capi;

struct regio_image_recipe {
  std::shared_ptr<const regio::ImageRecipe> recipe;
  Descriptions input{{{recipe->input(), recipe->type(), recipe->batch_shape(1)}}};
  regio::Metadata record = recipe->record();
  std::vector<regio_entry> entries = entries_of(record);
};

struct regio_image {
  std::shared_ptr<const regio::ImageRecipe> recipe;
  regio::Image small;
};

namespace regio::capi {
namespace {

constexpr regio_image_options kDefaultImageOptions{.stretch = REGIO_AUTO};

ImageOptions image_options_of(const regio_image_options& given) {
  const std::span mean = listed(given.mean, given.mean_count, "mean");
  const std::span deviation = listed(given.deviation, given.deviation_count, "deviation");
  ImageOptions options{.mean = {mean.begin(), mean.end()},
                       .deviation = {deviation.begin(), deviation.end()},
                       .flip = given.flip != 0,
                       .crop = given.crop != 0};
  if (given.height != 0 || given.width != 0) options.size = {given.height, given.width};
  if (given.resize != 0) options.resize = given.resize;
  if (given.stretch != REGIO_AUTO) options.stretch = given.stretch != 0;
  return options;
}

Pixels pixels_of(const regio_pixels* given) {
  const regio_pixels pixels = read_sized(required(given, "pixels"));
  return {.bytes = {static_cast<const uint8_t*>(required(pixels.data, "the data of the pixels")), pixels.size},
          .height = pixels.height,
          .width = pixels.width,
          .row_bytes = pixels.row_bytes,
          .premultiplied = pixels.premultiplied != 0,
          .orientation = pixels.orientation};
}

}  // namespace
}  // namespace regio::capi

void regio_image_options_init(regio_image_options* options, size_t struct_size) {
  write_sized(kDefaultImageOptions, options, struct_size);
}

regio_status regio_image_recipe_create(const regio_model* model, const regio_image_options* options,
                                       regio_image_recipe** recipe, regio_error* error) {
  return create(recipe, error, [&] {
    regio::require_built<regio::kImagesPart>();
    const regio::Model& loaded = required(model, "model")->model;
    const regio::ImageOptions chosen = image_options_of(read_sized(options, kDefaultImageOptions));
    return new regio_image_recipe{
        std::make_shared<const regio::ImageRecipe>(loaded.inputs(), loaded.metadata(), chosen)};
  });
}

void regio_image_recipe_free(regio_image_recipe* recipe) { delete recipe; }

const regio_tensor* regio_image_recipe_input(const regio_image_recipe* recipe) {
  return recipe != nullptr ? recipe->input.list(nullptr) : nullptr;
}

const regio_entry* regio_image_recipe_entries(const regio_image_recipe* recipe, size_t* count) {
  return given_out(recipe != nullptr ? &recipe->entries : nullptr, count);
}

regio_status regio_image_create(const regio_image_recipe* recipe, const regio_pixels* pixels, regio_image** image,
                                regio_error* error) {
  return create(image, error, [&] {
    regio::require_built<regio::kImagesPart>();
    return new regio_image{required(recipe, "recipe")->recipe,
                           regio::small_copy(*recipe->recipe, regio::stored_image(pixels_of(pixels)))};
  });
}

void regio_image_free(regio_image* image) { delete image; }

regio_status regio_image_fill(const regio_image* image, uint64_t seed, const regio_tensor* input, regio_error* error) {
  return guarded(error, [&] {
    regio::require_built<regio::kImagesPart>();
    const regio::ImageRecipe& recipe = *required(image, "image")->recipe;
    const regio::Tensor example(regio::DType::Float32, recipe.batch_shape(1));
    recipe.fill(image->small, seed != 0 ? std::optional(seed) : std::nullopt, example);
    copy_out(example.cast(recipe.type()), borrowed(*required(input, "input")), "the image");
  });
}
