#include "tools/libregio/c/image.hpp"

#include "core/parts.hpp"
#include "tools/libregio/images/detector_input.hpp"
#include "tools/libregio/images/pixels.hpp"

using namespace regio::capi;

struct regio_image_recipe {
  std::shared_ptr<const regio::ImageRecipe> recipe;
  bool finds_boxes;
  Descriptions input{{{recipe->input(), recipe->type(), recipe->batch_shape(1)}}};
  regio::Metadata record = recipe->record();
  std::vector<regio_entry> entries = entries_of(record);
};

struct regio_image {
  std::shared_ptr<const regio::ImageRecipe> recipe;
  regio::Image small;
  std::optional<regio::Placement> placement;  ///< For a detector.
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

ImageRecipe recipe_for_detector(const Model& model, const ImageOptions& options) {
  require_built<kBoxesPart>();
  if (options.flip || options.crop) fail("a detector's recipe cannot flip or crop, since its boxes would not follow");
  return detector_recipe(model.inputs(), model.metadata(), options, {});
}

class CallersImages : public Dataset {
 public:
  explicit CallersImages(std::span<const regio_image* const> images) : images_(images) {}

  int64_t size() const override { return std::ssize(images_); }
  std::string describe(int64_t row) const override { return text("image {}", row); }
  std::optional<Placement> placement(int64_t row) const override { return images_[row]->placement; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    const ImageRecipe& recipe = *images_[0]->recipe;
    const Tensor pixels(DType::Float32, recipe.batch_shape(std::ssize(rows)));
    for (int64_t k = 0; k < std::ssize(rows); ++k) recipe.fill(images_[rows[k]]->small, {}, pixels.rows(k, k + 1));
    return {{{recipe.input(), pixels.cast(recipe.type())}}};
  }

 private:
  std::span<const regio_image* const> images_;
};

}  // namespace

Pixels pixels_of(const regio_pixels* given) {
  const regio_pixels pixels = read_sized(required(given, "pixels"));
  return {.bytes = {static_cast<const uint8_t*>(required(pixels.data, "the data of the pixels")), pixels.size},
          .height = pixels.height,
          .width = pixels.width,
          .channels = pixels.channels != 0 ? pixels.channels : 4,
          .row_bytes = pixels.row_bytes,
          .premultiplied = pixels.premultiplied != 0,
          .orientation = pixels.orientation};
}

std::unique_ptr<Dataset> dataset_of_images(const Model& model, std::span<const regio_image* const> images) {
  require_built<kImagesPart>();
  const bool finds_boxes = model.finds_boxes();
  for (const regio_image* image : images) {
    if (!required(image, "an image")->placement && finds_boxes)
      fail("the model is a detector, but an image's recipe was made for another kind of model");
    if (image->recipe != images[0]->recipe && image->recipe->record() != images[0]->recipe->record())
      fail("the images were made by recipes that differ");
  }
  return std::make_unique<CallersImages>(images);
}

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
    const bool finds_boxes = loaded.finds_boxes();
    return new regio_image_recipe{std::make_shared<const regio::ImageRecipe>(
                                      finds_boxes ? recipe_for_detector(loaded, chosen)
                                                  : regio::ImageRecipe(loaded.inputs(), loaded.metadata(), chosen)),
                                  finds_boxes};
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
    const regio::ImageRecipe& how = *required(recipe, "recipe")->recipe;
    const regio::StoredImage photo = regio::stored_image(pixels_of(pixels));
    std::optional<regio::Placement> placement;
    if (recipe->finds_boxes) placement = regio::placement_of(how, photo.upright_size());
    return new regio_image{recipe->recipe, regio::small_copy(how, photo), placement};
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
