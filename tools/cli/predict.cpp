#include <fmt/ranges.h>

#include <algorithm>

#include "commands.hpp"
#include "drawings.hpp"
#include "job.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

/// Calls `visit` with a few thousand values at a time, and whether they are the first.
void for_each_piece(const Tensor& values, const std::function<void(const Tensor&, bool)>& visit) {
  constexpr int64_t kPiece = 4096;
  const Tensor all = values.reshaped({values.size()});
  for (int64_t at = 0; at < all.size(); at += kPiece) visit(all.rows(at, std::min(at + kPiece, all.size())), at == 0);
}

/// Lists within lists, as the shape says. A scalar becomes a list of one.
void print_nested_list(const Tensor& values) {
  print_part("[");
  if (values.rank() <= 1) {
    for_each_piece(values, [](const Tensor& piece, bool is_first) {
      const std::string list =
          to_line(is_float(piece.dtype()) ? Json(piece.to_vector<double>()) : Json(piece.to_vector<int64_t>()));
      print_part((is_first ? "" : ",") + list.substr(1, list.size() - 2));
    });
  } else {
    const Shape inner(values.shape().begin() + 1, values.shape().end());
    for (int64_t k = 0; k < values.shape()[0]; ++k) {
      if (k > 0) print_part(",");
      print_nested_list(values.rows(k, k + 1).reshaped(inner));
    }
  }
  print_part("]");
}

Json to_json(const ClassProbability& one) {
  return {{"name", one.name}, {"index", one.index}, {"probability", one.probability}};
}

/// A line goes out in parts, since that of a dense output is many times its size.
void print_json(const std::string& example, const Prediction& prediction) {
  Json line{{"example", example}};
  for (const ClassProbability& one : prediction.classes) line["classes"].push_back(to_json(one));
  if (prediction.text) line["text"] = *prediction.text;
  if (prediction.boxes) {
    Json& boxes = line["boxes"] = Json::array();
    for (const FoundBox& box : *prediction.boxes) boxes.emplace_back(to_json(box))["box"] = box.edges;
  }
  const Tensor& values = prediction.values;
  if (values.size() == 1 && is_float(values.dtype())) line["value"] = values.to_vector<double>()[0];
  const std::string start = to_line(line);
  if (!prediction.classes.empty() || prediction.boxes || prediction.text) return print(start);
  print_part(start.substr(0, start.size() - 1) + ",\"values\":");
  print_nested_list(values);
  print("}");
}

void print_text(const std::string& example, const Prediction& prediction) {
  print_part(plain(example));
  for (const ClassProbability& one : prediction.classes)
    print_part(fmt::format("\t{}\t{:.4f}", plain(one.name), one.probability));
  if (prediction.text) print_part("\t" + plain(*prediction.text));
  for (const FoundBox& box : prediction.boxes.value_or(std::vector<FoundBox>()))
    print_part(fmt::format("\t{}\t{:.4f}\t{:.0f}", plain(box.name), box.probability, fmt::join(box.edges, ",")));
  for_each_piece(prediction.values, [](const Tensor& piece, bool /*is_first*/) {
    for (const double value : piece.to_vector<double>())
      print_part(is_float(piece.dtype()) ? fmt::format("\t{:.6g}", value) : fmt::format("\t{:.0f}", value));
  });
  print("");
}

}  // namespace

void predict_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  Drawings drawings(arguments, model);
  std::optional<Predictor> predictor;
  const auto print_line = arguments.json ? print_json : print_text;
  open_each(arguments.files, model, reporting_data_options(arguments), [&](Dataset& examples) {
    const auto show = [&](int64_t row, const Prediction& found) {
      drawings.add(examples, row, found);
      print_line(examples.describe(row), found);
    };
    if (!predictor) predictor.emplace(model, run_options(arguments));
    predictor->predict_each(examples, show, arguments.top, arguments.train.batch_size);
  });
}

}  // namespace regio::cli
