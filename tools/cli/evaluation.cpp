#include "evaluation.hpp"

#include <algorithm>
#include <cmath>

#include "commands.hpp"
#include "job.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

constexpr size_t kMostClassesShown = 40;

struct Figure {
  const char* name;
  std::optional<double> Evaluation::*value;
  bool is_fraction;
};
constexpr Figure kFigures[] = {
    {"accuracy", &Evaluation::accuracy, true},
    {"iou", &Evaluation::iou, true},
    {"rmse", &Evaluation::rmse, false},
    {"mae", &Evaluation::mae, false},
    {"wer", &Evaluation::wer, true},
    {"map50", &Evaluation::map50, true},
    {"map", &Evaluation::map, true},
    {"recall", &Evaluation::recall, true},
    {"guess_accuracy", &Evaluation::guess_accuracy, true},
    {"guess_rmse", &Evaluation::guess_rmse, false},
};

std::string percentage(int64_t part, int64_t whole) {
  return whole == 0 ? "-" : fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

Evaluation evaluated(const Model& model, Dataset& examples, const Arguments& arguments) {
  const bool ends_fit = arguments.command == finetune_command;
  const Precision precision = ends_fit ? Precision::Float32 : run_options(arguments).precision;
  const TrainOptions& train = arguments.train;
  const auto note = [](const std::string& sentence) { say(with_flags(sentence)); };
  const EvaluateOptions options{train.loss, train.batch_size, arguments.threads, train.memory_budget_bytes,
                                note,       precision};
  return evaluate(model, examples, options);
}

}  // namespace

std::string summary_of(const Evaluation& evaluation) {
  std::string summary = fmt::format("loss {:.4f}", evaluation.loss);
  if (evaluation.accuracy) summary += fmt::format(", accuracy {:.1f}%", 100 * *evaluation.accuracy);
  if (evaluation.iou) summary += fmt::format(", IoU {:.1f}%", 100 * *evaluation.iou);
  if (evaluation.rmse) summary += fmt::format(", RMSE {:.5g}", *evaluation.rmse);
  if (evaluation.wer) summary += fmt::format(", WER {:.1f}%", 100 * *evaluation.wer);
  if (evaluation.map50) summary += fmt::format(", mAP50 {:.1f}%", 100 * *evaluation.map50);
  if (evaluation.recall) summary += fmt::format(", recall {:.1f}%", 100 * *evaluation.recall);
  return summary;
}

Json to_json(const Evaluation& evaluation) {
  Json classes = Json::array();
  for (const ClassResult& one : evaluation.classes) {
    classes.push_back(
        {{"name", one.name}, {"labelled", one.labelled}, {"predicted", one.predicted}, {"correct", one.correct}});
    if (one.ap50) classes.back()["ap50"] = *one.ap50;
  }
  Json all = {{"loss", evaluation.loss}};
  for (const Figure& figure : kFigures) {
    const std::optional<double>& value = evaluation.*figure.value;
    all[figure.name] = value ? Json(*value) : Json();
  }
  all["examples"] = evaluation.examples;
  all["classes"] = classes;
  return all;
}

void print_classes(const Evaluation& evaluation) {
  std::vector<ClassResult> classes = evaluation.classes;
  if (classes.empty()) return;
  if (classes.size() > kMostClassesShown) {
    print(fmt::format("The {} of {} classes with the most misses (--json lists all):", kMostClassesShown,
                      classes.size()));
    std::stable_sort(classes.begin(), classes.end(), [](const ClassResult& a, const ClassResult& b) {
      return a.labelled - a.correct > b.labelled - b.correct;
    });
    classes.resize(kMostClassesShown);
  }
  std::vector<std::vector<std::string>> rows{{"class", "examples", "recall", "precision"}};
  if (evaluation.map50) rows[0] = {"class", "boxes", "recall", "precision", "AP50"};
  for (const ClassResult& one : classes) {
    rows.push_back({one.name, std::to_string(one.labelled), percentage(one.correct, one.labelled),
                    percentage(one.correct, one.predicted)});
    if (evaluation.map50) rows.back().push_back(one.ap50 ? fmt::format("{:.1f}%", 100 * *one.ap50) : "-");
  }
  print_table(evaluation.map50 ? "lrrrr" : "lrrr", rows);
}

std::pair<Model, std::optional<Evaluation>> requantise(const Model& model, Dataset* examples,
                                                       const Arguments& arguments) {
  const Model rounded = model.requantised();
  if (examples == nullptr) {
    say("warning: rounding may have lost much of the adapter; --data measures how much.");
    return {rounded, std::nullopt};
  }
  const Evaluation before = evaluated(model, *examples, arguments);
  const Evaluation after = evaluated(rounded, *examples, arguments);
  say(fmt::format("On {} examples, with the adapters apart: {}. Rounded into the weights: {}.", after.examples,
                  summary_of(before), summary_of(after)));
  return {rounded, after};
}

void eval_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  const std::unique_ptr<Dataset> examples =
      open_examples(arguments.data, model, reporting_data_options(arguments), Use::Evaluation);
  const Evaluation evaluation = evaluated(model, *examples, arguments);
  if (arguments.json) return print(to_line(to_json(evaluation)));
  if (!std::isnan(evaluation.loss)) print(fmt::format("loss {:.6g}", evaluation.loss));
  for (const auto& [name, member, is_fraction] : kFigures) {
    if (const std::optional<double>& value = evaluation.*member)
      print(is_fraction ? fmt::format("{} {:.4f}", name, *value) : fmt::format("{} {:.6g}", name, *value));
  }
  print(fmt::format("examples {}", evaluation.examples));
  print_classes(evaluation);
}

}  // namespace regio::cli
