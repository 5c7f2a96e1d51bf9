// The native methods of regio.Native. Its handles keep each pointer alive during a call.
#include "arguments.hpp"
#include "results.hpp"

using namespace regio::java;

namespace {

/// The body of every native method.
template <class Body>
auto entered(JNIEnv* jni, jobject listener, const Body& body) noexcept {
  const Frame frame(jni, listener);
  if constexpr (std::is_same_v<decltype(body()), Ref>) {
    return guarded(body).release();
  } else {
    return guarded(body);
  }
}

template <class Body>
auto entered(JNIEnv* jni, const Body& body) noexcept {
  return entered(jni, nullptr, body);
}

/// A handle as Java holds it. It turns into whichever pointer a function takes.
struct Pointer {
  template <class Handle>
  operator Handle*() const {
    return reinterpret_cast<Handle*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  jlong address;
};

/// Calls a function of the C API, whose last argument it adds.
template <class Function, class... Arguments>
void checked(Function function, Arguments... arguments) {
  regio_error error;
  check(function(arguments..., &error), error);
}

/// Likewise, for one that makes a handle.
template <class Handle, class Function, class... Arguments>
auto created(void (*free)(Handle*), Function function, Arguments... arguments) {
  Handle* handle = nullptr;
  regio_error error;
  const regio_status status = function(arguments..., &handle, &error);
  std::unique_ptr<Handle, void (*)(Handle*)> owner(handle, free);
  check(status, error);
  return owner;
}

template <class... Arguments>
jlong new_handle(Arguments... arguments) {
  return reinterpret_cast<jlong>(created(arguments...).release());
}

template <class Function>
Ref saved_bytes(Function function, jlong handle) {
  const auto buffer = created(regio_buffer_free, function, Pointer{handle});
  size_t size = 0;
  const void* bytes = regio_buffer_data(buffer.get(), &size);
  return byte_array(bytes, size);
}

/// What a function gives out with its count.
template <class Function>
Ref given_list(Function function, jlong handle) {
  size_t count = 0;
  const auto* first = function(Pointer{handle}, &count);
  return to_java(std::span(first, count));
}

template <class Function>
void with_path(JNIEnv* jni, Function function, jlong handle, jstring path) {
  entered(jni, [&] { checked(function, Pointer{handle}, text_of(path, "the path").c_str()); });
}

template <class Function>
void run_into(JNIEnv* jni, Function function, jlong handle, jobject listener, jobject inputs, jobject outputs) {
  entered(jni, listener, [&] {
    const BatchView from(inputs);
    const BatchView to(outputs);
    checked(function, Pointer{handle}, from.inputs, from.input_count, to.inputs, to.input_count);
  });
}

}  // namespace

#define NATIVE(Result, name, ...) \
  extern "C" JNIEXPORT Result JNICALL Java_regio_Native_##name([[maybe_unused]] JNIEnv* jni, jclass, __VA_ARGS__)

NATIVE(jlong, loadModel, jstring path) {
  return entered(
      jni, [&] { return new_handle(regio_model_free, regio_model_load, text_of(path, "the path").c_str(), nullptr); });
}

NATIVE(jlong, loadModelBuffer, jobject buffer) {
  return entered(jni, [&] {
    const std::span bytes = memory_of(buffer);
    return new_handle(regio_model_free, regio_model_load_buffer, bytes.data(), bytes.size(), nullptr);
  });
}

NATIVE(jlong, loadModelDescriptor, jint descriptor, jlong offset, jlong size) {
  return entered(jni, [&] {
    return new_handle(regio_model_free, regio_model_load_descriptor, descriptor, offset, size, nullptr);
  });
}

NATIVE(jlong, withAdapter, jlong model, jstring path) {
  return entered(jni, [&] {
    return new_handle(regio_model_free, regio_model_with_adapter, Pointer{model}, text_of(path, "the path").c_str());
  });
}

NATIVE(jlong, withAdapterBuffer, jlong model, jobject buffer) {
  return entered(jni, [&] {
    const std::span bytes = memory_of(buffer);
    return new_handle(regio_model_free, regio_model_with_adapter_buffer, Pointer{model}, bytes.data(), bytes.size(), 0);
  });
}

NATIVE(void, freeModel, jlong model) { regio_model_free(Pointer{model}); }

NATIVE(void, saveModel, jlong model, jstring path) { with_path(jni, regio_model_save, model, path); }

NATIVE(jobject, modelBytes, jlong model) {
  return entered(jni, [&] { return saved_bytes(regio_model_save_buffer, model); });
}

NATIVE(jobject, inputs, jlong model) {
  return entered(jni, [&] { return given_list(regio_model_inputs, model); });
}

NATIVE(jobject, outputs, jlong model) {
  return entered(jni, [&] { return given_list(regio_model_outputs, model); });
}

NATIVE(jobject, metadata, jlong model) {
  return entered(jni, [&] { return given_list(regio_model_entries, model); });
}

NATIVE(jobject, classNames, jlong model) {
  return entered(jni, [&] {
    std::vector<const char*> names;
    while (const char* name = regio_model_class_name(Pointer{model}, names.size())) names.push_back(name);
    return to_java(names);
  });
}

NATIVE(jobject, describeScores, jlong model) {
  return entered(jni, [&] {
    size_t output = 0;
    int are_probabilities = 0;
    checked(regio_model_describe_scores, Pointer{model}, &output, &are_probabilities);
    return to_java(std::vector<int64_t>{static_cast<int64_t>(output), are_probabilities});
  });
}

NATIVE(jobject, inspect, jlong model, jobject options, jobject data) {
  return entered(jni, [&] {
    Storage storage;
    const regio_train_options chosen = train_options_of(options, storage);
    DatasetView examples(data);
    return to_java(*created(regio_inspection_free, regio_model_inspect, Pointer{model}, &chosen, examples.get()));
  });
}

NATIVE(jlong, createRunner, jlong model, jint threads, jlong memory_budget_bytes, jboolean mixed) {
  return entered(jni, [&] {
    regio_run_options options;
    regio_run_options_init(&options, sizeof options);
    options.threads = threads;
    options.memory_budget_bytes = memory_budget_bytes;
    options.precision = mixed != 0 ? REGIO_PRECISION_MIXED : REGIO_PRECISION_FLOAT32;
    options.cancelled = ask_whether_cancelled;
    return new_handle(regio_runner_free, regio_runner_create, Pointer{model}, &options);
  });
}

NATIVE(void, freeRunner, jlong runner) { regio_runner_free(Pointer{runner}); }

NATIVE(jobject, describeOutputs, jlong runner, jobject listener, jobject inputs) {
  return entered(jni, listener, [&] {
    const BatchView from(inputs);
    const regio_tensor* outputs = nullptr;
    size_t count = 0;
    checked(regio_runner_describe_outputs, Pointer{runner}, from.inputs, from.input_count, &outputs, &count);
    return to_java(std::span(outputs, count));
  });
}

NATIVE(void, run, jlong runner, jobject listener, jobject inputs, jobject outputs) {
  run_into(jni, regio_runner_run, runner, listener, inputs, outputs);
}

NATIVE(jlong, createTrainer, jlong model, jobject listener, jobject options, jobject data) {
  return entered(jni, listener, [&] {
    Storage storage;
    const regio_train_options chosen = train_options_of(options, storage);
    if (data == nullptr) return new_handle(regio_trainer_free, regio_trainer_create, Pointer{model}, &chosen);
    DatasetView examples(data);
    return new_handle(regio_trainer_free, regio_trainer_create_for, Pointer{model}, &chosen, examples.get());
  });
}

NATIVE(void, freeTrainer, jlong trainer) { regio_trainer_free(Pointer{trainer}); }

NATIVE(void, fit, jlong trainer, jobject listener, jobject data, jobject validation) {
  entered(jni, listener, [&] {
    DatasetView examples(required(data, "the dataset"));
    DatasetView held_out(validation);
    checked(regio_trainer_fit_dataset, Pointer{trainer}, examples.get(), held_out.get());
  });
}

NATIVE(jobject, step, jlong trainer, jobject listener, jobject batch) {
  return entered(jni, listener, [&] {
    const BatchView examples(batch);
    regio_step_report report{sizeof report};
    checked(regio_trainer_step, Pointer{trainer}, &examples, &report);
    return to_java(report);
  });
}

NATIVE(jobject, stepWithGradients, jlong trainer, jobject listener, jobject inputs, jobject gradients) {
  return entered(jni, listener, [&] {
    const BatchView from(inputs);
    const BatchView arriving(gradients);
    regio_step_report report{sizeof report};
    checked(regio_trainer_step_with_gradients, Pointer{trainer}, from.inputs, from.input_count, arriving.inputs,
            arriving.input_count, &report);
    return to_java(report);
  });
}

NATIVE(void, runTrainer, jlong trainer, jobject listener, jobject inputs, jobject outputs) {
  run_into(jni, regio_trainer_run, trainer, listener, inputs, outputs);
}

NATIVE(jobject, evaluate, jlong trainer, jobject listener, jobject data) {
  return entered(jni, listener, [&] {
    DatasetView examples(required(data, "the dataset"));
    regio_evaluation evaluation{sizeof evaluation};
    checked(regio_trainer_evaluate_dataset, Pointer{trainer}, examples.get(), &evaluation);
    return to_java(evaluation);
  });
}

NATIVE(jobject, describeWeights, jlong trainer) {
  return entered(jni, [&] {
    const regio_tensor* weights = nullptr;
    size_t count = 0;
    checked(regio_trainer_describe_weights, Pointer{trainer}, &weights, &count);
    return to_java(std::span(weights, count));
  });
}

NATIVE(jobject, flatWeights, jlong trainer) {
  return entered(jni, [&] {
    size_t count = 0;
    checked(regio_trainer_flat_size, Pointer{trainer}, &count);
    std::vector<float> weights(count);
    checked(regio_trainer_read_flat_weights, Pointer{trainer}, weights.data(), count);
    return to_java(weights);
  });
}

NATIVE(void, setFlatWeights, jlong trainer, jobject given) {
  entered(jni, [&] {
    const std::vector<float> weights = floats_of(required(given, "weights"));
    checked(regio_trainer_write_flat_weights, Pointer{trainer}, weights.data(), weights.size());
  });
}

NATIVE(jobject, flatDelta, jlong trainer, jobject start, jdouble clip_norm, jdouble noise_multiplier) {
  return entered(jni, [&] {
    std::vector<float> values = floats_of(required(start, "start"));
    checked(regio_trainer_flat_delta, Pointer{trainer}, values.data(), values.data(), values.size(), clip_norm,
            noise_multiplier);
    return to_java(values);
  });
}

NATIVE(jlong, tunedModel, jlong trainer) {
  return entered(jni, [&] { return new_handle(regio_model_free, regio_trainer_model, Pointer{trainer}); });
}

NATIVE(void, saveTunedModel, jlong trainer, jstring path) { with_path(jni, regio_trainer_save_model, trainer, path); }

NATIVE(void, saveAdapter, jlong trainer, jstring path) { with_path(jni, regio_trainer_save_adapter, trainer, path); }

NATIVE(jobject, adapterBytes, jlong trainer) {
  return entered(jni, [&] { return saved_bytes(regio_trainer_save_adapter_buffer, trainer); });
}

NATIVE(void, saveCheckpoint, jlong trainer, jstring path) {
  with_path(jni, regio_trainer_save_checkpoint, trainer, path);
}

NATIVE(jboolean, loadCheckpoint, jlong trainer, jstring path) {
  return entered(jni, [&] {
    int found = 0;
    checked(regio_trainer_load_checkpoint, Pointer{trainer}, text_of(path, "the path").c_str(), &found);
    return found != 0;
  });
}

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

NATIVE(jlong, createImage, jlong recipe, jobject rgba, jint height, jint width, jint row_bytes, jboolean premultiplied,
       jint orientation) {
  return entered(jni, [&] {
    const std::span bytes = memory_of(rgba);
    const regio_pixels pixels{sizeof pixels, bytes.data(), bytes.size(),  height,
                              width,         row_bytes,    premultiplied, orientation};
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
