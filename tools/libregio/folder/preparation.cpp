// How a model's publisher prepares images and sounds.
#include <algorithm>
#include <array>
#include <cmath>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/folder/readers.hpp"
#include "tools/libregio/images/image_record.hpp"

namespace regio {
namespace {

using Way = Fitting::Way;

struct Colours {
  std::array<double, 3> mean;
  std::array<double, 3> deviation;
};
constexpr Colours kHalves{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Colours kImageNet{{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}};
constexpr Colours kClip{{0.48145466, 0.4578275, 0.40821073}, {0.26862954, 0.26130258, 0.27577711}};

/// An image processor of Transformers whose steps are all told by its settings, and what it does where they are silent.
struct Processor {
  std::string_view names;  ///< Its own, and the types of the models that use it; in lower case, between spaces.
  const char* defaults;
  const Colours& colours;
  bool keeps_shape = false;  ///< A `size` that is one number is that of the shorter side.
};
constexpr Processor kProcessors[] = {
    {" vit swin swinv2 vitmae ", R"({"size": 224})", kHalves},
    {" beit data2vecvision ", R"({"size": 224, "resample": 3, "crop_size": 224})", kHalves},
    {" bit clip chineseclip dinov2 ", R"({"size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224})",
     kClip, true},
    {" blip dpt ", R"({"size": 384, "resample": 3})", kHalves},
    {" convnext convnextv2 resnet regnet cvt ", R"({"size": 384, "resample": 3, "crop_pct": 0.875})", kHalves, true},
    {" deit ", R"({"size": 256, "resample": 3, "do_center_crop": true, "crop_size": 224})", kHalves},
    {" detr yolos ", R"({"size": {"shortest_edge": 800, "longest_edge": 1333}})", kImageNet, true},
    {" dinov3vit ", R"({"size": 224})", kImageNet},
    {" efficientnet ", R"({"size": 346, "resample": 3, "crop_size": 289, "include_top": true})", kHalves},
    {" levit ", R"({"size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224, "crop_pct": 0.875})",
     kImageNet, true},
    {" mobilenetv1 mobilenetv2 ", R"({"size": 256, "do_center_crop": true, "crop_size": 224})", kHalves, true},
    {" mobilevit mobilevitv2 ",
     R"({"size": 224, "resample": 3, "do_center_crop": true, "crop_size": 256, "do_normalize": false,
         "do_flip_channel_order": true})",
     kHalves, true},
    {" poolformer ", R"({"size": 224, "resample": 3, "do_center_crop": true, "crop_size": 224, "crop_pct": 0.9})",
     kImageNet, true},
    {" pvt ", R"({"size": 224, "resample": 3})", kImageNet},
    {" rtdetr ", R"({"size": 640, "do_normalize": false})", kImageNet},
    {" segformer ", R"({"size": 512})", kImageNet},
    {" siglip ", R"({"size": 224, "resample": 3})", kHalves},
};

// clang-format off
constexpr std::string_view kHarmlessForImages[] = {
    // Who reads the file, and the form of its results.
    "image_processor_type", "feature_extractor_type", "processor_class", "transformers_version", "do_convert_rgb",
    "data_format", "input_data_format", "return_tensors", "device", "disable_grouping", "image_seq_length",
    // These are about labels.
    "do_reduce_labels", "reduce_labels", "format", "do_convert_annotations",
    // MobileViT's first files state its default by this name.
    "do_flip_channels=true",
    // DPT's sizes, where they are not rounded.
    "ensure_multiple_of=1"};
constexpr std::string_view kHarmlessForSounds[] = {
    "feature_extractor_type", "processor_class", "transformers_version", "return_attention_mask", "feature_size",
    "padding_side=\"right\"", "padding_value=0"};
/// Transformers computes the first three anew from the others.
constexpr std::string_view kHarmlessForLogMel[] = {"n_samples", "nb_max_frames", "mel_filters", "dither=0"};
// clang-format on

/// Null if the processor is not known.
const Processor* processor_named(std::string name) {
  name = name.substr(0, std::min(name.find("ImageProcessor"), name.find("FeatureExtractor")));
  std::erase_if(name, [](char letter) { return letter == '_' || letter == '-'; });
  for (char& letter : name) letter = letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
  const auto* found = std::ranges::find_if(kProcessors, [&](const Processor& processor) {
    return processor.names.find(" " + name + " ") != std::string_view::npos;
  });
  return found == std::end(kProcessors) ? nullptr : found;
}

std::vector<double> divided(std::vector<double> sides, double share) {
  for (double& side : sides) side = std::floor(side / share);
  return sides;
}

class ProcessorReader {
 public:
  ProcessorReader(Settings settings, const std::string& model_type) : settings_(std::move(settings)) {
    std::optional<std::string> name = settings_.word("image_processor_type");
    if (!name) name = settings_.word("feature_extractor_type");
    const Processor* known = processor_named(name.value_or(model_type));
    if (known == nullptr && name) record_.fitting.unsupported = *name;
    if (known != nullptr) processor_ = known;
    crops_ = settings_.has("crop_size") && known == nullptr;
    settings_.fall_back_on(Settings(processor_->defaults));
    crops_ = settings_.flag("do_center_crop").value_or(crops_);
    keeps_shape_ = !settings_.flag("default_to_square").value_or(known != nullptr ? !known->keeps_shape : !crops_);
  }

  Metadata read() {
    read_fitting();
    read_colours();
    settings_.pass_over(kHarmlessForImages);
    for (const std::string& key : settings_.rest()) lacks(key);
    return record_.entries();
  }

 private:
  void lacks(const std::string& setting) {
    std::string& list = record_.fitting.unsupported;
    list += (list.empty() ? "" : ", ") + setting;
  }

  /// {height, width}, or {the shorter side}.
  std::vector<double> sides(const std::string& key, bool is_shorter_side) {
    Settings stated = settings_.object(key);
    std::vector<double> found = settings_.numbers(key);
    if (found.size() == 1 && !is_shorter_side) found.push_back(found[0]);
    for (const char* part : {"shortest_edge", "height", "width"}) {
      if (const std::optional<double> side = stated.number(part)) found.push_back(*side);
    }
    for (const std::string& part : stated.rest()) lacks(text("{}.{}", key, part));
    return found;
  }

  void read_fitting() {
    Fitting& fitting = record_.fitting;
    fitting.rounds_down = true;
    const double resample = settings_.number("resample").value_or(2);
    const std::optional<Filter> filter = filter_of_pillow(resample);
    if (!filter) lacks(text("resample {}", resample));
    fitting.filter = filter.value_or(Filter::Bilinear);

    std::vector<double> scaled = sides("size", keeps_shape_);
    record_.size = sides("crop_size", false);
    if (!crops_) record_.size.clear();
    const std::optional<double> share = settings_.number("crop_pct");
    if (!settings_.flag("do_resize").value_or(true)) {
      fitting.way = crops_ ? Way::Cut : Way::None;
      if (!crops_) record_.size = scaled;
      return;
    }
    if (share && !crops_ && scaled.size() == 1) {  // ConvNeXt, which squeezes large images whole
      record_.size = {scaled[0], scaled[0]};
      scaled = scaled[0] < 384 ? divided(scaled, *share) : record_.size;
    } else if (share) {
      if (scaled.size() != 1) lacks("crop_pct without size.shortest_edge");
      scaled = divided(scaled, *share);
    }
    if (record_.size.empty() && scaled.size() == 1) lacks("size.shortest_edge without a crop");
    if (record_.size.empty()) record_.size = scaled;
    if (scaled.empty() || scaled.size() > 2) return lacks("size");
    if (scaled.front() < record_.size.front() || scaled.back() < record_.size.back()) lacks("crop_size beyond size");
    fitting.scale_to(scaled, record_.size);
  }

  /// A record is of pixels in [0, 1], so any other scale goes into its mean and deviation.
  void read_colours() {
    const auto stated = [&](const char* key, const std::array<double, 3>& otherwise, double neutral, bool is_used) {
      const std::vector<double> numbers = settings_.numbers(key);
      if (!is_used) return std::vector{neutral};
      return numbers.empty() ? std::vector(otherwise.begin(), otherwise.end()) : numbers;
    };
    const bool normalises = settings_.flag("do_normalize").value_or(true);
    record_.mean = stated("image_mean", processor_->colours.mean, 0, normalises);
    record_.deviation = stated("image_std", processor_->colours.deviation, 1, normalises);
    const double factor = settings_.number("rescale_factor").value_or(1.0 / 255);
    double white = settings_.flag("do_rescale").value_or(true) ? 255 * factor : 255;
    if (std::abs(white - 1) < 1e-6) white = 1;
    // EfficientNet may shift its pixels by 1, and divide them by the deviation twice.
    const double offset = settings_.flag("rescale_offset").value_or(false) ? 1 : 0;
    const bool divides_twice = settings_.flag("include_top").value_or(false);
    if (divides_twice && !normalises) lacks("include_top without do_normalize");
    for (double& mean : record_.mean) mean = (mean + offset) / white;
    for (double& deviation : record_.deviation) deviation *= (divides_twice ? deviation : 1) / white;
    record_.fitting.is_bgr = settings_.flag("do_flip_channel_order").value_or(false);
  }

  Settings settings_;
  const Processor* processor_ = kProcessors;
  bool crops_ = false;
  bool keeps_shape_ = false;
  ImageRecord record_;
};

/// "MELS FFT HOP SECONDS", or "unsupported: WHAT". Only Whisper's spectrogram is known.
std::string log_mel_record(Settings processor) {
  const std::string type = processor.word("feature_extractor_type").value_or("a feature extractor without a type");
  if (type != "WhisperFeatureExtractor") return "unsupported: " + type;
  const std::string record =
      text("{} {} {} {}", processor.number("feature_size").value_or(80), processor.number("n_fft").value_or(400),
           processor.number("hop_length").value_or(160), processor.number("chunk_length").value_or(30));
  processor.pass_over(kHarmlessForSounds);
  processor.pass_over(kHarmlessForLogMel);
  return processor.rest().empty() ? record : "unsupported: " + joined(processor.rest());
}

}  // namespace

Metadata processor_images(Settings processor, const std::string& model_type) {
  const auto is_stated = [&](const char* key) { return processor.has(key); };
  constexpr const char* kSigns[] = {"image_processor_type",
                                    "feature_extractor_type",
                                    "size",
                                    "crop_size",
                                    "image_mean",
                                    "image_std",
                                    "do_resize",
                                    "do_rescale",
                                    "do_normalize",
                                    "rescale_factor"};
  return std::ranges::any_of(kSigns, is_stated) ? ProcessorReader(std::move(processor), model_type).read() : Metadata();
}

Metadata timm_images(Settings timm) {
  const std::vector<double> shape = timm.numbers("input_size");
  if (shape.size() != 3) return {};
  ImageRecord record{.size = {shape[1], shape[2]}, .mean = timm.numbers("mean"), .deviation = timm.numbers("std")};
  std::vector<std::string> lacking;
  const std::string interpolation = timm.word("interpolation").value_or("bicubic");
  const std::optional<Filter> filter = filter_named(interpolation);
  if (!filter) lacking.push_back("interpolation " + interpolation);
  std::vector<double> scaled = divided(record.size, timm.number("crop_pct").value_or(0.875));
  const std::string mode = timm.word("crop_mode").value_or("center");
  if (mode == "center" && scaled[0] == scaled[1]) {
    scaled.pop_back();
  } else if (mode != "squash") {
    lacking.push_back(text("crop_mode {}{}", mode, mode == "center" ? " for an oblong input" : ""));
  }
  record.fitting = {.filter = filter.value_or(Filter::Bilinear), .unsupported = joined(lacking)};
  record.fitting.scale_to(scaled, record.size);
  return record.entries();
}

Metadata ultralytics_images(const Metadata& exported) {
  if (!exported.contains("imgsz") || !exported.contains("task")) return {};
  ImageRecord record{.mean = {0}, .deviation = {1}};
  try {
    record.size = Settings(text(R"({{"imgsz": {}}})", exported.at("imgsz"))).numbers("imgsz");
  } catch (const Error&) {
    return {};  // another tool may mean something else by the key
  }
  if (exported.at("task") != "classify") record.fitting.way = Fitting::Way::Letterbox;
  return record.entries();
}

Metadata processor_sounds(Settings processor) {
  std::string record = text("{}", processor.number("sampling_rate").value_or(0));
  // Other extractors make a spectrogram. A graph that takes samples all the same has that inside.
  if (!processor.has("num_mel_bins") && Settings(processor).number("feature_size").value_or(1) == 1) {
    if (processor.flag("do_normalize").value_or(false)) record += " standardized";
    processor.pass_over(kHarmlessForSounds);
    if (!processor.rest().empty()) record += " unsupported: " + joined(processor.rest());
  } else if (kSpeechPart.is_built) {
    return {{"regio.sound.sample_rate", record}, {"regio.sound.log_mel", log_mel_record(std::move(processor))}};
  }
  return {{"regio.sound.sample_rate", record}};
}

}  // namespace regio
