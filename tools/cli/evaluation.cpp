#include "evaluation.hpp"

#include <algorithm>

#include "commands.hpp"
#include "job.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

constexpr size_t kMostClassesShown = 40;

std::string percentage(int64_t part, int64_t whole) {
  return whole == 0 ? "-" : fmt::format("{:.1f}%", 100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

Evaluation evaluated(const Model& model, Dataset& examples, const Arguments& arguments) {
  const TrainOptions& train = arguments.train;
  const auto note = [](const std::string& sentence) { say(with_flags(sentence)); };
  return evaluate(model, examples, {train.loss, train.batch_size, arguments.threads, train.memory_budget_bytes, note});
}

}  // namespace

std::string summary_of(const Evaluation& evaluation) {
  std::string summary = fmt::format("loss {:.4f}", evaluation.loss);
  if (evaluation.accuracy) summary += fmt::format(", accuracy {:.1f}%", 100 * *evaluation.accuracy);
  if (evaluation.iou) summary += fmt::format(", IoU {:.1f}%", 100 * *evaluation.iou);
  return summary;
}

Json to_json(const Evaluation& evaluation) {
  Json classes = Json::array();
  for (const ClassResult& one : evaluation.classes) {
    classes.push_back(
        {{"name", one.name}, {"labelled", one.labelled}, {"predicted", one.predicted}, {"correct", one.correct}});
  }
  return {{"loss", evaluation.loss},
          {"accuracy", evaluation.accuracy ? Json(*evaluation.accuracy) : Json()},
          {"iou", evaluation.iou ? Json(*evaluation.iou) : Json()},
          {"examples", evaluation.examples},
          {"classes", classes}};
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
  for (const ClassResult& one : classes) {
    rows.push_back({one.name, std::to_string(one.labelled), percentage(one.correct, one.labelled),
                    percentage(one.correct, one.predicted)});
  }
  print_table("lrrr", rows);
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
      open_examples(arguments.data, model, arguments, reporting_data_options(arguments));
  const Evaluation evaluation = evaluated(model, *examples, arguments);
  if (arguments.json) return print(to_line(to_json(evaluation)));
  print(fmt::format("loss {:.6g}", evaluation.loss));
  if (evaluation.accuracy) print(fmt::format("accuracy {:.4f}", *evaluation.accuracy));
  if (evaluation.iou) print(fmt::format("iou {:.4f}", *evaluation.iou));
  print(fmt::format("examples {}", evaluation.examples));
  print_classes(evaluation);
}

}  // namespace regio::cli
