#include "tools/libregio/text/held/held_media.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "tools/libregio/data/box_labels.hpp"
#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/data/image.hpp"
#include "tools/libregio/data/media_dataset.hpp"
#include "tools/libregio/data/sound_input.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/labels.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// Null if there is none.
Json take_label(Fields& fields, const data::Options& options) {
  const std::vector<std::string> names = fields.names();
  const std::optional<size_t> found = data::label_among(names, options.label);
  return found ? fields.take(names[*found]) : Json();
}

void refuse_rest(const Fields& fields, const char* what) {
  for (const auto& field : fields.rest().items()) {
    if (is_blank(field.value())) continue;
    fail("\"{}\" does not apply to {}. data::Options::ignored leaves it out", field.key(), what);
  }
}

/// Each example is decoded while the caller still holds it.
class HeldMedia : public data::MediaSource {
 public:
  HeldMedia(HeldExamples& examples, const data::Request& request) : request_(request), examples_(examples) {}

  std::optional<Tensor> next(const data::Decode& decode) final {
    std::optional<HeldExample> example = examples_.next();
    if (!example) return std::nullopt;
    const std::string name = example->place.name();
    media_.files.push_back({.path = name, .label = example->place.item});
    if (shared_rate_ && example->samples) shared_rate_->add(name, example->samples->rate);
    return within(name, [&] {
      Fields fields(std::move(example->fields), request_.options.ignored);
      read_labels(*example, fields);
      return example->pixels ? decode(*example->pixels) : decode(example->samples.value());
    });
  }
  /// The label of each example is its number.
  data::MediaFiles finish() override { return std::move(media_); }

  /// Refuses a sound whose rate is not that of the first.
  void require_one_rate(const data::SharedRate& first) { shared_rate_ = first; }

 protected:
  virtual void read_labels(const HeldExample& example, Fields& fields) = 0;

  const data::Request& request_;

 private:
  HeldExamples& examples_;
  data::MediaFiles media_;
  std::optional<data::SharedRate> shared_rate_;
};

class ClassedMedia final : public HeldMedia {
 public:
  ClassedMedia(HeldExamples& examples, const data::Request& request)
      : HeldMedia(examples, request), labels_(request.classes, request.options.class_names) {}

  data::MediaFiles finish() override {
    data::MediaFiles media = HeldMedia::finish();
    if (!request_.labelled) return media;
    within(HeldExamples::kName, [&] { labels_.number_classes(); });
    media.classes = labels_.class_names();
    for (data::MediaFile& file : media.files) {
      const double number = labels_.value(file.label);
      if (number < 0 || number > INT32_MAX || number != std::floor(number))
        fail("{}: the label {} is neither the name of a class nor its number", file.path, number);
      file.label = static_cast<int64_t>(number);
    }
    return media;
  }

 private:
  void read_labels(const HeldExample& example, Fields& fields) override {
    if (request_.labelled && !example.boxes.empty()) {
      fail("it has boxes, but {}",
           request_.finds_boxes() ? "the first example has a label in their place" : "the model is no detector");
    }
    const Json label = take_label(fields, request_.options);
    if (request_.labelled && label.is_null()) {
      fail("it needs a \"{}\", the name or the number of its class",
           request_.options.label.empty() ? "label" : request_.options.label);
    }
    if (request_.labelled) labels_.add(label);
    refuse_rest(fields, example.pixels ? "a photo" : "a sound for this model");
  }

  LabelColumn labels_;
};

class BoxedPhotos final : public HeldMedia {
 public:
  using HeldMedia::HeldMedia;

  /// After the last photo.
  data::BoxLabels labels() {
    std::vector<int32_t> numbers(names_.size());
    if (const std::optional<int32_t> count = numbered_classes()) {
      for (int32_t number = 0; number < *count; ++number) labels_.classes.push_back(std::to_string(number));
      for (const auto& [name, place] : names_) numbers[place] = class_number(name).value();
    } else {
      data::ClassList classes(request_.classes);
      for (const auto& [name, place] : names_) classes.add(name);
      labels_.classes = classes.finish(request_.options.class_names);
      for (const auto& [name, place] : names_) numbers[place] = static_cast<int32_t>(classes.number_of(name));
    }
    for (data::LabelledPhoto& photo : labels_.photos) {
      for (data::BoxLabel& box : photo.boxes) box.label = numbers[box.label];
    }
    data::tidy_box_labels(labels_, HeldExamples::kName, request_);
    return std::move(labels_);
  }

 private:
  static std::optional<int32_t> class_number(const std::string& name) {
    constexpr int32_t kMostNumbered = 100'000;
    int32_t number = -1;
    const bool is_whole =
        std::from_chars(name.data(), name.data() + name.size(), number).ptr == name.data() + name.size();
    return is_whole && number >= 0 && number < kMostNumbered ? std::optional(number) : std::nullopt;
  }

  /// How many classes there are, if all boxes give theirs by number: the model's, unless a number lies beyond those.
  std::optional<int32_t> numbered_classes() const {
    auto count = static_cast<int32_t>(request_.numbered_classes().size());
    for (const auto& [name, place] : names_) {
      const std::optional<int32_t> number = class_number(name);
      if (!number || std::ranges::count(request_.classes, name) > 0) return std::nullopt;
      count = std::max(count, *number + 1);
    }
    return count;
  }

  void read_labels(const HeldExample& example, Fields& fields) override {
    if (!request_.labelled) take_label(fields, request_.options);
    refuse_rest(fields, "a photo for a detector, which learns from boxes");
    if (!request_.labelled) return;
    const ImageSize size = data::upright_size_of(example.pixels.value());
    std::vector<data::BoxLabel>& boxes = labels_.photos.emplace_back().boxes;
    for (const LabelledBox& box : example.boxes)
      boxes.push_back(within(fmt::format("box {}", boxes.size()), [&] { return label_of(box, size); }));
  }

  /// Until the last photo, classes are numbered as they come.
  data::BoxLabel label_of(const LabelledBox& box, ImageSize size) {
    if (box.name.empty()) fail("it has no class");
    within("its class", [&] { require_utf8(box.name); });
    const auto [left, top, right, bottom] = box.edges;
    const std::string edges = fmt::format("left {}, top {}, right {} and bottom {}", left, top, right, bottom);
    if (!(left < right && top < bottom)) fail("with {}, it has no area", edges);
    if (std::ranges::max(box.edges) <= 1 && (right - left < 1 || bottom - top < 1))
      fail("{} look like fractions of the photo, but pixels are needed", edges);
    const auto width = static_cast<double>(size.width);
    const auto height = static_cast<double>(size.height);
    const int32_t place = names_.emplace(box.name, static_cast<int32_t>(names_.size())).first->second;
    if (const auto label = data::box_within_photo(place, {left / width, top / height, right / width, bottom / height}))
      return *label;
    fail("with {}, it lies outside its photo, which is {} pixels wide and {} high", edges, size.width, size.height);
  }

  std::map<std::string, int32_t> names_;
  data::BoxLabels labels_;
};

}  // namespace

std::unique_ptr<Dataset> open_held_photos(HeldExamples& examples, const data::Request& request) {
  // A class in place of boxes asks for a classifier's head on the detector, as class folders do.
  const HeldExample& first = examples.first();
  const bool has_class = within(first.place.name(), [&] {
    Fields fields(first.fields, request.options.ignored);
    return request.labelled && first.boxes.empty() && !take_label(fields, request.options).is_null();
  });
  if (request.finds_boxes() && !has_class) {
    BoxedPhotos photos(examples, request);
    return data::open_detector_photos(
        photos, [&] { return photos.labels(); }, request);
  }
  ClassedMedia photos(examples, request);
  return data::open_image_dataset(photos, request);
}

std::unique_ptr<Dataset> open_held_sounds(HeldExamples& examples, const data::Request& request) {
  ClassedMedia sounds(examples, request);
  if (const std::optional<int64_t> rate = data::stated_sample_rate(request))
    return data::open_sound_dataset(sounds, *rate, request);
  const int64_t rate = examples.first().samples.value().rate;
  data::SharedRate shared;
  shared.add(examples.first().place.name(), rate);
  sounds.require_one_rate(shared);
  std::unique_ptr<Dataset> opened = data::open_sound_dataset(sounds, rate, request);
  shared.note(request);
  return opened;
}

ClipSource held_clips(HeldExamples& examples, const data::Options& options, bool needs_text) {
  return {.next_held = [&examples, &options, needs_text](ListedClip& clip) -> std::optional<Samples> {
    std::optional<HeldExample> example = examples.next();
    if (!example) return std::nullopt;
    clip.path = example->place.name();
    within(clip.path, [&] {
      Fields fields(std::move(example->fields), options.ignored);
      take_clip_fields(fields, options.label, needs_text, clip);
      if (!needs_text) {
        fields.take(lower_cased(options.label));
        for (const char* name : hints::kTranscriptColumns) fields.take(name);
      }
      refuse_rest(fields, "a sound that the model transcribes");
    });
    return example->samples;
  }};
}

}  // namespace regio::language
