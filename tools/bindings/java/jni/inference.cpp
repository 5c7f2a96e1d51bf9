// Runners, predictors, and generators of tokens.
#include "native.hpp"
#include "regio/data.h"

namespace regio::java {

namespace {

template <class Handle, class Function>
jlong new_to_run(JNIEnv* jni, void (*free)(Handle*), Function function, jlong model, jobject options) {
  return entered(jni, [&] {
    const regio_run_options chosen = run_options_of(options);
    return new_handle(free, function, Pointer{model}, &chosen);
  });
}

Ref last_prediction(jlong predictor, size_t row) {
  return to_java(*regio_predictor_result(Pointer{predictor}, row), row, nullptr);
}

struct PredictionReceiver {
  static int pass_on(void* user, int64_t row, const regio_prediction* prediction) {
    const PredictionReceiver& self = *static_cast<PredictionReceiver*>(user);
    return !guarded([&] {
      const char* example = nullptr;
      if constexpr (kHasText) {
        if (self.data->opened != nullptr) checked(regio_dataset_describe, self.data, row, &example);
      }
      call(&JNIEnv::CallVoidMethod, self.consumer, "accept", "(Ljava/lang/Object;)V",
           to_java(*prediction, row, example).get());
      return true;
    });
  }

  const regio_dataset* data;
  jobject consumer;
};

}  // namespace

NATIVE(jlong, createRunner, jlong model, jobject options) {
  return new_to_run(jni, regio_runner_free, regio_runner_create, model, options);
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

NATIVE(jlong, createPredictor, jlong model, jobject options) {
  return new_to_run(jni, regio_predictor_free, regio_predictor_create, model, options);
}

NATIVE(void, freePredictor, jlong predictor) { regio_predictor_free(Pointer{predictor}); }

NATIVE(jobject, predict, jlong predictor, jobject listener, jobject inputs, jint top) {
  return entered(jni, listener, [&] {
    const BatchView from(inputs);
    size_t count = 0;
    checked(regio_predictor_predict, Pointer{predictor}, from.inputs, from.input_count, top, &count);
    return object_array("regio/Prediction", count, [&](size_t row) { return last_prediction(predictor, row); });
  });
}

NATIVE(jobject, predictImage, jlong predictor, jobject listener, jlong image, jint top) {
  return entered(jni, listener, [&] {
    const regio_image* photo = Pointer{image};
    checked(regio_predictor_predict_images, Pointer{predictor}, &photo, 1, top);
    return last_prediction(predictor, 0);
  });
}

NATIVE(void, predictEach, jlong predictor, jobject listener, jobject data, jint top, jobject consumer) {
  entered(jni, listener, [&] {
    DatasetView examples(required(data, "the dataset"));
    PredictionReceiver receiver{examples.get(), consumer};
    checked(regio_predictor_predict_dataset, Pointer{predictor}, examples.get(), top, 0, PredictionReceiver::pass_on,
            &receiver);
  });
}

NATIVE(jlong, createGenerator, jlong model, jobject options) {
  return new_to_run(jni, regio_generator_free, regio_generator_create, model, options);
}

NATIVE(void, freeGenerator, jlong generator) { regio_generator_free(Pointer{generator}); }

NATIVE(jobject, generate, jlong generator, jobject listener, jobject prompt, jobject options, jobject receiver) {
  return entered(jni, listener, [&] {
    const std::vector<int64_t> tokens = integers_of(required(prompt, "the prompt"));
    return answered(options, receiver, regio_generator_generate, Pointer{generator}, tokens.data(), tokens.size());
  });
}

}  // namespace regio::java
