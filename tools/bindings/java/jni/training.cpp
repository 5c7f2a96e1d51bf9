// Trainers.
#include "native.hpp"

namespace regio::java {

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

NATIVE(jobject, fitResult, jlong trainer) {
  return entered(jni, [&] {
    const regio_fit_result* result = regio_trainer_fit_result(Pointer{trainer});
    return result == nullptr ? nullptr : to_java(*result);
  });
}

NATIVE(jobject, notes, jlong trainer) {
  return entered(jni, [&] {
    const char* const* notes = nullptr;
    size_t count = 0;
    checked(regio_trainer_notes, Pointer{trainer}, &notes, &count);
    return to_java(std::span(notes, count));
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

NATIVE(void, savePeftAdapter, jlong trainer, jstring path) {
  with_path(jni, regio_trainer_save_peft_adapter, trainer, path);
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

}  // namespace regio::java
