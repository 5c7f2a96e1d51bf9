#include <algorithm>
#include <cmath>

#include "tools/libregio/data/sources.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/embedded_texts.hpp"
#include "tools/libregio/text/labels.hpp"
#include "tools/libregio/text/pair_dataset.hpp"
#include "tools/libregio/text/text_to_text.hpp"
#include "tools/libregio/text/token_store.hpp"

namespace regio::language {
namespace {

/// The rows are tokenised once, into a scratch file.
class TextDataset : public Dataset {
 public:
  TextDataset(RowSource& source, const Model& model, const Tokenizer& tokenizer, const TextOptions& options,
              bool labelled)
      : name_(source.name()),
        model_(model),
        tokenizer_(tokenizer),
        pad_token_(pad_token_of(model, tokenizer)),
        fixed_length_(fixed_length_of(model)),
        store_(options.scratch_directory),
        labels_(data::known_classes(model, options), options.class_names) {
    if (model.outputs().empty()) fail("the model has no output");
    within(name_ + " holds text", [&] {
      token_inputs(model, Tensor(DType::Int64, {1, 1}), Tensor(DType::Int64, {1, 1}));
    });
    if (!labelled) task_ = Task::Predict;
    is_cut_wanted_ = options.max_length != 0;
    if (!labelled && is_text_encoder(model)) embedded_.emplace(model);
    max_length_ = max_length_of(model, tokenizer, options.max_length, embedded_ || (!labelled && scores_each_token()));
    for_each_row(source, options, [&](const Row& row) { add(row, !options.label.empty()); });
    within(name_, [&] { labels_.number_classes(); });
    report_cuts(options);
    if (lacks_prompts_ && options.on_note) {
      options.on_note(
          "The model has prompts for queries or documents. Name a text \"query\" or \"document\" to give it its "
          "prompt.");
    }
    if (places_.empty()) fail("{}: it holds no examples", name_);
    // A token that was added to the tokenizer alone cannot pad; and a language model never looks ahead at padding.
    if (task_ == Task::NextToken && scores() > 0 && pad_token_ >= scores()) pad_token_.reset();
    if (task_ != Task::NextToken && fixed_length_ > 0 && !pad_token_) require_padding_unread();
  }

  int64_t size() const override { return store_.size(); }
  std::vector<std::string> class_names() const override { return labels_.class_names(); }
  Metadata metadata() const override {
    return pad_token_ ? Metadata{{kPadTokenKey, std::to_string(*pad_token_)}} : Metadata();
  }
  std::string describe(int64_t row) const override { return places_.at(row).name_in(name_); }

  /// A language model is not given a row's last token, after which there is nothing to predict.
  int64_t length(int64_t row) const override { return store_.length(row) - (task_ == Task::NextToken ? 1 : 0); }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return padded(rows, std::min(length_bucket(longest_of(rows)), max_length_), pad_token_.value_or(0));
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return padded(rows, longest_of(rows), pad_token_.value_or(0));
  }

 private:
  enum class Task { Unknown, Predict, Classify, NextToken };

  const Frame& frame() const { return tokenizer_.state().pipeline.frame(); }
  int64_t scores() const { return fixed_extent(model_.outputs()[0], 2); }
  bool scores_each_token() const {
    const TensorSpec& output = model_.outputs()[0];
    return !output.shape || output.shape->size() == 3;
  }

  int64_t longest_of(std::span<const int64_t> rows) const {
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    return longest;
  }

  /// A fixed length comes before `width`.
  Batch padded(std::span<const int64_t> rows, int64_t width, int64_t padding) const {
    if (fixed_length_ > 0) width = fixed_length_;
    const Shape shape{std::ssize(rows), width};
    const Tensor mask(DType::Int64, shape);
    std::vector<int64_t> ids(mask.size(), padding);
    std::vector<int64_t> notes(mask.size(), task_ == Task::NextToken ? kIgnoredLabel : 0);
    for (int64_t k = 0; k < shape[0]; ++k) {
      const std::vector<StoredToken> tokens = store_.tokens(rows[k]);
      for (int64_t at = 0; at < length(rows[k]); ++at) {
        ids[k * width + at] = tokens[at].id;
        mask.values<int64_t>()[k * width + at] = 1;
        notes[k * width + at] = tokens[task_ == Task::NextToken ? at + 1 : at].note;
      }
    }
    Batch batch{token_inputs(model_, Tensor::of(shape, ids), mask)};
    if (task_ == Task::NextToken) {
      batch.labels = Tensor::of(shape, notes);
    } else if (const auto types = batch.inputs.find(hints::kTokenTypes.word); types != batch.inputs.end()) {
      types->second = Tensor::of(shape, notes).cast(types->second.dtype());
    }
    if (task_ == Task::Classify) batch.labels = labels_.read(rows, fixed_extent(model_.outputs()[0], 1) == 1);
    return batch;
  }

  /// Any token may stand in for an unknown pad token, if the model gives the same result for another.
  void require_padding_unread() const {
    int64_t shortest = 0;
    for (int64_t row = 1; row < size(); ++row) shortest = length(row) < length(shortest) ? row : shortest;
    if (length(shortest) == fixed_length_ || scores_each_token()) return;
    const std::vector<int64_t> rows(std::max<int64_t>(fixed_extent(model_.inputs()[0], 0), 1), shortest);
    Runner runner(model_, {.threads = 1, .eval_mode = true});
    const auto result = [&](int64_t padding) {
      return runner.run(padded(rows, 0, padding).inputs).at(model_.outputs()[0].name).to_vector<double>();
    };
    const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1e-2 * (1 + std::abs(a)); };
    if (std::ranges::equal(result(0), result(1), is_near)) return;
    fail(
        "{} must be padded to {} tokens, and the model reads its padding, but no pad token is known. Name it as "
        "pad_token in tokenizer_config.json.",
        describe(shortest), fixed_length_);
  }

  void add(const Row& row, bool needs_label) {
    if (row.role != TextRole::Plain && !embedded_) {
      fail(
          "a row needs \"text\", \"messages\", \"prompt\" and \"completion\", or for an encoder \"anchor\" and "
          "\"positive\"");
    }
    if (task_ == Task::Unknown) task_ = needs_label || !row.label.is_null() ? Task::Classify : Task::NextToken;
    if (task_ == Task::NextToken && !row.label.is_null()) fail("it has a label, but the first row has none");
    if (task_ == Task::Classify && row.chat && model_.outputs()[0].shape && scores_each_token()) {
      fail(
          "the chat has a label, but the model scores tokens, not whole chats. To train on its answers, leave the "
          "label out with data::Options::ignored");
    }
    if (task_ == Task::Classify) labels_.add(row.label);
    const int64_t before = size();
    bool is_cut = false;
    if (task_ != Task::NextToken) {
      is_cut = add_whole(row);
    } else {
      is_cut = row.chat ? add_answers(row) : add_text(row);
    }
    if (is_cut && cut_rows_++ == 0) first_cut_ = row.place;
    dropped_rows_ += size() == before ? 1 : 0;
    ++rows_;
  }

  // These three return whether they have cut the row.

  /// One example, of which a classifier can only see what fits. The tokens around it, such as BERT's [SEP], stay.
  bool add_whole(Row row) {
    if (embedded_ && row.texts.size() == 1) {
      row.texts[0] = embedded_->prepared(row.texts[0], row.role);
      const bool has_prompts = embedded_->prompt(TextRole::Query) != embedded_->prompt(TextRole::Document);
      lacks_prompts_ |= has_prompts && row.role == TextRole::Plain;
    }
    Texts texts = bare_texts(row, tokenizer_, max_length_);
    if (row.chat) {
      texts = {tokenizer_.has_chat_template() ? tokenizer_.state().chat_format().encode(*row.chat, false)
                                              : chat_examples(row, tokenizer_)[0].ids};
    }
    const Frame none;
    const Frame& around = row.chat ? none : frame();
    const bool is_cut = cut_to_fit(texts, around, max_length_, tokenizer_);
    const Framed framed = around.around(texts);
    require_tokens(framed.ids);
    store(framed.ids, framed.types, row.place);
    return is_cut;
  }

  /// A text beyond the context goes on in further windows. Each has the tokens that start a text, and then the last
  /// token of the window before, so that every token is predicted once.
  bool add_text(const Row& row) {
    if (row.texts.size() > 1) fail("it is a pair of texts, which needs a \"label\"");
    Tokens window;
    int64_t count = 0;
    int64_t previous = 0;
    const auto add_ids = [&](std::span<const int64_t> ids) {
      if (!ids.empty()) require_scores_for(ids);
      for (const int64_t id : ids) {
        if (++count > max_length_ && is_cut_wanted_) continue;
        if (std::ssize(window.ids) == max_length_) {
          store_for_training(window, row.place);
          window = {frame().start()};
          window.ids.push_back(previous);
          window.trains.resize(window.ids.size(), false);
          require_room(max_length_, std::ssize(window.ids) + 1);
        }
        window.ids.push_back(previous = id);
        window.trains.push_back(count > 1);
      }
    };
    add_ids(frame().start());
    tokenizer_.state().pipeline.encode_bare(row.texts[0], add_ids);
    add_ids(frame().end());
    require_tokens(window.ids);
    if (count == 1) fail("there is nothing to learn: the text is one token");
    store_for_training(window, row.place);
    return is_cut_wanted_ && count > max_length_;
  }

  /// A chat has no windows: they would teach answers without their questions.
  bool add_answers(const Row& row) {
    const auto has_words = [](const Turn& turn) {
      return turn.trains && (!is_blank(turn.content) || !turn.calls.empty());
    };
    if (std::ranges::none_of(row.chat->turns, has_words)) {
      fail("there is nothing to learn: no message of the role \"assistant\" has any words and a weight above 0");
    }
    bool is_cut = false;
    for (Tokens& example : chat_examples(row, tokenizer_, is_cut_wanted_ ? INT64_MAX : max_length_)) {
      require_tokens(example.ids);
      require_scores_for(example.ids);
      const int64_t needed = trained_length(example);
      if (needed > max_length_ && !is_cut_wanted_) {
        fail(ErrorKind::Limit,
             "the chat has {} tokens, but the model takes only {}. Shorten it, or have it cut with "
             "TextOptions::max_length",
             needed, max_length_);
      }
      is_cut |= needed > max_length_;
      example.trains.resize(std::min(needed, max_length_));
      store_for_training(example, row.place);
    }
    return is_cut;
  }

  static void require_tokens(const std::vector<int64_t>& ids) {
    if (ids.empty()) fail("the text is empty. Fill it in, or remove the row");
  }

  void require_scores_for(std::span<const int64_t> ids) const {
    if (scores_each_token() && (scores() == 0 || std::ranges::max(ids) < scores())) return;
    const TensorSpec& output = model_.outputs()[0];
    fail(
        "it has no label, so its tokens are to be predicted, but output \"{}\" ({}) has no score for each of them. "
        "Give the rows a \"label\", or use a language model and its own tokenizer",
        output.name, to_string(output));
  }

  /// Up to the last token that trains, if one does.
  void store_for_training(const Tokens& tokens, const RowPlace& place) {
    const size_t count = trained_length(tokens);
    std::vector<int64_t> labels;
    labels.reserve(count);
    for (size_t at = 0; at < count; ++at) labels.push_back(tokens.trains[at] ? tokens.ids[at] : kIgnoredLabel);
    if (count > 1) store(std::span(tokens.ids).first(count), labels, place);
  }

  void store(std::span<const int64_t> ids, std::span<const int64_t> notes, const RowPlace& place) {
    store_.add(ids, notes);
    places_.push_back(place);
  }

  void report_cuts(const TextOptions& options) const {
    if (places_.empty() && dropped_rows_ > 0) {
      fail("{}: no answer starts within the first {} tokens of its row. Raise TextOptions::max_length.", name_,
           max_length_);
    }
    if (cut_rows_ == 0 || !options.on_note) return;
    const std::string dropped = fmt::format(" {} of them lost every answer, and are left out.", dropped_rows_);
    options.on_note(fmt::format("Cut {} of the {} rows of {} to {} tokens; the first is {}.{}", cut_rows_, rows_, name_,
                                max_length_, first_cut_.name(), dropped_rows_ > 0 ? dropped : ""));
  }

  std::string name_;
  Model model_;
  Tokenizer tokenizer_;
  std::optional<int64_t> pad_token_;
  int64_t fixed_length_;
  int64_t max_length_ = 0;
  bool is_cut_wanted_ = false;
  Task task_ = Task::Unknown;
  TokenStore store_;
  std::vector<RowPlace> places_;  ///< Of the examples.
  std::optional<EmbeddedTexts> embedded_;
  bool lacks_prompts_ = false;
  LabelColumn labels_;
  int64_t rows_ = 0;  ///< Of the file. One may give several examples, or none.
  int64_t cut_rows_ = 0;
  int64_t dropped_rows_ = 0;
  RowPlace first_cut_;
};

}  // namespace

std::unique_ptr<Dataset> open_rows(RowSource source, const Model& model, const Tokenizer& tokenizer,
                                   const TextOptions& options, bool labelled) {
  if (has_encoder(model)) return open_text_to_text(source, model, tokenizer, options, labelled);
  if (labelled && holds_pairs(source, model, options)) return open_pairs(source, model, tokenizer, options);
  return std::make_unique<TextDataset>(source, model, tokenizer, options, labelled);
}

std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Tokenizer& tokenizer,
                                      const TextOptions& options) {
  return open_rows(RowSource::of_file(path, options), model, tokenizer, options, true);
}

std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model, const Tokenizer& tokenizer,
                                         const TextOptions& options) {
  return open_rows(RowSource::of_file(path, options), model, tokenizer, options, false);
}

}  // namespace regio::language
