#include "job.hpp"

#include <algorithm>

#include "regio/memory.hpp"
#include "regio/options.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

/// What `open` gives, within the command's memory budget.
template <class Open>
auto opened(const Arguments& arguments, const Open& open) {
  std::optional<decltype(open())> result;
  open_within_budget(arguments.train.memory_budget_bytes, [&] { result.emplace(open()); });
  return std::move(result).value();
}

language::SpeechOptions speech_options(const data::Options& options, const Arguments& arguments) {
  return {options,
          arguments.tokenizer,
          {.threads = arguments.threads, .memory_budget_bytes = arguments.train.memory_budget_bytes}};
}

void require_uncut_speech(const Arguments& arguments) {
  if (arguments.max_length > 0) throw UsageError("--max-length does not apply to speech, whose text must be whole");
}

}  // namespace

Model load_model(const Arguments& arguments) {
  return opened(arguments, [&] {
    Model model = Model::load(arguments.model, arguments.load);
    for (const std::string& path : arguments.functions) model = model.with_functions(path);
    if (arguments.adapter.empty()) return model;
    return arguments.any_base ? model.with_foreign_adapter(arguments.adapter) : model.with_adapter(arguments.adapter);
  });
}

RunOptions run_options(const Arguments& arguments) {
  return {.threads = arguments.threads,
          .memory_budget_bytes = arguments.train.memory_budget_bytes,
          .precision = arguments.train.precision.value_or(Precision::Float32)};
}

std::string with_flags(const std::string& sentence) { return with_options_as(OptionStyle::Flag, sentence); }

Tensors load_arrays(const std::string& path, const Arguments& arguments) {
  return opened(arguments, [&] { return data::read_arrays(path); });
}

Tensors load_inputs(const Arguments& arguments) {
  return arguments.inputs.empty() ? Tensors() : load_arrays(arguments.inputs, arguments);
}

language::Tokenizer load_tokenizer(const Arguments& arguments) {
  return opened(arguments, [&] {
    return arguments.tokenizer.empty() ? language::Tokenizer::beside(arguments.model)
                                       : language::Tokenizer::load(arguments.tokenizer);
  });
}

std::unique_ptr<Dataset> open_examples(const std::string& path, const Model& model, const Arguments& arguments,
                                       const data::Options& options, Labels labels) {
  return opened(arguments, [&]() -> std::unique_ptr<Dataset> {
    const language::SpeechOptions speech = speech_options(options, arguments);
    if (labels == Labels::Needed && language::holds_transcripts(path, model, speech)) {
      require_uncut_speech(arguments);
      return language::open_transcripts(path, model, speech);
    }
    if (!options.language.empty()) throw UsageError("--language applies only to clips for a model that transcribes");
    if (!language::holds_text(path, model, options)) {
      return (labels == Labels::Needed ? data::open_dataset : data::open_unlabelled)(path, model, options);
    }
    const auto open_text = labels == Labels::Needed ? language::open_dataset : language::open_unlabelled;
    return open_text(path, model, load_tokenizer(arguments), {options, arguments.max_length});
  });
}

std::unique_ptr<language::WritingDataset> open_recordings(const Model& model, const Arguments& arguments) {
  const language::SpeechOptions options = speech_options(reporting_data_options(arguments), arguments);
  const auto is_speech = [&](const std::string& path) { return language::holds_recordings(path, model, options); };
  if (!std::ranges::all_of(arguments.files, is_speech)) return nullptr;
  require_uncut_speech(arguments);
  return opened(arguments, [&] { return language::open_recordings(arguments.files, model, options); });
}

std::unique_ptr<Dataset> open_validation(const Arguments& arguments, const Model& model, const Dataset& training) {
  const bool is_given = !arguments.validation.empty();
  const std::string& path = is_given ? arguments.validation : arguments.data;
  data::Options options = held_out_options(path, model, arguments);
  if (!is_given && (options.split.empty() || arguments.train.validation_split > 0)) return nullptr;
  options.like = training.metadata();
  options.images.flip = options.images.crop = false;
  return open_examples(path, model, arguments, options);
}

data::Options held_out_options(const std::string& path, const Model& model, const Arguments& arguments) {
  data::Options options = reporting_data_options(arguments);
  options.images.augment = false;
  if (!model.finds_boxes()) {
    if (!options.split.empty()) throw UsageError("--split applies only to a detector's data");
  } else if (options.split.empty() && std::ranges::count(data::splits_of(path, options), "val") > 0) {
    options.split = "val";
  }
  return options;
}

data::Options reporting_data_options(const Arguments& arguments) {
  data::Options options = arguments.data_options;
  const LossOptions& loss = arguments.train.loss;
  options.labels_optional = !loss.terms.empty() || !loss.file.empty() || !loss.minimize.empty();
  options.on_note = [](const std::string& note) { say(with_flags(note)); };
  options.on_progress = [bar = std::make_shared<ProgressBar>()](int64_t done, int64_t total) {
    bar->show("file", done, total, "");
  };
  return options;
}

}  // namespace regio::cli
