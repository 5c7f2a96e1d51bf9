// JNI with C++ exceptions and references that free themselves.
//
// A Java exception stays pending from where it is thrown until the native method returns. Meanwhile `Thrown` unwinds
// the C++ code, and the callbacks tell the engine to stop.
#pragma once

#include <jni.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "regio/regio.h"

namespace regio::java {

struct Thrown {};

/// The innermost native method on this thread. The engine calls back only on the thread that called it.
class Frame {
 public:
  Frame(JNIEnv* given_env, jobject given_listener);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame();
  static const Frame& current();

  JNIEnv* const env;
  const jobject listener;

 private:
  const Frame* outer_;
};

inline JNIEnv& env() { return *Frame::current().env; }

struct DeleteReference {
  void operator()(jobject reference) const { env().DeleteLocalRef(reference); }
};
using Ref = std::unique_ptr<std::remove_pointer_t<jobject>, DeleteReference>;

void stop_if_thrown();
/// Takes what a JNI function has returned, unless it has thrown.
Ref owned(jobject result);
/// Throws a Java exception of a class that is made from a message.
[[noreturn]] void raise(const char* type, const std::string& message);
/// Throws NullPointerException for null.
jobject required(jobject object, const char* name);
/// Throws what a callback has thrown, or else a RegioException unless `status` is REGIO_OK.
void check(regio_status status, const regio_error& error);
/// Makes a pending Java exception of the C++ one that is being handled.
void hand_over_exception() noexcept;

/// Runs `body`, and gives zero if a Java exception is pending, before it or after.
template <class Body>
auto guarded(const Body& body) noexcept -> decltype(body()) {
  try {
    stop_if_thrown();
    return body();
  } catch (...) {
    hand_over_exception();
  }
  return decltype(body())();
}

Ref class_named(const char* type);
jmethodID method_of(jobject type, const char* name, const char* signature);

template <class... Arguments>
Ref make(const char* type, const char* signature, Arguments... arguments) {
  const Ref found = class_named(type);
  return owned(
      env().NewObject(static_cast<jclass>(found.get()), method_of(found.get(), "<init>", signature), arguments...));
}

/// `how` is such as &JNIEnv::CallLongMethod.
template <class Result, class... Arguments>
auto call(Result (JNIEnv::*how)(jobject, jmethodID, ...), jobject target, const char* name, const char* signature,
          Arguments... arguments) {
  const jmethodID method = method_of(owned(env().GetObjectClass(target)).get(), name, signature);
  if constexpr (std::is_void_v<Result>) {
    (env().*how)(target, method, arguments...);
    stop_if_thrown();
  } else if constexpr (std::is_pointer_v<Result>) {
    return owned((env().*how)(target, method, arguments...));
  } else {
    const Result result = (env().*how)(target, method, arguments...);
    stop_if_thrown();
    return result;
  }
}

/// Calls a static method of regio.Native.
Ref convert(const char* name, const char* signature, jobject argument);

jfieldID field_id(jobject object, const char* name, const char* signature);
Ref field(jobject object, const char* name, const char* signature);
int64_t integer_field(jobject object, const char* name);
/// Calls a method that gives an array of strings.
std::vector<std::string> texts_from(jobject object, const char* method, const char* name);

/// As UTF-8.
std::string text_of(jobject string, const char* name);
std::vector<std::string> texts_of(jobject strings, const char* name);
std::vector<int64_t> integers_of(jobject longs);
std::vector<double> numbers_of(jobject doubles);
std::vector<float> floats_of(jobject floats);
/// The whole of a direct buffer.
std::span<std::byte> memory_of(jobject buffer);
jsize length_of(jobject array);
Ref element_of(jobject array, jsize number);

/// Null for null.
Ref to_java(const char* text);
Ref to_java(std::string_view text);
Ref to_java(std::span<const char* const> texts);
Ref to_java(std::span<const int64_t> integers);
Ref to_java(std::span<const float> floats);
Ref to_java(std::span<const double> numbers);
Ref byte_array(const void* bytes, size_t size);

/// `element` gives a Ref for each number below `count`.
template <class Element>
Ref object_array(const char* type, size_t count, const Element& element) {
  Ref array = owned(env().NewObjectArray(count, static_cast<jclass>(class_named(type).get()), nullptr));
  for (size_t k = 0; k < count; ++k) {
    env().SetObjectArrayElement(static_cast<jobjectArray>(array.get()), k, element(k).get());
    stop_if_thrown();
  }
  return array;
}

}  // namespace regio::java
