#include <algorithm>

#include "regio/files.hpp"
#include "tools/libregio/text/labels.hpp"
#include "tools/libregio/text/rows.hpp"

namespace regio::language {
namespace {

constexpr int64_t kIgnoredLabel = -100;

/// A declared extent, or 0 where it is open.
int64_t fixed_extent(const TensorSpec& spec, size_t axis) {
  return spec.shape && axis < spec.shape->size() ? std::max<int64_t>((*spec.shape)[axis], 0) : 0;
}

int64_t fixed_length_of(const Model& model) {
  for (const TensorSpec& input : model.inputs()) {
    if (input.shape && input.shape->size() == 2 && fixed_extent(input, 1) > 0) return fixed_extent(input, 1);
  }
  return 0;
}

/// The rows are tokenised once, into a scratch file.
class TextDataset : public Dataset {
 public:
  TextDataset(const std::string& path, const Model& model, const Tokenizer& tokenizer, const TextOptions& options,
              bool labelled)
      : path_(path),
        model_(model),
        fixed_length_(fixed_length_of(model)),
        store_(File::scratch(options.scratch_directory)),
        labels_(model.class_names()) {
    if (model.outputs().empty()) fail("the model has no output");
    within(path + " holds text", [&] {
      token_inputs(model, Tensor(DType::Int64, {1, 1}), Tensor(DType::Int64, {1, 1}));
    });
    choose_max_length(options.max_length, tokenizer);
    if (!labelled) task_ = Task::Predict;
    for_each_row(path, options, [&](const Row& row) { add(row, tokenizer, !options.label.empty()); });
    within(path, [&] { labels_.number_classes(); });
    report_cuts(options);
    if (rows_.empty()) fail("{}: it holds no examples", path);
  }

  int64_t size() const override { return std::ssize(rows_); }
  std::vector<std::string> class_names() const override { return labels_.class_names(); }
  std::string describe(int64_t row) const override { return fmt::format("line {} of {}", rows_.at(row).line, path_); }

  /// A language model is not given a row's last token, after which there is nothing to predict.
  int64_t length(int64_t row) const override { return rows_.at(row).count - (task_ == Task::NextToken ? 1 : 0); }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    const int64_t width = fixed_length_ > 0 ? fixed_length_ : std::min(length_bucket(longest), max_length_);
    const Shape shape{std::ssize(rows), width};
    const Tensor ids(DType::Int64, shape);
    const Tensor mask(DType::Int64, shape);
    std::vector<int64_t> next(ids.size(), kIgnoredLabel);
    for (int64_t k = 0; k < shape[0]; ++k) {
      const std::vector<StoredToken> tokens = tokens_at(rows[k]);
      for (int64_t at = 0; at < length(rows[k]); ++at) {
        ids.values<int64_t>()[k * width + at] = tokens[at].id;
        mask.values<int64_t>()[k * width + at] = 1;
        if (task_ == Task::NextToken) next[k * width + at] = tokens[at + 1].label;
      }
    }
    Batch batch{token_inputs(model_, ids, mask)};
    if (task_ == Task::NextToken) batch.labels = Tensor::of(shape, next);
    if (task_ == Task::Classify) batch.labels = labels_.read(rows, fixed_extent(model_.outputs()[0], 1) == 1);
    return batch;
  }

 private:
  enum class Task { Unknown, Predict, Classify, NextToken };
  struct StoredToken {
    int32_t id;
    int32_t label;  ///< The id if it trains.
  };
  struct StoredRow {
    int64_t offset_bytes;
    int64_t count;
    int64_t line;
  };

  void choose_max_length(int64_t wanted, const Tokenizer& tokenizer) {
    const int64_t most = fixed_length_ > 0 ? fixed_length_ : tokenizer.context_length();
    if (most > 0 && wanted > most) fail("the maximum length is {}, but the model takes only {} tokens", wanted, most);
    max_length_ = wanted != 0 ? wanted : most > 0 ? most : INT64_MAX;
    const Frame& frame = tokenizer.state().pipeline.frame();
    const auto least = static_cast<int64_t>(std::max<size_t>(2, frame.before.size() + frame.after.size() + 1));
    if (max_length_ < least) fail("the maximum length is {}, but a row needs at least {} tokens", max_length_, least);
  }

  void add(const Row& row, const Tokenizer& tokenizer, bool needs_label) {
    if (task_ == Task::Unknown) task_ = needs_label || !row.label.is_null() ? Task::Classify : Task::NextToken;
    if (task_ == Task::NextToken && !row.label.is_null()) fail("it has a label, but the first row has none");
    Tokens tokens = tokens_of(row, tokenizer);
    const bool is_chat = !tokens.trains.empty();
    tokens.trains.resize(tokens.ids.size(), true);
    if (tokens.ids.empty()) fail("the text is empty. Fill it in, or remove the row");
    if (task_ == Task::NextToken) require_something_to_predict(tokens, is_chat);
    if (task_ == Task::Classify) labels_.add(row.label);

    if (std::ssize(tokens.ids) > max_length_) {
      if (cut_rows_++ == 0) first_cut_line_ = row.line;
      cut(tokens, is_chat || task_ == Task::NextToken ? 0 : std::ssize(tokenizer.state().pipeline.frame().after));
    }
    if (task_ == Task::NextToken) {
      while (tokens.ids.size() > 1 && !tokens.trains[tokens.ids.size() - 1]) tokens.ids.pop_back();
      if (tokens.ids.size() == 1) {
        ++dropped_rows_;
        return;
      }
    }
    store(tokens, row.line);
  }

  void require_something_to_predict(const Tokens& tokens, bool is_chat) const {
    const TensorSpec& output = model_.outputs()[0];
    const int64_t scores = fixed_extent(output, 2);
    const bool scores_each_token = !output.shape || output.shape->size() == 3;
    if (!scores_each_token || (scores > 0 && *std::max_element(tokens.ids.begin(), tokens.ids.end()) >= scores)) {
      fail(
          "it has no label, so its tokens are to be predicted, but output \"{}\" ({}) has no score for each of them. "
          "Give the rows a \"label\", or use a language model and its own tokenizer",
          output.name, to_string(output));
    }
    if (std::find(tokens.trains.begin() + 1, tokens.trains.end(), true) != tokens.trains.end()) return;
    fail("there is nothing to learn: {}",
         is_chat ? "no message of the role \"assistant\" has any words" : "the text is one token");
  }

  /// The tokens that close every text, such as BERT's [SEP], stay.
  void cut(Tokens& tokens, int64_t closing) const {
    tokens.ids.erase(tokens.ids.begin() + max_length_ - closing, tokens.ids.end() - closing);
  }

  void store(const Tokens& tokens, int64_t line) {
    std::vector<StoredToken> stored;
    for (size_t at = 0; at < tokens.ids.size(); ++at) {
      const auto id = static_cast<int32_t>(tokens.ids[at]);
      stored.push_back({id, tokens.trains[at] ? id : static_cast<int32_t>(kIgnoredLabel)});
    }
    rows_.push_back({store_->size_bytes(), std::ssize(stored), line});
    store_->append(stored.data(), static_cast<int64_t>(std::span(stored).size_bytes()));
  }

  std::vector<StoredToken> tokens_at(int64_t row) const {
    std::vector<StoredToken> tokens(rows_.at(row).count);
    store_->read(rows_[row].offset_bytes, tokens.data(), static_cast<int64_t>(std::span(tokens).size_bytes()));
    return tokens;
  }

  void report_cuts(const TextOptions& options) const {
    if (rows_.empty() && dropped_rows_ > 0) {
      fail("{}: no answer starts within the first {} tokens of its row. Raise TextOptions::max_length.", path_,
           max_length_);
    }
    if (cut_rows_ == 0 || !options.on_note) return;
    const std::string dropped = fmt::format(" {} of them lost every answer, and are left out.", dropped_rows_);
    options.on_note(fmt::format("Cut {} of the {} rows of {} to {} tokens; the first is on line {}.{}", cut_rows_,
                                size() + dropped_rows_, path_, max_length_, first_cut_line_,
                                dropped_rows_ > 0 ? dropped : ""));
  }

  std::string path_;
  Model model_;
  int64_t fixed_length_;
  int64_t max_length_ = 0;
  Task task_ = Task::Unknown;
  std::shared_ptr<File> store_;
  std::vector<StoredRow> rows_;
  LabelColumn labels_;
  int64_t cut_rows_ = 0;
  int64_t dropped_rows_ = 0;
  int64_t first_cut_line_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Tokenizer& tokenizer,
                                      const TextOptions& options) {
  return std::make_unique<TextDataset>(path, model, tokenizer, options, true);
}

std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model, const Tokenizer& tokenizer,
                                         const TextOptions& options) {
  return std::make_unique<TextDataset>(path, model, tokenizer, options, false);
}

}  // namespace regio::language
