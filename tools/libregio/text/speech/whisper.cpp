// Whisper hears the spectrogram of a window, and its decoder continues a prompt with the text.
#include <algorithm>
#include <set>

#include "tools/libregio/data/log_mel.hpp"
#include "tools/libregio/data/sound_input.hpp"
#include "tools/libregio/text/speech/clip_dataset.hpp"
#include "tools/libregio/text/speech/whisper_prompt.hpp"
#include "tools/libregio/text/token_store.hpp"

namespace regio::language {
namespace {

constexpr const char* kLanguageKey = "regio.speech.language";
constexpr const char* kLongestClipKey = "regio.speech.longest_clip";
constexpr const char* kSuppressedKey = "regio.generation.suppressed_tokens";
constexpr const char* kDetected = "auto";
/// A shorter piece whose text does not end is caught in a loop, and not too full.
constexpr int64_t kLeastSecondsToHalve = 8;

/// What the model's folder says.
struct WhisperSetup {
  WhisperSetup(const Model& model, const SpeechOptions& options)
      : request(data::request_for(model, options, false)),
        features(*std::ranges::find_if(model.inputs(), data::takes_sound)),
        spectrogram(spectrogram_of(request, features)),
        tokenizer(Tokenizer::of(model, options.tokenizer)),
        prompt(reading_json([&] { return WhisperPrompt(tokenizer, generation_settings_of(model)); })) {
    context_length = recorded_number(model, kDecoderLengthKey).value_or(tokenizer.context_length());
    if (context_length == 0) fail("config.json does not say how many tokens the decoder takes (max_target_positions)");
  }

  static data::LogMelSettings spectrogram_of(const data::Request& request, const TensorSpec& features) {
    const std::string record = request.recorded_value(data::kLogMelKey);
    if (record.empty()) {
      fail(ErrorKind::Unsupported,
           "no preprocessor_config.json of a WhisperFeatureExtractor lies beside the model, to say how a sound becomes "
           "its input \"{}\"",
           features.name);
    }
    data::Request own = request;
    own.options.sample_rate.reset();
    const int64_t rate = data::stated_sample_rate(own).value_or(0);
    if (request.options.sample_rate.value_or(rate) != rate)
      fail("the model's spectrogram is of sounds at {} Hz; leave data::Options::sample_rate out", rate);
    const data::LogMelSettings settings = data::log_mel_settings(record, rate);
    const Shape made{-1, settings.mels, settings.frames()};
    const auto fits = [](int64_t taken, int64_t given) { return taken < 0 || given < 0 || taken == given; };
    if (std::ranges::equal(features.shape.value_or(made), made, fits)) return settings;
    fail("preprocessor_config.json gives {} mels of {} frames, but input \"{}\" is {}", made[1], made[2], features.name,
         to_string(features));
  }

  static Json generation_settings_of(const Model& model) {
    for (const std::string& folder : vocabulary_folders(model, {})) {
      if (Json settings = settings_at(folder + "/generation_config.json"); !settings.is_null()) return settings;
    }
    return nullptr;
  }

  data::Request request;
  TensorSpec features;
  data::LogMelSettings spectrogram;
  Tokenizer tokenizer;
  WhisperPrompt prompt;
  int64_t context_length = 0;
};

class WhisperClips final : public ClipDataset {
 public:
  WhisperClips(ClipSource clips, const Model& model, WhisperSetup setup, const SpeechOptions& options)
      : ClipDataset(setup.spectrogram.sample_rate, setup.spectrogram.window_samples, setup.context_length, options),
        model_(model),
        setup_(std::move(setup)),
        log_mel_(setup_.spectrogram),
        language_(chosen_language()) {
    add_rows(std::move(clips), options, [&](ClipRow& row) {
      row.language = row.language.empty() ? language_ : setup_.prompt.code_of(row.language);
      if (!row.text.empty()) row.labels = text_tokens(row.text);
    });
    // The language that the model had is no longer that of all it knows.
    const auto is_other = [&](const ClipRow& row) { return row.language != language_; };
    if (options.language.empty() && std::ranges::any_of(rows_, is_other)) language_ = kDetected;
    record_ = {{kLanguageKey, language_}, {kLongestClipKey, std::to_string(longest_clip())}};
    if (rows_[0].text.empty()) return;
    add_prompts(options);
    free_written_tokens();
  }

  Metadata metadata() const override { return record_; }
  int64_t length(int64_t row) const override { return std::ssize(rows_.at(row).labels); }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return batch_of(rows, label_width(rows));
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    return batch_of(rows, longest);
  }

  // A model that was tuned on short clips knows its new words best in such clips, so a long recording is cut into
  // those.
  Writer writer(const Model& model, const RunOptions& options) override {
    const int64_t longest = recorded_number(model, kLongestClipKey).value_or(0);
    const int64_t usual = longest > 0 ? longest : window_;
    return [this, usual, generator = std::make_shared<Generator>(model, options)](int64_t row,
                                                                                  const CancelCheck& cancelled) {
      std::string language = rows_.at(row).language;
      const Clip clip = rows_[row].clip;
      return transcript(clip, clip.size() > window_ ? usual : window_, window_, *generator, language, cancelled);
    };
  }

 private:
  std::string chosen_language() const {
    std::string stated = setup_.request.options.language;
    if (stated.empty()) stated = setup_.request.recorded_value(kLanguageKey);
    if (stated.empty()) stated = setup_.prompt.own_language();
    if (!stated.empty() && lower_cased(stated) != kDetected) return setup_.prompt.code_of(stated);
    return setup_.prompt.is_multilingual() ? kDetected : "en";
  }

  /// Whisper starts a text with a space, as long as that is part of a word's token.
  std::vector<int64_t> text_tokens(const std::string& text) const {
    const auto encoded = [&](const std::string& part) {
      return setup_.tokenizer.state().pipeline.encode_cut(part, {0, part.size()});
    };
    std::vector<int64_t> tokens = encoded(" " + text);
    if (!tokens.empty() && std::vector{tokens[0]} == encoded(" ")) tokens = encoded(text);
    tokens.push_back(setup_.prompt.end_token());
    return tokens;
  }

  /// Each label is the token after its place. Of the prompt only the language counts, and only if the tuned model is
  /// to detect it, which it would otherwise unlearn.
  void add_prompts(const SpeechOptions& options) {
    std::optional<Generator> generator;
    std::map<std::string, int64_t> detected;
    for (ClipRow& row : rows_) {
      std::string language = row.language;
      if (language == kDetected) {
        if (!generator) generator.emplace(model_, options.run);
        if (options.on_progress) options.on_progress(&row - rows_.data(), size());
        language = setup_.prompt.detect(*generator, source_of({store_.first_piece(row.clip, window_)}), 1, {});
        ++detected[language];
      }
      const std::vector<int64_t>& prompt = prompts_.emplace_back(setup_.prompt.tokens(language));
      row.labels.insert(row.labels.begin(), prompt.size() - 1, kIgnoredLabel);
      if (language_ == kDetected) row.labels[0] = prompt[1];
    }
    if (detected.empty()) return;
    if (options.on_progress) options.on_progress(size(), size());
    std::string counts;
    for (const auto& [code, count] : detected)
      counts += fmt::format("{}{} {}", counts.empty() ? "" : ", ", count, code);
    setup_.request.note(
        fmt::format("Detected the language of each clip ({}); data::Options::language saves that time.", counts));
  }

  /// Whisper's settings forbid signs such as : and /. A model that learns to write them must be let.
  void free_written_tokens() {
    const std::string recorded = setup_.request.recorded_value(kSuppressedKey);
    if (recorded.empty()) return;
    auto suppressed = reading_json([&] { return parse_json(recorded).get<std::set<int64_t>>(); });
    const size_t before = suppressed.size();
    for (const ClipRow& row : rows_) {
      for (const int64_t token : row.labels) {
        if (token < setup_.prompt.end_token()) suppressed.erase(token);
      }
    }
    if (suppressed.size() < before) record_[kSuppressedKey] = Json(suppressed).dump();
  }

  /// The encoder's input.
  Tensors source_of(const std::vector<Clip>& clips) {
    const Tensor features(DType::Float32, {std::ssize(clips), setup_.spectrogram.mels, setup_.spectrogram.frames()});
    for (int64_t k = 0; k < std::ssize(clips); ++k)
      log_mel_.compute(store_.read(clips[k]).values<float>(), features.rows(k, k + 1));
    return {{setup_.features.name, features.cast(setup_.features.type.value_or(DType::Float32))}};
  }

  Batch batch_of(std::span<const int64_t> rows, int64_t width) {
    if (prompts_.empty()) fail("recordings without their text can only be transcribed, by predicting");
    const Tensor labels = padded_labels(rows, width);
    const Tensor ids(DType::Int64, labels.shape());
    const Tensor mask(DType::Int64, labels.shape());
    std::ranges::fill(ids.values<int64_t>(), setup_.prompt.end_token());
    std::vector<Clip> clips;
    for (int64_t k = 0; k < std::ssize(rows); ++k) {
      const ClipRow& row = rows_[rows[k]];
      const std::vector<int64_t>& prompt = prompts_[rows[k]];
      const auto text = std::ranges::copy(prompt, &ids.values<int64_t>()[k * width]).out;
      std::copy(row.labels.begin() + std::ssize(prompt) - 1, row.labels.end() - 1, text);
      std::fill_n(&mask.values<int64_t>()[k * width], row.labels.size(), 1);
      clips.push_back(row.clip);
    }
    Batch batch{token_inputs(model_, ids, mask), labels};
    batch.inputs.merge(source_of(clips));
    return batch;
  }

  /// A language that is to be detected becomes that of the first piece.
  std::string transcript(Clip clip, int64_t usual, int64_t most, Generator& generator, std::string& language,
                         const CancelCheck& cancelled) {
    return heard_in_pieces(clip, usual, most, [&](Clip piece) -> std::string {
      if (cancelled && cancelled()) return "";
      const Tensors source = source_of({piece});
      if (language == kDetected) language = setup_.prompt.detect(generator, source, most_labels_, cancelled);
      const std::vector<int64_t> prompt = setup_.prompt.tokens(language);
      const GenerateOptions options{.max_tokens = most_labels_,
                                    .temperature = 0,
                                    .end_tokens = {setup_.prompt.end_token()},
                                    .context_length = most_labels_};
      Generated generated = generator.generate(source, prompt, options, {}, cancelled);
      // A text that does not end has lost its last words.
      if (generated.ending != Ending::EndToken && piece.size() > kLeastSecondsToHalve * store_.sample_rate())
        return transcript(piece, usual, piece.size() * 2 / 3, generator, language, cancelled);
      std::erase_if(generated.tokens, [&](int64_t token) { return token >= setup_.prompt.end_token(); });  // times
      return setup_.tokenizer.decode(generated.tokens);
    });
  }

  Model model_;
  WhisperSetup setup_;
  data::LogMel log_mel_;
  Metadata record_;
  std::string language_;                       ///< Of the rows that state none, and then of the tuned model.
  std::vector<std::vector<int64_t>> prompts_;  ///< Of each row that has a text.
};

}  // namespace

std::unique_ptr<WritingDataset> whisper_clips(ClipSource clips, const Model& model, const SpeechOptions& options) {
  return std::make_unique<WhisperClips>(std::move(clips), model, WhisperSetup(model, options), options);
}

}  // namespace regio::language
