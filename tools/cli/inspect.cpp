#include <fmt/ranges.h>

#include "commands.hpp"
#include "job.hpp"
#include "json.hpp"
#include "quantities.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

Json specs_json(const std::vector<TensorSpec>& specs) {
  Json list = Json::array();
  for (const TensorSpec& spec : specs) {
    list.push_back({{"name", spec.name},
                    {"type", spec.type ? Json(to_string(*spec.type)) : Json()},
                    {"shape", spec.shape ? Json(*spec.shape) : Json()}});
  }
  return list;
}

int64_t count_parameters(const Inspection& found, bool trained) {
  int64_t count = 0;
  for (const WeightChoice& weight : found.weights) count += weight.trains == trained ? element_count(weight.shape) : 0;
  return count;
}

/// Null if there is none. Going through a line first mends names that are no UTF-8.
Json recipe_json(const Inspection& found) {
  return found.recipe.empty() ? Json() : Json::parse(Json::parse(to_line(found.recipe)).get<std::string>());
}

/// One row for each list of settings. Long lists of names are counted.
void add_recipe_rows(const std::string& title, const Json& part, std::vector<std::vector<std::string>>& rows) {
  constexpr size_t kMostListed = 8;
  const size_t place = rows.size();
  std::string settings;
  for (const auto& [key, value] : part.items()) {
    if (value.is_object()) {
      add_recipe_rows(title.empty() ? key : fmt::format("{}.{}", title, key), value, rows);
    } else if (value.is_array() && value[0].is_object()) {
      for (size_t k = 0; k < value.size(); ++k) add_recipe_rows(fmt::format("{}[{}]", key, k), value[k], rows);
    } else {
      const bool is_long = value.is_array() && value.size() > kMostListed;
      settings += fmt::format("{}{}={}", settings.empty() ? "" : " ", key,
                              is_long ? fmt::format("[{} in all]", value.size()) : to_line(value));
    }
  }
  if (!settings.empty()) rows.insert(rows.begin() + static_cast<ptrdiff_t>(place), {title, settings});
}

Json inspection_json(const Model& model, const Inspection& found) {
  Json weights = Json::array();
  for (const WeightChoice& weight : found.weights) {
    weights.push_back({{"name", weight.name},
                       {"type", to_string(weight.type)},
                       {"shape", weight.shape},
                       {"trains", weight.trains},
                       {"reason", weight.reason},
                       {"uses", weight.uses}});
  }
  return {{"inputs", specs_json(found.inputs)},
          {"outputs", specs_json(model.outputs())},
          {"classes", model.class_names()},
          {"weights", weights},
          {"trained_parameters", count_parameters(found, true)},
          {"recipe", recipe_json(found)},
          {"run_blockers", found.run_blockers},
          {"train_blockers", found.train_blockers},
          {"notes", found.notes},
          {"forward_flops", found.forward_flops},
          {"step_flops", found.step_flops},
          {"micro_batch", found.micro_batch},
          {"peak_bytes", found.peak_bytes}};
}

void print_specs(const char* title, const std::vector<TensorSpec>& specs) {
  std::vector<std::vector<std::string>> rows;
  rows.reserve(specs.size());
  for (const TensorSpec& spec : specs) rows.push_back({spec.name, to_string(spec)});
  print(title);
  print_table("ll", rows);
}

void print_list(const char* title, const std::vector<std::string>& lines) {
  if (!lines.empty()) print(title);
  for (const std::string& line : lines) print("  " + plain(line));
}

void print_inspection(const Model& model, const Inspection& found) {
  print_specs("Inputs", found.inputs);
  print_specs("Outputs", model.outputs());
  std::vector<std::vector<std::string>> rows;
  for (const WeightChoice& weight : found.weights) {
    const std::string sharing = weight.uses > 1 ? fmt::format(", shared by {} nodes", weight.uses) : "";
    rows.push_back({weight.trains ? "trains" : "frozen", weight.name,
                    to_string(weight.type) + " " + to_string(weight.shape), weight.reason + sharing});
  }
  print(fmt::format("Weights: {} numbers train, {} are frozen", count_parameters(found, true),
                    count_parameters(found, false)));
  print_table("llll", rows);
  rows.clear();
  add_recipe_rows("", recipe_json(found), rows);
  if (!rows.empty()) print("Recipe");
  print_table("ll", rows);
  print_list("Notes", found.notes);
  print_list("It cannot run:", found.run_blockers);
  print_list("It cannot train:", found.train_blockers);
  if (!found.run_blockers.empty() || found.forward_flops + found.peak_bytes == 0) return;

  print("Cost of one batch");
  rows = {{"forward_flops", std::to_string(found.forward_flops), count_text(static_cast<double>(found.forward_flops))}};
  if (found.train_blockers.empty()) {
    rows.push_back({"step_flops", std::to_string(found.step_flops), count_text(static_cast<double>(found.step_flops))});
    rows.push_back({"peak_bytes", std::to_string(found.peak_bytes), size_text(found.peak_bytes)});
    rows.push_back({"micro_batch", std::to_string(found.micro_batch)});
  }
  print_table("lrl", rows);
}

}  // namespace

void inspect_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  if (arguments.operators) {
    const std::vector<std::string> names = model.operators();
    return print(arguments.json ? to_line({{"operators", names}}) : plain(fmt::format("{}", fmt::join(names, ","))));
  }
  std::unique_ptr<Dataset> examples;
  if (!arguments.data.empty()) examples = open_examples(arguments.data, model, reporting_data_options(arguments));
  const std::unique_ptr<Dataset> validation = examples ? open_validation(arguments, model, *examples) : nullptr;
  Inspection found =
      inspect(model, arguments.train,
              {examples.get(), load_inputs(arguments), arguments.lowered, arguments.after_pass, validation.get()});
  for (std::vector<std::string>* sentences : {&found.notes, &found.run_blockers, &found.train_blockers}) {
    for (std::string& sentence : *sentences) sentence = with_flags(sentence);
  }
  if (arguments.json) {
    Json result = inspection_json(model, found);
    if (arguments.lowered) result["lowered"] = found.lowered;
    return print(to_line(result));
  }
  print_inspection(model, found);
  if (arguments.lowered) print("Commands\n" + plain_lines(found.lowered));
}

}  // namespace regio::cli
