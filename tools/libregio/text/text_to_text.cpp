#include "tools/libregio/text/text_to_text.hpp"

#include <algorithm>
#include <bit>

#include "regio/files.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/errors.hpp"
#include "tools/libregio/text/token_store.hpp"
#include "tools/libregio/text/writing.hpp"

namespace regio::language {
namespace {

using Ids = std::vector<int64_t>;

/// The most tokens of an answer, for a model whose settings name no limit.
constexpr int64_t kLongestAnswer = 512;

Json recorded_setting(const Model& model, const std::string& name) {
  const auto found = model.metadata().find("regio.generation." + name);
  return found == model.metadata().end() ? Json() : Json::parse(found->second, nullptr, false);
}

/// The tokens that decoding forces right after the decoder's start, such as that of a translation's language.
Ids forced_opening(const Model& model) {
  const Json forced = recorded_setting(model, "forced_tokens");
  Ids opening;
  for (size_t k = 0; forced.is_array() && k + 1 < forced.size(); k += 2) {
    if (forced[k] == opening.size() + 1 && forced[k + 1].is_number_integer()) opening.push_back(forced[k + 1]);
  }
  return opening;
}

/// The rows side by side, padded on the right.
Tensor padded_rows(const std::vector<Ids>& rows, int64_t width, int64_t padding) {
  Ids all;
  for (const Ids& row : rows) {
    all.insert(all.end(), row.begin(), row.end());
    all.resize(all.size() + static_cast<size_t>(width - std::ssize(row)), padding);
  }
  return Tensor::of({std::ssize(rows), width}, all);
}

Tensor mask_of_rows(std::vector<Ids> rows, int64_t width) {
  for (Ids& row : rows) std::ranges::fill(row, 1);
  return padded_rows(rows, width, 0);
}

int64_t longest_row(const std::vector<Ids>& rows) { return std::ssize(std::ranges::max(rows, {}, &Ids::size)); }

/// With `pads`, sources of like length get one shape, and so one plan. Only a mask makes that harmless.
Tensors encoder_inputs(const Model& model, const Tokenizer& tokenizer, const std::vector<Ids>& sources, bool pads) {
  const auto takes = [&](const char* name) { return std::ranges::count(model.inputs(), name, &TensorSpec::name) > 0; };
  if (!takes(hints::kTokenIds.word)) fail("the model's encoder reads \"{}\", not text", model.inputs()[0].name);
  int64_t width = longest_row(sources);
  if (const int64_t most = tokenizer.context_length(); pads && takes(hints::kAttentionMask.word))
    width = std::min(length_bucket(width), most > 0 ? std::max(most, width) : INT64_MAX);
  Tensors inputs{{hints::kTokenIds.word, padded_rows(sources, width, tokenizer.state().pad_token.value_or(0))}};
  if (takes(hints::kAttentionMask.word)) inputs[hints::kAttentionMask.word] = mask_of_rows(sources, width);
  return inputs;
}

/// The rows are tokenised once, into a scratch file.
class TextToTextDataset : public WritingDataset {
 public:
  TextToTextDataset(RowSource& source, const Model& model, const Tokenizer& tokenizer, const TextOptions& options,
                    bool labelled)
      : name_(source.name()), model_(model), tokenizer_(tokenizer), options_(options), labelled_(labelled) {
    within(name_ + " holds text", [&] { encoder_inputs(model, tokenizer, {{0}}, false); });
    const Json start = recorded_setting(model, "start_tokens");
    if (!start.is_array() || start.size() != 1 || !start[0].is_number_integer())
      fail("the model's folder names no decoder_start_token_id, in generation_config.json or config.json");
    start_ = start[0].get<int64_t>();
    longest_answer_ = recorded_number(model, kDecoderLengthKey).value_or(longest_answer_);
    if (const int64_t most = tokenizer.context_length(); most > 0 && options.max_length > most)
      fail("the maximum length is {}, but the model takes only {} tokens", options.max_length, most);

    for_each_row(
        source, options, [&](const Row& row) { add(row); }, labelled ? Completions::Needed : Completions::Optional);
    if (examples_.empty()) fail("{}: it holds no examples", name_);
    report(cut_, fmt::format("were cut to {} tokens", options.max_length));
    report(lossy_, "have a completion with characters or special tokens that the model cannot write");
  }

  int64_t size() const override { return std::ssize(examples_); }
  std::string describe(int64_t row) const override { return examples_.at(row).place.name_in(name_); }
  std::string reference(int64_t row) const override {
    const Example& example = examples_.at(row);
    return store_->read(example.offset_bytes + bytes_of_ids(example.source + example.target), example.text_bytes);
  }
  std::optional<std::string> fingerprint() const override { return std::to_string(checksum_); }

  /// Equal only where both lengths are. With a power of two between them, buckets follow those of the source.
  int64_t length(int64_t row) const override {
    const auto span = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(longest_target_)));
    return (examples_.at(row).source - 1) * span + std::max<int64_t>(examples_.at(row).target, 1);
  }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return batch_of(rows, true);
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return batch_of(rows, false);
  }

  Writer writer(const Model& model, const RunOptions& options) override {
    const auto lacking = model.metadata().find("regio.generation.unsupported");
    if (lacking != model.metadata().end() && !std::exchange(has_written_, true))
      note(fmt::format("The answers are written without the model's {}, which regio lacks.", lacking->second));
    return [this, generator = std::make_shared<Generator>(model, options)](int64_t row, const CancelCheck& cancelled) {
      const GenerateOptions settings{.max_tokens = std::max(longest_answer_, kLongestAnswer),
                                     .ignore_unsupported = true};
      const Answer written = answer(*generator, tokenizer_, ids_of(row, false), settings, {}, cancelled);
      if (written.ending == Ending::Cancelled) throw Error(ErrorKind::Cancelled, "cancelled");
      if (written.ending != Ending::EndToken && !std::exchange(has_cut_answer_, true))
        note(fmt::format("The answer to {} is cut short after {} tokens, and others may be too.", describe(row),
                         written.tokens.size()));
      return written.text;
    };
  }

 private:
  /// Its record holds the source's ids, the target's, and the completion.
  struct Example {
    int64_t offset_bytes;
    int64_t source;
    int64_t target;
    int64_t text_bytes;
    RowPlace place;
  };
  /// The rows that one note is about.
  struct NotedRows {
    int64_t count = 0;
    RowPlace first;

    void add(const RowPlace& place) { first = count++ == 0 ? place : first; }
  };

  static int64_t bytes_of_ids(int64_t count) { return count * int64_t{sizeof(int64_t)}; }

  /// The prompt and the completion, which is empty if the row has none.
  std::pair<std::string, std::string> texts_of(const Row& row) const {
    if (!row.label.is_null()) fail("it has a label, but the model writes text. Give it as \"completion\"");
    if (!row.chat && row.texts.size() == 1 && !labelled_) return {row.texts[0], ""};
    const std::vector<Turn> turns = row.chat ? row.chat->turns : std::vector<Turn>();
    const auto is_plain = [&](size_t k, const char* role) {
      return k < turns.size() && turns[k].role == role && turns[k].content.is_string() && turns[k].calls.empty() &&
             turns[k].others.empty();
    };
    const bool is_exchange =
        is_plain(0, "user") && (turns.size() == 2 ? is_plain(1, "assistant") : turns.size() == 1 && !labelled_);
    if (!is_exchange || !row.chat->tools.is_null() || !row.chat->documents.is_null())
      fail(
          "a model with an encoder takes one \"prompt\" and its \"completion\", and no other messages, tools or texts");
    return {turns[0].content.get<std::string>(), labelled_ ? turns[1].content.get<std::string>() : ""};
  }

  /// With the tokens around it; an `opening` replaces those before it. `most` is 0 where the model sets no limit.
  Ids framed(const std::string& text, const char* what, int64_t most, bool& is_cut, const Ids& opening = {}) const {
    const Pipeline& pipeline = tokenizer_.state().pipeline;
    Texts bare{pipeline.encode_bare(text)};
    if (bare[0].empty()) fail("the {} is empty. Fill it in, or remove the row", what);
    Ids ids = opening.empty() ? pipeline.frame().start() : opening;
    const Ids closing = pipeline.frame().end();
    const int64_t added = std::ssize(ids) + std::ssize(closing);
    if (options_.max_length != 0 && std::ssize(bare[0]) + added > options_.max_length) {
      require_room(options_.max_length, added + 1);
      cut_longest_first(bare, options_.max_length - added, tokenizer_.state().cuts_start);
      is_cut = true;
    }
    ids.insert(ids.end(), bare[0].begin(), bare[0].end());
    ids.insert(ids.end(), closing.begin(), closing.end());
    if (most > 0 && std::ssize(ids) > most) {
      fail(ErrorKind::Limit,
           "the {} has {} tokens, but the model takes only {}. Shorten it, or have it cut with TextOptions::max_length",
           what, ids.size(), most);
    }
    return ids;
  }

  void add(const Row& row) {
    const auto [prompt, completion] = texts_of(row);
    bool is_cut = false;
    Ids ids = framed(prompt, "prompt", tokenizer_.context_length(), is_cut);
    const int64_t source = std::ssize(ids);
    if (labelled_) {
      Ids target = framed(completion, "completion", longest_answer_, is_cut, opening_);
      const Ids ends = tokenizer_.end_tokens();
      if (!ends.empty() && std::ranges::count(ends, target.back()) == 0) target.push_back(ends[0]);
      ids.insert(ids.end(), target.begin(), target.end());
      // Twice, since a lone blank at the start of a text is dropped too.
      const auto is_lost = [&](int64_t id) { return tokenizer_.decode(Ids{id, id}).empty(); };
      if (std::ranges::any_of(tokenizer_.state().pipeline.encode_bare(completion), is_lost)) lossy_.add(row.place);
    }
    if (is_cut) cut_.add(row.place);
    examples_.push_back({store_->size_bytes(), source, std::ssize(ids) - source, std::ssize(completion), row.place});
    longest_target_ = std::max(longest_target_, examples_.back().target);
    store_->append(ids.data(), bytes_of_ids(std::ssize(ids)));
    store_->append(completion.data(), std::ssize(completion));
    for (const int64_t id : ids) checksum_ = (checksum_ ^ static_cast<uint64_t>(id)) * 0x100000001b3;  // FNV-1a's step
  }

  Ids ids_of(int64_t row, bool is_target) const {
    const Example& example = examples_.at(row);
    Ids ids(static_cast<size_t>(is_target ? example.target : example.source));
    store_->read(example.offset_bytes + (is_target ? bytes_of_ids(example.source) : 0), ids.data(),
                 bytes_of_ids(std::ssize(ids)));
    return ids;
  }

  /// The decoder is given its start and the target, but for the last token.
  Batch batch_of(std::span<const int64_t> rows, bool pads) const {
    std::vector<Ids> sources;
    std::vector<Ids> targets;
    std::vector<Ids> given;
    for (const int64_t row : rows) {
      sources.push_back(ids_of(row, false));
      const Ids& target = targets.emplace_back(ids_of(row, true));
      Ids& shifted = given.emplace_back(1, start_);
      if (labelled_) shifted.insert(shifted.end(), target.begin(), target.end() - 1);
    }
    int64_t width = longest_row(given);
    if (pads)
      width = std::min(length_bucket(width), longest_answer_ > 0 ? std::max(longest_answer_, width) : INT64_MAX);
    Batch batch{token_inputs(model_, padded_rows(given, width, start_), mask_of_rows(given, width))};
    batch.inputs.merge(encoder_inputs(model_, tokenizer_, sources, pads));
    if (labelled_) batch.labels = padded_rows(targets, width, kIgnoredLabel);
    return batch;
  }

  void note(const std::string& sentence) const {
    if (options_.on_note) options_.on_note(sentence);
  }
  void report(const NotedRows& rows, const std::string& what) const {
    if (rows.count > 0)
      note(fmt::format("{} of the {} rows of {} {}; the first is {}.", rows.count, size(), name_, what,
                       rows.first.name()));
  }

  std::string name_;
  Model model_;
  Tokenizer tokenizer_;
  TextOptions options_;
  bool labelled_;
  std::shared_ptr<File> store_ = File::scratch(options_.scratch_directory);
  std::vector<Example> examples_;
  int64_t start_ = 0;
  Ids opening_ = forced_opening(model_);
  int64_t longest_answer_ = 0;  ///< That the model takes, or 0.
  int64_t longest_target_ = 1;
  uint64_t checksum_ = 1;
  bool has_written_ = false;
  bool has_cut_answer_ = false;
  NotedRows cut_;
  NotedRows lossy_;
};

}  // namespace

Tensors encoder_source(const Model& model, const Tokenizer& tokenizer, std::span<const int64_t> source) {
  if (std::ssize(source) <= tokenizer.state().pipeline.frame().size(1)) fail("the prompt is empty");
  if (const int64_t most = tokenizer.context_length(); most > 0 && std::ssize(source) > most)
    fail(ErrorKind::Limit, "the prompt has {} tokens, but the model takes only {}. Shorten it.", source.size(), most);
  // Padding would widen the ranges by which such a model rounds its activations, and a decoder without a mask
  // would attend to it.
  const auto rounds_by_range = [](const std::string& op) { return op.find("DynamicQuantize") != std::string::npos; };
  const bool pads =
      std::ranges::none_of(model.operators(), rounds_by_range) && !model.metadata().contains("regio.unmasked_source");
  return encoder_inputs(model, tokenizer, {Ids(source.begin(), source.end())}, pads);
}

std::unique_ptr<Dataset> open_text_to_text(RowSource& source, const Model& model, const Tokenizer& tokenizer,
                                           const TextOptions& options, bool labelled) {
  return std::make_unique<TextToTextDataset>(source, model, tokenizer, options, labelled);
}

}  // namespace regio::language
