// Loading, describing, judging and saving a model.
#include "native.hpp"

namespace regio::java {

namespace {

template <class Function, class... Arguments>
jlong loaded(jobject options, Function function, Arguments... arguments) {
  Storage storage;
  const regio_load_options chosen = load_options_of(options, storage);
  return new_handle(regio_model_free, function, arguments..., &chosen);
}

/// A model that `function` makes from another and a file.
template <class Function>
jlong with_file(JNIEnv* jni, Function function, jlong model, jstring path) {
  return entered(
      jni, [&] { return new_handle(regio_model_free, function, Pointer{model}, text_of(path, "the path").c_str()); });
}

}  // namespace

extern "C" JNIEXPORT void JNICALL Java_regio_Native_requireText(JNIEnv* jni, jclass /*type*/) {
  entered(jni, [] {
    check(kHasText ? REGIO_OK : REGIO_UNSUPPORTED,
          {"this build of regio_jni opens no data and reads no text; build it with -DREGIO_JAVA_TEXT=ON"});
  });
}

NATIVE(jlong, loadModel, jstring path, jobject options) {
  return entered(jni, [&] { return loaded(options, regio_model_load, text_of(path, "the path").c_str()); });
}

NATIVE(jlong, loadModelBuffer, jobject buffer, jobject options) {
  return entered(jni, [&] {
    const std::span bytes = memory_of(buffer);
    return loaded(options, regio_model_load_buffer, bytes.data(), bytes.size());
  });
}

NATIVE(jlong, loadModelDescriptor, jint descriptor, jlong offset, jlong size, jobject options) {
  return entered(jni, [&] { return loaded(options, regio_model_load_descriptor, descriptor, offset, size); });
}

NATIVE(jlong, withAdapter, jlong model, jstring path) { return with_file(jni, regio_model_with_adapter, model, path); }

NATIVE(jlong, withForeignAdapter, jlong model, jstring path) {
  return with_file(jni, regio_model_with_foreign_adapter, model, path);
}

NATIVE(jlong, withFunctions, jlong model, jstring path) {
  return with_file(jni, regio_model_with_functions, model, path);
}

NATIVE(jlong, requantised, jlong model) {
  return entered(jni, [&] { return new_handle(regio_model_free, regio_model_requantised, Pointer{model}); });
}

NATIVE(jlong, withAdapterBuffer, jlong model, jobject buffer) {
  return entered(jni, [&] {
    const std::span bytes = memory_of(buffer);
    return new_handle(regio_model_free, regio_model_with_adapter_buffer, Pointer{model}, bytes.data(), bytes.size(), 0);
  });
}

NATIVE(void, freeModel, jlong model) { regio_model_free(Pointer{model}); }

NATIVE(void, checkDestination, jlong model, jstring path) {
  with_path(jni, regio_model_check_destination, model, path);
}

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

NATIVE(jboolean, findsBoxes, jlong model) {
  return entered(jni, [&] {
    int finds = 0;
    checked(regio_model_finds_boxes, Pointer{model}, &finds);
    return finds != 0;
  });
}

NATIVE(jobject, inspect, jlong model, jobject options, jobject data, jobject validation) {
  return entered(jni, [&] {
    Storage storage;
    const regio_train_options chosen = train_options_of(options, storage);
    DatasetView examples(data);
    DatasetView held_out(validation);
    return to_java(*created(regio_inspection_free, regio_model_inspect_with_validation, Pointer{model}, &chosen,
                            examples.get(), held_out.get()));
  });
}

NATIVE(jobject, evaluateModel, jlong model, jobject listener, jobject options, jobject data) {
  return entered(jni, listener, [&] {
    Storage storage;
    const regio_train_options chosen = train_options_of(options, storage);
    DatasetView examples(required(data, "the dataset"));
    return to_java(*created(regio_evaluation_free, regio_model_evaluate, Pointer{model}, &chosen, examples.get()));
  });
}

}  // namespace regio::java
