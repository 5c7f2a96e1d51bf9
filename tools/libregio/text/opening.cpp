// Which reader a path and a model call for.
#include "tools/libregio/text/opening.hpp"

#include <algorithm>

#include "regio/memory.hpp"

namespace regio {
namespace {

language::SpeechOptions listening_options(const ExampleOptions& options) {
  return {options, options.tokenizer, {.threads = options.threads, .memory_budget_bytes = options.memory_budget_bytes}};
}

void choose_validation_split(const std::string& path, ExampleOptions& options) {
  const std::vector<std::string> splits = data::splits_of(path, options);
  if (std::ranges::count(splits, "val") > 0) {
    options.split = "val";
  } else if (!splits.empty() && options.like.empty() && options.on_note) {
    options.on_note(path + " has no val split, so the training photos are measured.");
  }
}

std::unique_ptr<Dataset> open_path(const std::string& path, const Model& model, ExampleOptions& options, Use use) {
  const bool is_labelled = use != Use::Prediction;
  if ((is_labelled ? language::holds_transcripts : language::holds_recordings)(path, model,
                                                                               listening_options(options))) {
    return is_labelled ? language::open_transcripts(path, model, for_speech(options))
                       : language::open_recordings({path}, model, for_speech(options));
  }
  require_no_speech_options(options);
  if (language::holds_text(path, model, options)) {
    const auto open_text = is_labelled ? language::open_dataset : language::open_unlabelled;
    return open_text(path, model, language::Tokenizer::of(model, options.tokenizer), {options, options.max_length});
  }
  if (use == Use::Evaluation && options.split.empty() && model.finds_boxes()) choose_validation_split(path, options);
  return (is_labelled ? data::open_dataset : data::open_unlabelled)(path, model, options);
}

}  // namespace

language::SpeechOptions for_speech(const ExampleOptions& options) {
  if (options.max_length > 0)
    throw UnfitOption("TextOptions::max_length does not apply to speech, whose text must be whole");
  return listening_options(options);
}

void require_no_speech_options(const ExampleOptions& options) {
  if (!options.language.empty())
    throw UnfitOption("data::Options::language applies only to clips for a model that transcribes");
}

std::unique_ptr<Dataset> opened_for(Use use, const Model& model, ExampleOptions options,
                                    const std::function<std::unique_ptr<Dataset>(ExampleOptions&)>& open) {
  if (!options.split.empty() && !model.finds_boxes())
    throw UnfitOption("data::Options::split applies only to a detector's data");
  if (use != Use::Training) options.images.flip = options.images.crop = options.images.augment = false;
  std::unique_ptr<Dataset> examples;
  open_within_budget(options.memory_budget_bytes, [&] { examples = open(options); });
  Metadata& record = examples->model_record.emplace();
  for (const auto& [key, value] : examples->metadata()) {
    if (model.metadata().contains(key)) record[key] = model.metadata().at(key);
  }
  return examples;
}

std::unique_ptr<Dataset> open_examples(const std::string& path, const Model& model, const ExampleOptions& options,
                                       Use use) {
  return opened_for(use, model, options, [&](ExampleOptions& own) { return open_path(path, model, own, use); });
}

void open_each(const std::vector<std::string>& paths, const Model& model, const ExampleOptions& options,
               const std::function<void(Dataset&)>& visit) {
  const auto is_speech = [&](const std::string& path) {
    return language::holds_recordings(path, model, listening_options(options));
  };
  if (!paths.empty() && std::ranges::all_of(paths, is_speech)) {
    return visit(*opened_for(Use::Prediction, model, options, [&](ExampleOptions& own) {
      return language::open_recordings(paths, model, for_speech(own));
    }));
  }
  ExampleOptions alike = options;
  for (const std::string& path : paths) {
    const std::unique_ptr<Dataset> examples = open_examples(path, model, alike, Use::Prediction);
    alike.like = examples->metadata();  // so that defaults are announced once
    alike.like.insert(options.like.begin(), options.like.end());
    visit(*examples);
  }
}

}  // namespace regio
