#include "commands.hpp"
#include "job.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

/// Lists within lists, as the shape says. A scalar becomes a list of one.
Json nested_list(const Tensor& values) {
  if (values.rank() <= 1) {
    return is_float(values.dtype()) ? Json(values.to_vector<double>()) : Json(values.to_vector<int64_t>());
  }
  const Shape inner(values.shape().begin() + 1, values.shape().end());
  Json list = Json::array();
  for (int64_t k = 0; k < values.shape()[0]; ++k) list.push_back(nested_list(values.rows(k, k + 1).reshaped(inner)));
  return list;
}

std::string prediction_json(const std::string& example, const Prediction& prediction) {
  Json line{{"example", example}};
  for (const ClassProbability& one : prediction.classes) {
    line["classes"].push_back({{"name", one.name}, {"index", one.index}, {"probability", one.probability}});
  }
  const Tensor& values = prediction.values;
  if (values.size() == 1 && is_float(values.dtype())) line["value"] = values.to_vector<double>()[0];
  if (prediction.classes.empty()) line["values"] = nested_list(values);
  return to_line(line);
}

std::string prediction_text(const std::string& example, const Prediction& prediction) {
  std::string line = plain(example);
  for (const ClassProbability& one : prediction.classes) {
    line += fmt::format("\t{}\t{:.4f}", plain(one.name), one.probability);
  }
  for (const double value : prediction.values.to_vector<double>()) {
    line += is_float(prediction.values.dtype()) ? fmt::format("\t{:.6g}", value) : fmt::format("\t{:.0f}", value);
  }
  return line;
}

}  // namespace

void predict_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  Predictor predictor(model, run_options(arguments));
  const auto line_of = arguments.json ? prediction_json : prediction_text;
  data::Options options = reporting_data_options(arguments);
  for (const std::string& path : arguments.files) {
    const std::unique_ptr<Dataset> examples = open_examples(path, model, arguments, options, Labels::Unused);
    options.like = examples->metadata();  // so that defaults are announced once
    const auto show = [&](int64_t row, const Prediction& found) { print(line_of(examples->describe(row), found)); };
    predictor.predict_each(*examples, show, arguments.top, arguments.train.batch_size);
  }
}

}  // namespace regio::cli
