// What the native methods of regio.Native share. Its handles keep each pointer alive during a call.
#pragma once

#include "arguments.hpp"
#include "listener.hpp"
#include "options.hpp"
#include "results.hpp"

namespace regio::java {

/// Whether text/ and the libraries beneath it are linked.
constexpr bool kHasText = REGIO_JNI_HAS_TEXT != 0;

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

/// The Answer of a function that generates. A cancel is no failure, but gives the answer so far.
template <class Function, class... Arguments>
Ref answered(jobject options, jobject receiver, Function function, Arguments... arguments) {
  Storage storage;
  const regio_generate_options chosen = generate_options_of(options, receiver, storage);
  regio_generated result{.struct_size = sizeof result, .ending = REGIO_ENDING_CANCELLED, .text = ""};
  regio_error error;
  const regio_status status = function(arguments..., &chosen, &result, &error);
  check(status == REGIO_CANCELLED ? REGIO_OK : status, error);
  return to_java(result);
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

}  // namespace regio::java

#define NATIVE(Result, name, ...) \
  extern "C" JNIEXPORT Result JNICALL Java_regio_Native_##name([[maybe_unused]] JNIEnv* jni, jclass, __VA_ARGS__)
