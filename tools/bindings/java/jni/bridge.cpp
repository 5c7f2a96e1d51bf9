#include "bridge.hpp"

namespace regio::java {
namespace {

thread_local const Frame* innermost = nullptr;

[[noreturn]] void throw_object(const Ref& exception) {
  env().Throw(static_cast<jthrowable>(exception.get()));
  throw Thrown();
}

/// `read` is such as &JNIEnv::GetLongArrayRegion.
template <class Array, class Element>
std::vector<Element> copy_of(jobject array, void (JNIEnv::*read)(Array, jsize, jsize, Element*)) {
  std::vector<Element> elements(length_of(array));
  (env().*read)(static_cast<Array>(array), 0, elements.size(), elements.data());
  stop_if_thrown();
  return elements;
}

template <class Array, class Element>
Ref array_of(const void* elements, size_t count, Array (JNIEnv::*create)(jsize),
             void (JNIEnv::*write)(Array, jsize, jsize, const Element*)) {
  if (count > INT32_MAX)
    raise("java/lang/OutOfMemoryError", std::to_string(count) + " elements are too many for an array");
  Ref array = owned((env().*create)(count));
  (env().*write)(static_cast<Array>(array.get()), 0, count, static_cast<const Element*>(elements));
  stop_if_thrown();
  return array;
}

}  // namespace

Frame::Frame(JNIEnv* given_env, jobject given_listener) : env(given_env), listener(given_listener), outer_(innermost) {
  innermost = this;
}
Frame::~Frame() { innermost = outer_; }
const Frame& Frame::current() { return *innermost; }

void stop_if_thrown() {
  if (env().ExceptionCheck()) throw Thrown();
}

Ref owned(jobject result) {
  Ref reference(result);
  stop_if_thrown();
  return reference;
}

void raise(const char* type, const std::string& message) {
  throw_object(make(type, "(Ljava/lang/String;)V", to_java(message.c_str()).get()));
}

jobject required(jobject object, const char* name) {
  if (object == nullptr) raise("java/lang/NullPointerException", std::string(name) + " is null");
  return object;
}

void check(regio_status status, const regio_error& error) {
  stop_if_thrown();
  if (status == REGIO_OK) return;
  throw_object(
      make("regio/RegioException", "(ILjava/lang/String;)V", static_cast<jint>(status), to_java(error.message).get()));
}

void hand_over_exception() noexcept {
  if (env().ExceptionCheck()) return;
  // Besides Thrown, the standard containers here throw only for want of memory.
  const Ref type(env().FindClass("java/lang/OutOfMemoryError"));
  if (type) env().ThrowNew(static_cast<jclass>(type.get()), "regio is out of native memory");
}

Ref class_named(const char* type) { return owned(env().FindClass(type)); }

jmethodID method_of(jobject type, const char* name, const char* signature) {
  const jmethodID method = env().GetMethodID(static_cast<jclass>(type), name, signature);
  stop_if_thrown();
  return method;
}

Ref convert(const char* name, const char* signature, jobject argument) {
  const Ref found = class_named("regio/Native");
  const auto type = static_cast<jclass>(found.get());
  const jmethodID method = env().GetStaticMethodID(type, name, signature);
  stop_if_thrown();
  return owned(env().CallStaticObjectMethod(type, method, argument));
}

jfieldID field_id(jobject object, const char* name, const char* signature) {
  const jfieldID id = env().GetFieldID(static_cast<jclass>(owned(env().GetObjectClass(object)).get()), name, signature);
  stop_if_thrown();
  return id;
}

Ref field(jobject object, const char* name, const char* signature) {
  return owned(env().GetObjectField(object, field_id(object, name, signature)));
}

int64_t integer_field(jobject object, const char* name) {
  return env().GetLongField(object, field_id(object, name, "J"));
}

std::vector<std::string> texts_from(jobject object, const char* method, const char* name) {
  return texts_of(call(&JNIEnv::CallObjectMethod, object, method, "()[Ljava/lang/String;").get(), name);
}

std::string text_of(jobject string, const char* name) {
  const Ref encoded = convert("encode", "(Ljava/lang/String;)[B", required(string, name));
  const std::vector<jbyte> bytes = copy_of(encoded.get(), &JNIEnv::GetByteArrayRegion);
  return {bytes.begin(), bytes.end()};
}

std::vector<std::string> texts_of(jobject strings, const char* name) {
  std::vector<std::string> texts(length_of(strings));
  for (size_t k = 0; k < texts.size(); ++k) texts[k] = text_of(element_of(strings, k).get(), name);
  return texts;
}

std::vector<int64_t> integers_of(jobject longs) {
  const std::vector<jlong> elements = copy_of(longs, &JNIEnv::GetLongArrayRegion);
  return {elements.begin(), elements.end()};  // on macOS, the two types differ in name
}

std::vector<double> numbers_of(jobject doubles) { return copy_of(doubles, &JNIEnv::GetDoubleArrayRegion); }
std::vector<float> floats_of(jobject floats) { return copy_of(floats, &JNIEnv::GetFloatArrayRegion); }

std::span<std::byte> memory_of(jobject buffer) {
  return {static_cast<std::byte*>(env().GetDirectBufferAddress(buffer)),
          static_cast<size_t>(env().GetDirectBufferCapacity(buffer))};
}

jsize length_of(jobject array) { return env().GetArrayLength(static_cast<jarray>(array)); }

Ref element_of(jobject array, jsize number) {
  return owned(env().GetObjectArrayElement(static_cast<jobjectArray>(array), number));
}

Ref to_java(const char* text) { return text == nullptr ? nullptr : to_java(std::string_view(text)); }

Ref to_java(std::string_view text) {
  return convert("decode", "([B)Ljava/lang/String;", byte_array(text.data(), text.size()).get());
}

Ref to_java(std::span<const char* const> texts) {
  std::string joined;  // one call into Java, since a prediction may name thousands of classes
  for (const char* text : texts) joined.append(text).push_back('\0');
  return convert("decodeAll", "([B)[Ljava/lang/String;", byte_array(joined.data(), joined.size()).get());
}

Ref to_java(std::span<const int64_t> integers) {
  return array_of(integers.data(), integers.size(), &JNIEnv::NewLongArray, &JNIEnv::SetLongArrayRegion);
}

Ref to_java(std::span<const float> floats) {
  return array_of(floats.data(), floats.size(), &JNIEnv::NewFloatArray, &JNIEnv::SetFloatArrayRegion);
}

Ref to_java(std::span<const double> numbers) {
  return array_of(numbers.data(), numbers.size(), &JNIEnv::NewDoubleArray, &JNIEnv::SetDoubleArrayRegion);
}

Ref byte_array(const void* bytes, size_t size) {
  return array_of(bytes, size, &JNIEnv::NewByteArray, &JNIEnv::SetByteArrayRegion);
}

}  // namespace regio::java
