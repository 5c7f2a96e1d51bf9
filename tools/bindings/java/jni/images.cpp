// Pixels as a model's input.
#include "native.hpp"

namespace regio::java {

NATIVE(jlong, createRecipe, jlong model, jobject options) {
  return entered(jni, [&] {
    Storage storage;
    const regio_image_options chosen = image_options_of(options, storage);
    return new_handle(regio_image_recipe_free, regio_image_recipe_create, Pointer{model}, &chosen);
  });
}

NATIVE(void, freeRecipe, jlong recipe) { regio_image_recipe_free(Pointer{recipe}); }

NATIVE(jobject, recipeInput, jlong recipe) {
  return entered(jni, [&] { return to_java(*regio_image_recipe_input(Pointer{recipe})); });
}

NATIVE(jobject, recipeMetadata, jlong recipe) {
  return entered(jni, [&] { return given_list(regio_image_recipe_entries, recipe); });
}

NATIVE(jlong, createImage, jlong recipe, jobject given) {
  return entered(jni, [&] {
    const regio_pixels pixels = pixels_of(given);
    return new_handle(regio_image_free, regio_image_create, Pointer{recipe}, &pixels);
  });
}

NATIVE(void, freeImage, jlong image) { regio_image_free(Pointer{image}); }

NATIVE(void, fill, jlong image, jobject input, jlong seed) {
  entered(jni, [&] {
    Storage storage;
    const regio_tensor tensor = tensor_of(input, storage);
    checked(regio_image_fill, Pointer{image}, seed, &tensor);
  });
}

}  // namespace regio::java
