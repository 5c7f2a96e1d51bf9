#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands.hpp"
#include "job.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

/// A lone score is that of the second of two classes.
std::vector<double> probabilities_of(std::vector<double> scores, bool are_probabilities) {
  if (scores.size() == 1) scores.insert(scores.begin(), are_probabilities ? 1 - scores[0] : 0);
  if (are_probabilities) return scores;
  const double highest = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - highest);
  for (double& score : scores) score /= sum;
  return scores;
}

class PredictionPrinter {
 public:
  PredictionPrinter(const Model& model, const Arguments& arguments)
      : names_(model.class_names()), gives_probabilities_(model.gives_probabilities()), arguments_(arguments) {}

  void show(const std::string& example, const std::vector<double>& scores) const {
    if (std::any_of(scores.begin(), scores.end(), [](double score) { return std::isnan(score); })) {
      throw Error(ErrorKind::Invalid, fmt::format("the model gives NaN for {}", example));
    }
    if (scores.size() == 1 && names_.empty() && !gives_probabilities_) {  // a regression
      return print(arguments_.json ? to_line({{"example", example}, {"value", scores[0]}})
                                   : fmt::format("{}\t{:.6g}", plain(example), scores[0]));
    }
    const std::vector<double> probabilities = probabilities_of(scores, gives_probabilities_);
    std::vector<size_t> order(probabilities.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return probabilities[a] > probabilities[b]; });
    order.resize(std::min<size_t>(order.size(), arguments_.top));

    std::string line = plain(example);
    Json classes = Json::array();
    for (const size_t number : order) {
      const std::string name = number < names_.size() ? names_[number] : std::to_string(number);
      line += fmt::format("\t{}\t{:.4f}", plain(name), probabilities[number]);
      classes.push_back({{"name", name}, {"index", number}, {"probability", probabilities[number]}});
    }
    print(arguments_.json ? to_line({{"example", example}, {"classes", classes}}) : line);
  }

 private:
  std::vector<std::string> names_;
  bool gives_probabilities_;
  const Arguments& arguments_;
};

/// One example at a time suits a model whose batch is fixed.
int64_t prediction_batch(const Model& model, int64_t wanted) {
  const auto is_fixed = [](const TensorSpec& input) {
    return input.shape && !input.shape->empty() && (*input.shape)[0] >= 0;
  };
  return std::any_of(model.inputs().begin(), model.inputs().end(), is_fixed) ? 1 : wanted;
}

void require_class_scores(const std::string& name, const Tensor& output, int64_t rows) {
  const Shape& shape = output.shape();
  const bool one_list = !shape.empty() && shape[0] == rows && output.size() > 0 &&
                        std::count_if(shape.begin() + 1, shape.end(), [](int64_t extent) { return extent > 1; }) <= 1;
  if (one_list) return;
  throw Error(ErrorKind::Unsupported,
              fmt::format("output \"{}\" has shape {} for {} examples, which is not one list of scores for each. "
                          "`regio run` writes it whole.",
                          name, to_string(shape), rows));
}

}  // namespace

void predict_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  if (model.outputs().empty()) throw Error(ErrorKind::Invalid, arguments.model + " has no output");
  const std::string& output = model.outputs()[0].name;
  const int64_t batch = prediction_batch(model, arguments.train.batch_size);
  const PredictionPrinter printer(model, arguments);
  Runner runner(model, {.threads = arguments.threads});
  data::Options options = reporting_data_options(arguments);
  for (const std::string& path : arguments.files) {
    const std::unique_ptr<Dataset> examples = data::open_unlabelled(path, model, options);
    options.like = examples->metadata();  // so that defaults are announced once
    for (int64_t first = 0; first < examples->size(); first += batch) {
      std::vector<int64_t> rows(std::min(batch, examples->size() - first));
      std::iota(rows.begin(), rows.end(), first);
      const Tensor scores = runner.run(examples->read(rows, std::nullopt).inputs).at(output);
      require_class_scores(output, scores, std::ssize(rows));
      for (int64_t k = 0; k < std::ssize(rows); ++k) {
        printer.show(examples->describe(rows[k]), scores.rows(k, k + 1).to_vector<double>());
      }
    }
  }
}

}  // namespace regio::cli
