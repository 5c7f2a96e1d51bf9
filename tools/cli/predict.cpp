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
  PredictionPrinter(const Model& model, const Tensors& inputs, const Arguments& arguments)
      : names_(model.class_names()), gives_probabilities_(model.gives_probabilities(inputs)), arguments_(arguments) {}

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

/// The batch size that the file was exported for, or 0 if it takes any.
int64_t fixed_batch_size(const Model& model) {
  for (const TensorSpec& input : model.inputs()) {
    if (input.shape && input.batch_axis) return std::max<int64_t>((*input.shape)[*input.batch_axis], 0);
  }
  return 0;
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

/// How many rows from `first` on make a batch without padding, which could change their scores.
int64_t rows_of_one_length(const Dataset& examples, int64_t first, int64_t most) {
  const int64_t end = std::min(first + most, examples.size());
  int64_t next = first + 1;
  while (next < end && examples.length(next) == examples.length(first)) ++next;
  return next - first;
}

}  // namespace

void predict_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  if (model.outputs().empty()) throw Error(ErrorKind::Invalid, arguments.model + " has no output");
  const std::string output = model.scored_output();
  const int64_t fixed = fixed_batch_size(model);
  const int64_t batch = fixed > 0 ? fixed : arguments.train.batch_size;
  std::optional<PredictionPrinter> printer;
  RunOptions chosen = run_options(arguments);
  chosen.eval_mode = true;
  Runner runner(model, chosen);
  data::Options options = reporting_data_options(arguments);
  for (const std::string& path : arguments.files) {
    const std::unique_ptr<Dataset> examples = open_examples(path, model, arguments, options, Labels::Unused);
    options.like = examples->metadata();  // so that defaults are announced once
    for (int64_t first = 0, count = 0; first < examples->size(); first += count) {
      count = rows_of_one_length(*examples, first, batch);
      std::vector<int64_t> rows(std::max(count, fixed), first);  // a fixed batch is filled up with its first example
      std::iota(rows.begin(), rows.begin() + count, first);
      const Tensors inputs = examples->read(rows, std::nullopt).inputs;
      const Tensor scores = runner.run(inputs).at(output);
      if (!printer) printer.emplace(model, inputs, arguments);
      require_class_scores(output, scores, std::ssize(rows));
      for (int64_t k = 0; k < count; ++k) {
        printer->show(examples->describe(rows[k]), scores.rows(k, k + 1).to_vector<double>());
      }
    }
  }
}

}  // namespace regio::cli
