#include "listener.hpp"

#include "results.hpp"

namespace regio::java {
namespace {

template <class... Arguments>
void tell_listener(const char* name, const char* signature, Arguments... arguments) {
  const jobject listener = Frame::current().listener;
  if (listener != nullptr) call(&JNIEnv::CallVoidMethod, listener, name, signature, arguments...);
}

}  // namespace

int ask_whether_cancelled(void* /*user*/) {
  const jobject listener = Frame::current().listener;
  return !guarded([&] {
    if (listener == nullptr) return true;
    // Looked up once, since it is asked between any two commands.
    static const jmethodID cancelled = method_of(class_named("regio/Listener").get(), "cancelled", "()Z");
    const bool goes_on = env().CallBooleanMethod(listener, cancelled) == 0;
    stop_if_thrown();
    return goes_on;
  });
}

void tell_step(void* /*user*/, const regio_step_report* report) {
  guarded([&] { tell_listener("onStep", "(Lregio/StepReport;)V", to_java(*report).get()); });
}

void tell_validation(void* /*user*/, int64_t step, const regio_evaluation* evaluation) {
  guarded([&] { tell_listener("onValidation", "(JLregio/Evaluation;)V", step, to_java(*evaluation).get()); });
}

void tell_message(void* /*user*/, int is_warning, const char* sentence) {
  guarded([&] { tell_listener("onMessage", "(ZLjava/lang/String;)V", is_warning != 0, to_java(sentence).get()); });
}

void tell_progress(void* /*user*/, int64_t done, int64_t total) {
  guarded([&] { tell_listener("onProgress", "(JJ)V", done, total); });
}

}  // namespace regio::java
