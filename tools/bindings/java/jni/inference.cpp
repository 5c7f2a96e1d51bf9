// Runners and predictors.
#include "native.hpp"

namespace regio::java {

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

}  // namespace regio::java
