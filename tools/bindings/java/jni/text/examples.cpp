// Opening examples, from files and from Java's objects.
#include "../native.hpp"
#include "chat.hpp"
#include "regio/data.h"

namespace regio::java {
namespace {

/// Gives each box its name, and four of the edges.
template <class Box>
std::vector<Box> boxes_of(std::span<const char* const> names, const std::vector<double>& edges) {
  std::vector<Box> boxes(names.size());
  for (size_t k = 0; k < boxes.size(); ++k) {
    boxes[k].name = names[k];
    for (size_t side = 0; side < 4; ++side) boxes[k].edges[side] = edges.at(4 * k + side);
  }
  return boxes;
}

class ExampleView : public regio_example {
 public:
  explicit ExampleView(jobject example)
      : regio_example{sizeof(regio_example)},
        photo_(field(required(example, "an example"), "pixels", "Lregio/Pixels;")),
        boxes_(boxes_of<regio_labelled_box>(
            storage_.keep(texts_from(example, "boxNames", "the name of a box")),
            numbers_of(call(&JNIEnv::CallObjectMethod, example, "boxEdges", "()[D").get()))),
        fields_(pairs_of<regio_entry>(storage_.keep(texts_from(example, "keysAndValues", "a field")))) {
    if (photo_) pixels = &pixels_.emplace(pixels_of(photo_.get()));
    if (const Ref line = field(example, "json", "Ljava/lang/String;"))
      json = storage_.keep(text_of(line.get(), "json"));
    if (const Ref chat = field(example, "chat", "Lregio/Chat;")) messages_ = messages_of(chat.get(), storage_);
    if (const Ref sound = field(example, "samples", "[F")) samples_ = floats_of(sound.get());
    point_to(boxes_, boxes, box_count);
    point_to(fields_, fields, field_count);
    point_to(messages_, messages, message_count);
    point_to(samples_, samples, sample_count);
    sample_rate = integer_field(example, "sampleRate");
    channels = integer_field(example, "channels");
  }
  ExampleView(const ExampleView&) = delete;
  ExampleView& operator=(const ExampleView&) = delete;

 private:
  template <class Element>
  static void point_to(const std::vector<Element>& list, const Element*& first, size_t& count) {
    first = list.data();
    count = list.size();
  }

  Storage storage_;
  Ref photo_;  ///< Keeps the pixels from the garbage collector.
  std::optional<regio_pixels> pixels_;
  std::vector<regio_labelled_box> boxes_;
  std::vector<regio_entry> fields_;
  std::vector<regio_message> messages_;
  std::vector<float> samples_;
};

struct ExampleReader {
  static regio_status next(void* user, const regio_example** example, regio_error* /*error*/) {
    ExampleReader& self = *static_cast<ExampleReader*>(user);
    self.last.reset();
    const bool was_read = guarded([&] {
      if (call(&JNIEnv::CallBooleanMethod, self.iterator, "hasNext", "()Z") != 0) {
        *example =
            &self.last.emplace(call(&JNIEnv::CallObjectMethod, self.iterator, "next", "()Ljava/lang/Object;").get());
      }
      return true;
    });
    return was_read ? REGIO_OK : REGIO_CANCELLED;
  }

  jobject iterator;
  std::optional<ExampleView> last;
};

template <class Function, class... Arguments>
jlong opened(jobject options, Function function, Arguments... arguments) {
  Storage storage;
  const std::vector settings = pairs_of<regio_entry>(storage.keep(texts_from(options, "namesAndValues", "an option")));
  const Ref like = field(options, "like", "Lregio/Dataset;");
  DatasetView like_view(like.get());
  std::optional<regio_train_options> training;
  if (const Ref given = field(options, "training", "[Lregio/TrainOptions$Option;"))
    training = train_options_of(given.get(), storage);
  const regio_dataset_options chosen{
      .struct_size = sizeof chosen,
      .use = integer_field(options, "use"),
      .settings = settings.data(),
      .setting_count = settings.size(),
      .like = like_view.get(),
      .training = training ? &*training : nullptr,
      .on_note = [](void* user, const char* sentence) { tell_message(user, 0, sentence); },
      .on_progress = tell_progress,
      .cancelled = ask_whether_cancelled};
  return new_handle(regio_dataset_free, function, arguments..., &chosen);
}

const regio_dataset& dataset_at(jlong address) { return *static_cast<regio_dataset*>(Pointer{address}); }

}  // namespace

NATIVE(jlong, openExamples, jstring path, jlong model, jobject listener, jobject options) {
  return entered(jni, listener, [&] {
    return opened(options, regio_dataset_open, text_of(path, "the path").c_str(), Pointer{model});
  });
}

NATIVE(jlong, collectExamples, jobject iterator, jlong model, jobject listener, jobject options) {
  return entered(jni, listener, [&] {
    ExampleReader reader{required(iterator, "the iterator")};
    return opened(options, regio_dataset_from_callback, ExampleReader::next, &reader, Pointer{model});
  });
}

NATIVE(void, freeExamples, jlong data) { regio_dataset_free(Pointer{data}); }

NATIVE(jlong, examplesSize, jlong data) { return dataset_at(data).size; }

NATIVE(jobject, examplesClassNames, jlong data) {
  return entered(jni, [&] { return to_java(std::span(dataset_at(data).class_names, dataset_at(data).class_count)); });
}

NATIVE(jobject, examplesMetadata, jlong data) {
  return entered(jni, [&] { return to_java(std::span(dataset_at(data).metadata, dataset_at(data).metadata_count)); });
}

NATIVE(jobject, describeExample, jlong data, jlong row) {
  return entered(jni, [&] {
    const char* description = nullptr;
    checked(regio_dataset_describe, Pointer{data}, row, &description);
    return to_java(description);
  });
}

NATIVE(void, drawBoxes, jstring photo, jstring path, jobject indices, jobject names, jobject probabilities,
       jobject edges) {
  entered(jni, [&] {
    Storage storage;
    std::vector boxes = boxes_of<regio_box>(storage.keep(texts_of(names, "a name")), numbers_of(edges));
    const std::vector<int64_t> classes = integers_of(indices);
    const std::vector<double> shares = numbers_of(probabilities);
    for (size_t k = 0; k < boxes.size(); ++k) {
      boxes[k].index = classes[k];
      boxes[k].probability = shares[k];
    }
    checked(regio_draw_boxes, text_of(photo, "the photo").c_str(), boxes.data(), boxes.size(),
            text_of(path, "the path").c_str());
  });
}

}  // namespace regio::java
