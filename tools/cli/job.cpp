#include "job.hpp"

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

language::Tokenizer load_tokenizer(const Arguments& arguments, const Model& model) {
  return opened(arguments, [&] { return language::Tokenizer::of(model, arguments.data_options.tokenizer); });
}

ExampleOptions reporting_data_options(const Arguments& arguments) {
  ExampleOptions options = arguments.data_options;
  options.on_note = [](const std::string& note) { say(with_flags(note)); };
  options.on_progress = [bar = std::make_shared<ProgressBar>()](int64_t done, int64_t total) {
    bar->show("file", done, total, "");
  };
  return options;
}

std::unique_ptr<Dataset> open_validation(const Arguments& arguments, const Model& model, const Dataset& training) {
  if (arguments.validation.empty()) return nullptr;
  ExampleOptions options = reporting_data_options(arguments);
  options.like = training.metadata();
  options.class_names = training.class_names();
  return open_examples(arguments.validation, model, options, Use::Evaluation);
}

}  // namespace regio::cli
