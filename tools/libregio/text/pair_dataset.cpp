#include "tools/libregio/text/pair_dataset.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/embedded_texts.hpp"
#include "tools/libregio/text/fields.hpp"
#include "tools/libregio/text/token_store.hpp"

namespace regio::language {
namespace {

constexpr size_t kMostNegatives = 64;

bool is_negative_column(const std::string& name) {
  return std::ranges::count(hints::kNegativeColumns, name.substr(0, name.find_last_not_of("0123456789_ ") + 1)) > 0;
}

bool is_empty_text(const Json& text) {
  if (!text.is_string()) return text.is_null();
  return text.get_ref<const std::string&>().find_first_not_of(" \t\r\n") == std::string::npos;
}

/// A string, or a list of them. Empty ones are left out.
void take_texts_of(Fields& fields, const std::string& name, std::vector<std::string>& texts) {
  const Json value = fields.take(name);
  for (const Json& text : value.is_array() ? value : Json::array({value})) {
    if (is_empty_text(text)) continue;
    if (!text.is_string()) fail("\"{}\" must be a string or a list of them, but holds a {}", name, text.type_name());
    texts.push_back(text.get<std::string>());
  }
}

std::vector<std::string> take_required(Fields& fields, std::span<const char* const> names) {
  const char* name = fields.first_among(names);
  if (name == nullptr) fail("it has no \"{}\"", names[0]);
  std::vector<std::string> texts;
  take_texts_of(fields, name, texts);
  if (texts.empty()) fail("\"{}\" is empty. Fill it in, or remove the row", name);
  return texts;
}

/// FNV-1a, and never 0.
int64_t number_of_text(const std::vector<int64_t>& ids) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const int64_t id : ids) hash = (hash ^ static_cast<uint64_t>(id)) * 0x100000001B3;
  return static_cast<int64_t>(hash >> 2) + 1;
}

class PairDataset : public Dataset {
 public:
  PairDataset(RowSource& source, const Model& model, const Tokenizer& tokenizer, const TextOptions& options)
      : name_(source.name()),
        model_(model),
        tokenizer_(tokenizer),
        embedded_(model),
        fixed_length_(fixed_length_of(model)),
        max_length_(max_length_of(model, tokenizer, options.max_length, true)),
        pad_token_(pad_token_of(model, tokenizer).value_or(0)),
        store_(options.scratch_directory) {
    const Tensor token(DType::Int64, {1, 1});
    const Tensors inputs = within(name_ + " holds text", [&] { return token_inputs(model, token, token); });
    if (fixed_length_ > 0 && !inputs.contains(hints::kAttentionMask.word))
      fail("the model takes {} tokens and no attention_mask, so its embeddings would count the padding", fixed_length_);
    UnusedFields unused;
    source.for_each([&](const RowPlace& place, Json object) {
      Fields fields(std::move(object), options.ignored);
      add_row(place, fields, source.label());
      unused.add(fields);
    });
    unused.report(name_, options);
    if (!has_two_candidates_)
      fail("{}: there is nothing to tell apart, since it has one positive and no negative", name_);
    choose_widths();
    if (cut_texts_ == 0 || !options.on_note) return;
    options.on_note(fmt::format("Cut {} texts of {} to {} tokens; the first is on {}.", cut_texts_, name_, max_length_,
                                first_cut_.name()));
  }

  int64_t size() const override { return std::ssize(examples_); }
  int64_t views() const override { return views_; }
  std::string describe(int64_t row) const override { return examples_.at(row).place.name_in(name_); }
  int64_t length(int64_t row) const override {
    const Widths& widths = tiers_[examples_.at(row).tier];
    return std::accumulate(widths.begin(), widths.end(), int64_t{0});
  }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    size_t tier = 0;
    for (const int64_t row : rows) tier = std::max(tier, examples_.at(row).tier);
    return padded(rows, tiers_[tier]);
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    Widths widths(views_);
    for (const int64_t row : rows) widen(widths, examples_.at(row));
    return padded(rows, widths);
  }

 private:
  using Widths = std::vector<int64_t>;  ///< For each view.
  /// Its texts are numbered as in the store.
  struct Example {
    int64_t anchor;
    int64_t positive;
    int64_t first_negative;
    int64_t negatives;
    RowPlace place;
    size_t tier = 0;

    bool has(int64_t view) const { return view < 2 + negatives; }
    /// The anchor stands in for a negative that it lacks.
    int64_t text(int64_t view) const {
      return view == 0 || !has(view) ? anchor : view == 1 ? positive : first_negative + view - 2;
    }
  };

  /// Each of several positives makes an example.
  void add_row(const RowPlace& place, Fields& fields, const std::string& label) {
    const std::vector<std::string> names = fields.names();
    const auto found = data::label_among(names, label);
    fields.refuse({found ? names[*found].c_str() : "label", "score", "similarity"},
                  "each pair is taken for a match. Remove the rows that are none");
    const std::vector<std::string> anchors = take_required(fields, hints::kAnchorColumns);
    if (anchors.size() > 1) fail("it has {} anchors, but may have only one", anchors.size());
    const std::vector<std::string> positives = take_required(fields, hints::kPositiveColumns);
    std::vector<std::string> negatives;
    for (const std::string& name : names) {
      if (is_negative_column(name)) take_texts_of(fields, name, negatives);
    }
    if (negatives.size() > kMostNegatives) fail(ErrorKind::Limit, "it has more than {} negatives", kMostNegatives);
    Example example{add_text(anchors[0], TextRole::Query, place), 0, store_.size(), std::ssize(negatives), place};
    for (const std::string& text : negatives) {
      if (std::ranges::count(positives, text) > 0) fail("one text is both its positive and its negative");
      add_text(text, TextRole::Document, place);
    }
    for (const std::string& text : positives) {
      example.positive = add_text(text, TextRole::Document, place);
      examples_.push_back(example);
      has_two_candidates_ |= !negatives.empty() || numbers_[example.positive] != numbers_[examples_[0].positive];
    }
    views_ = std::max(views_, 2 + example.negatives);
  }

  int64_t add_text(const std::string& text, TextRole role, const RowPlace& place) {
    const Frame& frame = tokenizer_.state().pipeline.frame();
    bool is_cut = false;
    const auto tokens_of = [&](const std::string& whole) {
      Texts texts = bare_texts({.texts = {whole}}, tokenizer_, max_length_);
      is_cut |= cut_to_fit(texts, frame, max_length_, tokenizer_);
      return frame.around(texts);
    };
    const Framed framed = tokens_of(embedded_.prepared(text, role));
    if (framed.ids.empty()) fail("a text has no tokens. Fill it in, or remove the row");
    if (is_cut && cut_texts_++ == 0) first_cut_ = place;
    // Texts are equal if the model cannot tell them apart, whatever their roles.
    const bool is_as_document = embedded_.prompt(role) == embedded_.prompt(TextRole::Document);
    numbers_.push_back(
        number_of_text(is_as_document ? framed.ids : tokens_of(embedded_.prepared(text, TextRole::Document)).ids));
    store_.add(framed.ids, framed.types);
    return store_.size() - 1;
  }

  int64_t length_of(const Example& example, int64_t view) const {
    return example.has(view) ? store_.length(example.text(view)) : 1;
  }

  void widen(Widths& widths, const Example& example) const {
    for (int64_t view = 0; view < views_; ++view) widths[view] = std::max(widths[view], length_of(example, view));
  }

  /// Each set of widths costs a plan, so there are a few tiers. Each is as wide as the one before in every view, and
  /// holds about a share of the examples. A short anchor is so never padded to the length of a positive.
  void choose_widths() {
    constexpr double kShares[] = {0.2, 0.45, 0.65, 0.82, 0.94, 1};
    constexpr int64_t kWidthStep = 2;
    tiers_.assign(std::size(kShares), Widths(views_));
    for (int64_t view = 0; view < views_; ++view) {
      std::vector<int64_t> lengths;
      lengths.reserve(examples_.size());
      for (const Example& example : examples_) lengths.push_back(length_of(example, view));
      std::ranges::sort(lengths);
      for (size_t tier = 0; tier < tiers_.size(); ++tier) {
        const double share = std::pow(kShares[tier], 1 / static_cast<double>(views_));
        const int64_t most = lengths[std::llround(share * static_cast<double>(size() - 1))];
        tiers_[tier][view] = std::min((most + kWidthStep - 1) / kWidthStep * kWidthStep, max_length_);
      }
    }
    for (Example& example : examples_) {
      for (int64_t view = 0; view < views_; ++view) {
        while (length_of(example, view) > tiers_[example.tier][view]) ++example.tier;
      }
    }
  }

  Tensors inputs_of(std::span<const int64_t> rows, int64_t view, int64_t width) const {
    const Shape shape{std::ssize(rows), fixed_length_ > 0 ? fixed_length_ : width};
    const Tensor mask(DType::Int64, shape);
    const Tensor types(DType::Int64, shape);
    std::vector<int64_t> ids(mask.size(), pad_token_);
    for (int64_t k = 0; k < shape[0]; ++k) {
      const Example& example = examples_.at(rows[k]);
      const std::vector<StoredToken> tokens = store_.tokens(example.text(view));
      for (int64_t at = 0; at < length_of(example, view); ++at) {
        ids[k * shape[1] + at] = tokens[at].id;
        mask.values<int64_t>()[k * shape[1] + at] = 1;
        types.values<int64_t>()[k * shape[1] + at] = tokens[at].note;
      }
    }
    Tensors inputs = token_inputs(model_, Tensor::of(shape, ids), mask);
    if (const auto own = inputs.find(hints::kTokenTypes.word); own != inputs.end())
      own->second = types.cast(own->second.dtype());
    return inputs;
  }

  Batch padded(std::span<const int64_t> rows, const Widths& widths) const {
    Batch batch{inputs_of(rows, 0, widths[0]), Tensor(DType::Int64, {std::ssize(rows), views_})};
    for (int64_t view = 1; view < views_; ++view) {
      for (const auto& [name, input] : inputs_of(rows, view, widths[view])) {
        if (input.rank() > 1) batch.inputs[fmt::format("view{}/{}", view, name)] = input;  // the others serve all
      }
    }
    for (int64_t at = 0; int64_t & number : batch.labels.values<int64_t>()) {
      const Example& example = examples_[rows[at / views_]];
      const int64_t view = at++ % views_;
      number = example.has(view) ? numbers_[example.text(view)] : 0;
    }
    return batch;
  }

  std::string name_;
  Model model_;
  Tokenizer tokenizer_;
  EmbeddedTexts embedded_;
  int64_t fixed_length_;
  int64_t max_length_;
  int64_t pad_token_;
  TokenStore store_;
  std::vector<int64_t> numbers_;  ///< Of the store's texts, as the labels give them.
  std::vector<Example> examples_;
  int64_t views_ = 2;
  std::vector<Widths> tiers_;
  bool has_two_candidates_ = false;
  int64_t cut_texts_ = 0;
  RowPlace first_cut_;
};

}  // namespace

bool holds_pairs(RowSource& source, const Model& model, const data::Options& options) {
  const RowObject* first = source.first();
  if (first == nullptr) return false;
  Fields fields = source.at(first->place, [&] { return Fields(first->object, options.ignored); });
  const std::vector<std::string> names = fields.names();
  const std::optional<size_t> labels = data::label_among(names, source.label());
  if (labels) fields.take(names[*labels]);  // they may be called "positive"
  const bool has_both =
      fields.first_among(hints::kAnchorColumns) != nullptr && fields.first_among(hints::kPositiveColumns) != nullptr;
  const bool has_text = fields.first_among(hints::kTextColumns) != nullptr || fields.has("messages");
  const bool is_named = (fields.has("anchor") || fields.has("positive")) && (has_both || !has_text);
  return is_named || (has_both && !labels && is_text_encoder(model));
}

std::unique_ptr<Dataset> open_pairs(RowSource& source, const Model& model, const Tokenizer& tokenizer,
                                    const TextOptions& options) {
  return std::make_unique<PairDataset>(source, model, tokenizer, options);
}

}  // namespace regio::language
