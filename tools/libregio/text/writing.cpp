// Predicting and evaluating by what a model writes.
#include "regio/writing.hpp"

#include <cmath>
#include <numeric>

#include "tools/libregio/text/errors.hpp"

namespace regio::language {
namespace {

class RowsWithLoss : public Dataset {
 public:
  explicit RowsWithLoss(WritingDataset& all) : all_(all) {
    for (int64_t row = 0; row < all.size(); ++row) {
      if (all.has_loss(row)) rows_.push_back(row);
    }
  }

  int64_t size() const override { return std::ssize(rows_); }
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    return all_.read(among_all(rows), augmentation);
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    return all_.read_unpadded(among_all(rows), augmentation);
  }
  Tensor read_labels(std::span<const int64_t> rows) override { return all_.read_labels(among_all(rows)); }
  Metadata metadata() const override { return all_.metadata(); }
  std::optional<std::string> fingerprint() const override { return all_.fingerprint(); }
  std::string describe(int64_t row) const override { return all_.describe(rows_.at(row)); }
  int64_t length(int64_t row) const override { return all_.length(rows_.at(row)); }

 private:
  std::vector<int64_t> among_all(std::span<const int64_t> rows) const {
    std::vector<int64_t> found;
    for (const int64_t row : rows) found.push_back(rows_.at(row));
    return found;
  }

  WritingDataset& all_;
  std::vector<int64_t> rows_;
};

std::string written_for(int64_t row, const WritingDataset::Writer& write, const CancelCheck& cancelled) {
  // A cancelled generator gives its tokens so far, so the cancel is remembered.
  bool is_cancelled = false;
  const CancelCheck asks = [&] { return is_cancelled = is_cancelled || (cancelled && cancelled()); };
  std::string text = asks() ? "" : write(row, asks);
  if (is_cancelled) fail(ErrorKind::Cancelled, "cancelled");
  return text;
}

}  // namespace

void predict_each(const Model& model, WritingDataset& data, const Predictor::Listener& on_prediction,
                  const RunOptions& options, const CancelCheck& cancelled) {
  const WritingDataset::Writer write = data.writer(model, options);
  for (int64_t row = 0; row < data.size(); ++row) on_prediction(row, {.text = written_for(row, write, cancelled)});
}

double word_error_rate(const Model& model, WritingDataset& data, std::span<const int64_t> rows,
                       const RunOptions& options, const CancelCheck& cancelled) {
  std::vector<int64_t> all(rows.empty() ? data.size() : 0);
  std::iota(all.begin(), all.end(), 0);
  const WritingDataset::Writer write = data.writer(model, options);
  WordErrors total;
  for (const int64_t row : rows.empty() ? std::span<const int64_t>(all) : rows) {
    const WordErrors found = word_errors(data.reference(row), written_for(row, write, cancelled));
    total.errors += found.errors;
    total.words += found.words;
  }
  return static_cast<double>(total.errors) / static_cast<double>(std::max<int64_t>(total.words, 1));
}

Evaluation evaluate(const Model& model, WritingDataset& data, const EvaluateOptions& options,
                    const CancelCheck& cancelled) {
  RowsWithLoss scored(data);
  if (scored.size() < data.size() && options.on_note) {
    options.on_note(fmt::format("{} of the {} examples are too long for the loss, and count only for the WER.",
                                data.size() - scored.size(), data.size()));
  }
  Evaluation evaluation{.loss = NAN};
  if (scored.size() > 0 || data.size() == 0) evaluation = regio::evaluate(model, scored, options, cancelled);
  evaluation.examples = data.size();
  evaluation.classes.clear();  // tokens
  evaluation.guess_accuracy.reset();
  const RunOptions run{
      .threads = options.threads, .memory_budget_bytes = options.memory_budget_bytes, .precision = options.precision};
  evaluation.wer = word_error_rate(model, data, {}, run, cancelled);
  return evaluation;
}

}  // namespace regio::language
