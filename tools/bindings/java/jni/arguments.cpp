#include "arguments.hpp"

namespace regio::java {

std::span<const char* const> Storage::keep(const std::vector<std::string>& texts) {
  std::vector<const char*>& pointers = lists_.emplace_back();
  for (const std::string& text : texts) pointers.push_back(keep(text));
  return pointers;
}

regio_tensor tensor_of(jobject tensor, Storage& storage) {
  const std::span shape = storage.keep(integers_of(field(tensor, "shape", "[J").get()));
  return {nullptr, env().GetIntField(tensor, field_id(tensor, "typeNumber", "I")), static_cast<int32_t>(shape.size()),
          shape.data(), memory_of(field(tensor, "buffer", "Ljava/nio/ByteBuffer;").get()).data()};
}

regio_pixels pixels_of(jobject pixels) {
  const auto integer = [&](const char* name) { return integer_field(pixels, name); };
  const std::span bytes = memory_of(field(required(pixels, "pixels"), "buffer", "Ljava/nio/ByteBuffer;").get());
  return {sizeof(regio_pixels),     bytes.data(),           bytes.size(),
          integer("height"),        integer("width"),       integer("rowBytes"),
          integer("premultiplied"), integer("orientation"), integer("channels")};
}

BatchView::BatchView(jobject batch) : regio_examples{} {
  const Ref names = field(required(batch, "a batch"), "names", kStrings);
  const Ref tensors = field(batch, "tensors", "[Lregio/Tensor;");
  for (jsize k = 0; k < length_of(tensors.get()); ++k) {
    regio_tensor& tensor = tensors_.emplace_back(tensor_of(element_of(tensors.get(), k).get(), storage_));
    if (const Ref name = element_of(names.get(), k)) tensor.name = storage_.keep(text_of(name.get(), "a name"));
  }
  inputs = tensors_.data();
  input_count = tensors_.size();
  if (const Ref given = field(batch, "labels", "Lregio/Tensor;")) labels = tensor_of(given.get(), storage_);
}

DatasetView::DatasetView(jobject data) : data_(data) {
  if (data == nullptr) return;
  if (env().IsInstanceOf(data, static_cast<jclass>(class_named("regio/Examples").get())) != 0) {
    viewed_ = Pointer{integer_field(data, "pointer")};
    return;
  }
  const auto texts = [&](const char* converter, const char* name) {
    return storage_.keep(texts_of(convert(converter, "(Lregio/Dataset;)[Ljava/lang/String;", data).get(), name));
  };
  const std::span classes = texts("classNamesOf", "a class name");
  const std::span metadata = texts("keysAndValuesOf", "a key or value of the metadata");
  entries_ = pairs_of<regio_entry>(metadata);
  dataset_ = {.struct_size = sizeof dataset_,
              .size = call(&JNIEnv::CallLongMethod, data, "size", "()J"),
              .read = read,
              .user = this,
              .augments = call(&JNIEnv::CallBooleanMethod, data, "augments", "()Z"),
              .class_names = classes.data(),
              .class_count = classes.size(),
              .metadata = entries_.data(),
              .metadata_count = entries_.size()};
  viewed_ = &dataset_;
}

regio_status DatasetView::read(void* user, int64_t row, uint64_t seed, regio_examples* example,
                               regio_error* /*error*/) {
  DatasetView& self = *static_cast<DatasetView*>(user);
  const bool was_read = guarded([&] {
    self.last_batch_ = call(&JNIEnv::CallObjectMethod, self.data_, "read", "(JJ)Lregio/Batch;", row, seed);
    *example = self.last_view_.emplace(self.last_batch_.get());
    return true;
  });
  return was_read ? REGIO_OK : REGIO_CANCELLED;
}

}  // namespace regio::java
