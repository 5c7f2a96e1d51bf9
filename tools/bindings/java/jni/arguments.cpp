#include "arguments.hpp"

#include <algorithm>
#include <cstring>

#include "regio/options.hpp"
#include "results.hpp"

namespace regio::java {
namespace {

constexpr const char* kStrings = "[Ljava/lang/String;";

[[noreturn]] void refuse(const std::string& reason) { raise("java/lang/IllegalArgumentException", reason); }

/// Writes one TrainOptions.Option into the C struct, as the kind of value that the table says it is.
class OptionWriter {
 public:
  OptionWriter(jobject given, const TrainOption& option, regio_train_options& options, Storage& storage)
      : given_(given),
        option_(option),
        address_(reinterpret_cast<char*>(&options) + option.c_offset),
        storage_(storage) {}

  template <class Integer>
  void operator()(Integer* /*kind*/) const {
    write(integers_of(one("integers", "[J", "an integer or a boolean").get())[0]);
  }
  void operator()(double* /*kind*/) const { write(numbers_of(one("numbers", "[D", "a number").get())[0]); }
  void operator()(std::optional<double>* /*kind*/) const { (*this)(static_cast<double*>(nullptr)); }
  void operator()(std::string* /*kind*/) const { write(storage_.keep(text())); }
  void operator()(std::vector<double>* /*kind*/) const {
    write_list(storage_.keep(numbers_of(form("numbers", "[D", "numbers").get())));
  }
  void operator()(std::vector<std::string>* /*kind*/) const {
    write_list(storage_.keep(texts_of(form("texts", kStrings, "texts").get(), option_.name)));
  }
  void operator()(ChoiceField /*kind*/) const {
    const std::optional<int> chosen = option_.choice_named(text());
    if (!chosen) refuse_value(std::string("one of ") + option_.takes);
    write(int64_t{*chosen});
  }

 private:
  [[noreturn]] void refuse_value(const std::string& wanted) const { refuse(option_.name + (" takes " + wanted)); }

  Ref form(const char* name, const char* signature, const char* wanted) const {
    Ref values = field(given_, name, signature);
    if (!values) refuse_value(wanted);
    return values;
  }
  Ref one(const char* name, const char* signature, const char* wanted) const {
    Ref values = form(name, signature, wanted);
    if (length_of(values.get()) != 1) refuse_value(wanted);
    return values;
  }
  std::string text() const { return texts_of(one("texts", kStrings, "a text").get(), option_.name)[0]; }

  template <class Value>
  void write(Value value, size_t offset = 0) const {
    std::memcpy(address_ + offset, &value, sizeof(Value));
  }
  /// The count follows the pointer.
  template <class Element>
  void write_list(std::span<Element> list) const {
    write(list.data());
    write(list.size(), sizeof(void*));
  }

  jobject given_;
  const TrainOption& option_;
  char* address_;
  Storage& storage_;
};

template <class... Arguments>
void tell_listener(const char* name, const char* signature, Arguments... arguments) {
  call(&JNIEnv::CallVoidMethod, Frame::current().listener, name, signature, arguments...);
}

void set_callbacks(regio_train_options& options) {
  options.cancelled = ask_whether_cancelled;
  options.on_step = [](void* /*user*/, const regio_step_report* report) {
    guarded([&] { tell_listener("onStep", "(Lregio/StepReport;)V", to_java(*report).get()); });
  };
  options.on_validation = [](void* /*user*/, int64_t step, const regio_evaluation* evaluation) {
    guarded([&] { tell_listener("onValidation", "(JLregio/Evaluation;)V", step, to_java(*evaluation).get()); });
  };
  options.on_message = [](void* /*user*/, int is_warning, const char* sentence) {
    guarded([&] { tell_listener("onMessage", "(ZLjava/lang/String;)V", is_warning != 0, to_java(sentence).get()); });
  };
}

}  // namespace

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

regio_image_options image_options_of(jobject options, Storage& storage) {
  required(options, "options");
  const auto integer = [&](const char* name) { return env().GetLongField(options, field_id(options, name, "J")); };
  const std::span mean = storage.keep(numbers_of(field(options, "mean", "[D").get()));
  const std::span deviation = storage.keep(numbers_of(field(options, "deviation", "[D").get()));
  return {sizeof(regio_image_options),
          integer("height"),
          integer("width"),
          integer("resize"),
          integer("stretch"),
          mean.data(),
          mean.size(),
          deviation.data(),
          deviation.size(),
          integer("flip"),
          integer("crop")};
}

regio_train_options train_options_of(jobject options, Storage& storage) {
  regio_train_options result;
  regio_train_options_init(&result, sizeof result);
  set_callbacks(result);
  const std::span table = train_option_table();
  TrainOptions kinds;
  for (jsize k = 0; k < length_of(options); ++k) {
    const Ref given = element_of(options, k);
    const std::string name = text_of(field(given.get(), "name", "Ljava/lang/String;").get(), "the name of an option");
    const auto option = std::ranges::find(table, name, &TrainOption::name);
    if (option == table.end()) {
      std::string known;
      for (const TrainOption& other : table) known.append(" ").append(other.name);
      refuse(("there is no option \"" + name).append("\"; these are known:").append(known));
    }
    std::visit(OptionWriter(given.get(), *option, result, storage), option->in(kinds));
  }
  return result;
}

int ask_whether_cancelled(void* /*user*/) {
  const jobject listener = Frame::current().listener;
  return !guarded(
      [&] { return listener == nullptr || !call(&JNIEnv::CallBooleanMethod, listener, "cancelled", "()Z"); });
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
  const auto texts = [&](const char* converter, const char* name) {
    return storage_.keep(texts_of(convert(converter, "(Lregio/Dataset;)[Ljava/lang/String;", data).get(), name));
  };
  const std::span classes = texts("classNamesOf", "a class name");
  const std::span metadata = texts("keysAndValuesOf", "a key or value of the metadata");
  for (size_t k = 0; k < metadata.size(); k += 2) entries_.push_back({metadata[k], metadata[k + 1]});
  dataset_ = {.struct_size = sizeof dataset_,
              .size = call(&JNIEnv::CallLongMethod, data, "size", "()J"),
              .read = read,
              .user = this,
              .augments = call(&JNIEnv::CallBooleanMethod, data, "augments", "()Z"),
              .class_names = classes.data(),
              .class_count = classes.size(),
              .metadata = entries_.data(),
              .metadata_count = entries_.size()};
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
