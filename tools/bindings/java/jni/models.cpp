// Loading, describing and saving a model.
#include "native.hpp"

namespace regio::java {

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

}  // namespace regio::java
