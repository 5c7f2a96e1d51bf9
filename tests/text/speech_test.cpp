#include "tools/libregio/text/speech/speech.hpp"

#include <cmath>
#include <complex>
#include <filesystem>
#include <numbers>

#include "regio/examples.hpp"
#include "tests/support/onnx_bytes.hpp"
#include "tests/text/held.hpp"

namespace regio::test {
namespace {

TEST_CASE("word errors ignore case and punctuation", "[speech]") {
  const auto errors = [](const char* reference, const char* text) {
    const WordErrors found = language::word_errors(reference, text);
    return Ids{found.errors, found.words};
  };
  CHECK(errors("Don’t say 'Über-all', Ann.", " don't SAY über all ann") == Ids{0, 5});
  CHECK(errors("we're here", "were here") == Ids{1, 2});
  CHECK(errors("a b c d", "b x d e") == Ids{3, 4});
  CHECK(errors("a b", "") == Ids{2, 2});
  CHECK(errors("你好，世界 ok", "你 号世界ok") == Ids{1, 5});
}

#ifdef REGIO_SOUND
using Sound = std::vector<float>;
constexpr int64_t kSpeechRate = 16000;
constexpr double kFullTurn = 2 * std::numbers::pi;

std::string wav_of(const Sound& samples) {
  const auto chunk = [](const std::string& name, const std::string& bytes) {
    return name + proto::raw(std::vector{static_cast<uint32_t>(bytes.size())}) + bytes;
  };
  const std::vector<uint32_t> one_channel_of_floats{3 | 1 << 16, kSpeechRate, 4 * kSpeechRate, 4 | 32 << 16};
  return chunk("RIFF", "WAVE" + chunk("fmt ", proto::raw(one_channel_of_floats)) + chunk("data", proto::raw(samples)));
}

class SpeechFiles {
 public:
  SpeechFiles() {
    options.on_note = [this](const std::string& note) { notes += note; };
  }

  Model model() const { return Model::load(folder / "model"); }
  std::unique_ptr<language::WritingDataset> open(const std::string& list, const std::string& name = "metadata.csv") {
    return language::open_transcripts(folder.write(name, list), model(), options);
  }
  std::string hear(const Model& listener, const Sound& samples) const {
    std::string text;
    const auto clips = language::open_recordings({folder.write("heard.wav", wav_of(samples))}, listener, options);
    Predictor(listener).predict_each(*clips, [&](int64_t, const Prediction& found) { text = found.text.value(); });
    return text;
  }

  Folder folder;
  language::SpeechOptions options;
  std::string notes;
};

/// Half a second of a low tone for each 'a' and of a high one for each 'b'. Any other character is a pause.
Sound tones(std::string_view word) {
  Sound samples;
  for (const char letter : word) {
    const double hz = letter == 'a' ? 300 : letter == 'b' ? 4000 : 0;
    for (int k = 0; k < (hz > 0 ? 8000 : 4800); ++k)
      samples.push_back(static_cast<float>(0.3 * std::sin(kFullTurn * hz * k / kSpeechRate)));
  }
  return samples;
}

enum WhisperToken : int64_t { kStop = kVocabulary, kStart, kEnglish, kGerman, kTranscribe, kNoTimes, kWhisperTokens };

/// It hears a second at once. A low tone is "a" in English, and a high one "b" in German.
class TinyWhisper : public SpeechFiles {
 public:
  explicit TinyWhisper(int64_t mels = 80) {
    write_networks(mels);
    std::string added = "\"added_tokens\": [";
    for (int64_t id = kStop;
         const char* name : {"endoftext", "startoftranscript", "en", "de", "transcribe", "notimestamps"})
      added += R"({"special": true, "id": )" + std::to_string(id++) + R"(, "content": "<|)" + name + R"(|>"},)";
    const Folder bytes;
    byte_tokenizer(bytes, "");
    std::string tokenizer = contents_of(bytes / "tokenizer.json");
    folder.write("model/tokenizer.json", tokenizer.replace(tokenizer.find("\"added_tokens\": ["), 17, added));
    folder.write("model/config.json", R"({"is_encoder_decoder": true, "max_target_positions": 16})");
    write_extractor(R"("feature_extractor_type": "WhisperFeatureExtractor", "feature_size": )" + std::to_string(mels));
    folder.write("a.wav", wav_of(tones("a")));
    folder.write("b b.wav", wav_of(tones("b")));
  }

  void write_extractor(const std::string& settings) const {
    folder.write("model/preprocessor_config.json", R"({"sampling_rate": 16000, "chunk_length": 1, )" + settings + "}");
  }

 private:
  void write_networks(int64_t mels) const {
    const Tensor follows(DType::Float32, {kWhisperTokens, kWhisperTokens});
    const Tensor hears(DType::Float32, {mels, kWhisperTokens});
    const std::pair<int64_t, int64_t> bigrams[] = {{kStart, kEnglish}, {kStart, kGerman}, {kNoTimes, 'a'},
                                                   {kNoTimes, 'b'},    {'a', kStop},      {'b', kStop}};
    for (const auto& [token, next] : bigrams) follows.values<float>()[token * kWhisperTokens + next] = 20;
    for (int64_t mel = 0; mel < mels; ++mel) {
      for (const int64_t token : mel < mels / 2 ? Ids{'a', kEnglish} : Ids{'b', kGerman})
        hears.values<float>()[mel * kWhisperTokens + token] = 0.2F;
    }
    OnnxBuilder encoder;
    encoder.input("input_features", {-1, mels, 100})
        .node("Transpose", "input_features", "frames", {{"perm", {0, 2, 1}}})
        .node("Relu", "frames", "last_hidden_state")
        .output("last_hidden_state", {-1, 100, mels});
    OnnxBuilder decoder;
    decoder.input("input_ids", {-1, -1}, DType::Int64)
        .input("encoder_hidden_states", {-1, 100, mels})
        .weight("follows", follows)
        .weight("hears", hears)
        .weight("frame", Tensor::of<int64_t>({1}, {35}))
        .node("Gather", "encoder_hidden_states frame", "levels", {{"axis", {1}}})
        .node("MatMul", "levels hears", "heard")
        .node("Gather", "follows input_ids", "expected")
        .node("Add", "expected heard", "logits")
        .output("logits", {-1, -1, kWhisperTokens});
    folder.write("model/encoder_model.onnx", encoder.bytes());
    folder.write("model/decoder_model.onnx", decoder.bytes());
  }
};

/// Whisper's spectrogram of one second, by its definition.
Tensor plain_log_mel(Sound samples, int64_t mels) {
  samples.resize(kSpeechRate);
  const auto corner = [&](int64_t k) {
    const double mel = (15 + 27 * std::log(8.0) / std::log(6.4)) * k / (mels + 1);
    return mel < 15 ? mel * 200 / 3 : 1000 * std::pow(6.4, (mel - 15) / 27);
  };
  std::vector<std::complex<double>> turns(400);
  for (int k = 0; k < 400; ++k) turns[k] = std::polar(1.0, kFullTurn * k / 400);
  std::vector<double> levels(mels * 100);
  for (int frame = 0; frame < 100; ++frame) {
    double windowed[400];
    for (int tap = 0; tap < 400; ++tap) {
      const int at = std::abs(frame * 160 + tap - 200);
      windowed[tap] = samples[at < 16000 ? at : 31998 - at] * (1 - turns[tap].real()) / 2;
    }
    for (int bin = 0, mel = 0; bin <= 200; ++bin) {
      double parts[2] = {};
      const auto* table = reinterpret_cast<const double*>(turns.data());
      for (int tap = 0; tap < 400; ++tap) {
        parts[0] += windowed[tap] * table[tap * bin % 400 * 2];
        parts[1] += windowed[tap] * table[tap * bin % 400 * 2 + 1];
      }
      while (mel < mels && corner(mel + 1) <= 40 * bin) ++mel;  // the bin lies on its rise, and on the fall before
      const double risen = (40 * bin - corner(mel)) / (corner(mel + 1) - corner(mel));
      const double power = parts[0] * parts[0] + parts[1] * parts[1];
      if (mel < mels) levels[mel * 100 + frame] += power * risen * 2 / (corner(mel + 2) - corner(mel));
      if (mel > 0) levels[(mel - 1) * 100 + frame] += power * (1 - risen) * 2 / (corner(mel + 1) - corner(mel - 1));
    }
  }
  const double floor = std::max(*std::max_element(levels.begin(), levels.end()) / 1e8, 1e-10);
  for (double& level : levels) level = std::log10(std::max(level, floor)) / 4 + 1;
  return Tensor::of({1, mels, 100}, levels).cast(DType::Float32);
}

TEST_CASE("a clip becomes Whisper's spectrogram", "[speech]") {
  const auto [mels, count] = GENERATE(std::pair(80, 16000), std::pair(128, 7001));
  TinyWhisper files(mels);
  files.options.language = "en";
  const Sound samples = noise({count}, 1, 0.2F).to_vector<float>();
  files.folder.write("a.wav", wav_of(samples));
  const Batch batch = files.open("file_name,transcription\na.wav,a\n")->read(Ids{0}, {});
  CHECK(distance(batch.inputs.at("input_features"), plain_log_mel(samples, mels)) < 1e-4);
}

TEST_CASE("Whisper's prompt comes before the text, and does not count", "[speech]") {
  TinyWhisper files;
  const auto tokens = [&](const std::string& list, const std::string& name = "metadata.csv") {
    const Batch batch = files.open(list, name)->read_unpadded(Ids{0}, {});
    return std::vector{batch.inputs.at("decoder_input_ids").to_vector<int64_t>(), batch.labels.to_vector<int64_t>()};
  };
  const std::string list = "file_name,transcription\nb b.wav,<|en|>\n";
  files.options.language = GENERATE("de", "DE-at", "German");
  const std::vector<Ids> stated{{kStart, kGerman, kTranscribe, kNoTimes, '<', '|', 'e', 'n', '|', '>'},
                                {-100, -100, -100, '<', '|', 'e', 'n', '|', '>', kStop}};
  CHECK(tokens(list) == stated);
  CHECK(tokens("\xEF\xBB\xBFSentence;Path;age\r\n\" <|en|> \";./b b.wav;7\r\n") == stated);
  CHECK_THAT(files.notes, mentions("Did not use \"age\""));
  CHECK(tokens(R"({"audio": {"path": "b b.wav"}, "text": "<|en|>"})", "clips.jsonl") == stated);
  CHECK(files.open(list)->metadata() ==
        Metadata{{"regio.speech.language", "de"}, {"regio.speech.longest_clip", "8000"}});

  files.options.language = "";  // the detected language is learnt
  std::vector<Ids> detected = stated;
  detected[1][0] = kGerman;
  CHECK(tokens(list) == detected);
  CHECK(tokens("file_name,text,language\nb b.wav,b,en\n")[0][1] == kEnglish);

  files.folder.write("model/generation_config.json", R"({"is_multilingual": false})");
  CHECK(tokens("file_name,text\na.wav,a\n") == std::vector<Ids>{{kStart, kNoTimes, 'a'}, {-100, 'a', kStop}});
  files.options.language = "de";
  CHECK_THROWS_WITH(files.open(list), mentions("only English"));
}

TEST_CASE("bad clips are named by file and line before a step", "[speech]") {
  TinyWhisper files;
  files.options.language = "en";
  files.folder.write("long.wav", wav_of(tones("aaa")));
  files.folder.write("broken.wav", "RIFF....WAVE");
  const auto train = [&](const std::string& row) {
    const auto clips = files.open("file_name,transcription,language,offset\na.wav,a,,0\n" + row + "\n");
    Trainer(files.model(), {.steps = 1}, *clips).fit(*clips, nullptr, {.on_step = [](auto&) { FAIL("it trains"); }});
  };
  const std::pair<const char*, const char*> faults[] = {
      {"none.wav,a", "none.wav: there is no such file"}, {"broken.wav,a", "broken.wav: it is damaged"},
      {"a.wav, ", "\"transcription\" is empty"},         {",a", "\"file_name\" names no file"},
      {"a.wav,a,xx", "\"xx\" is none of the model's"},   {"long.wav,a", "lasts 1.5 s, but the model hears 1 s"},
      {"a.wav,abcdefghijklm", "takes 17 tokens"},        {"a.wav,a,,2.5", "must be a whole file"}};
  for (const auto& [row, cause] : faults)
    CHECK_THROWS_WITH(train(row), mentions("metadata.csv: line 3") && mentions(cause));

  files.options.skip_unreadable = true;
  CHECK(files.open("file_name,text\nbroken.wav,b\na.wav,a\n")->reference(0) == "a");
  files.write_extractor(R"("feature_extractor_type": "Speech2TextFeatureExtractor", "feature_size": 80)");
  CHECK_THROWS_WITH(train(""), mentions("Speech2TextFeatureExtractor"));
  files.write_extractor(R"("feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 80, "dither": 0.1)");
  CHECK_THROWS_WITH(train(""), mentions("dither"));
  files.write_extractor(R"("feature_extractor_type": "WhisperFeatureExtractor", "feature_size": 128)");
  CHECK_THROWS_WITH(train(""), mentions("128 mels"));
}

TEST_CASE("a long recording is cut in its pauses, and counts for the word error rate", "[speech]") {
  TinyWhisper files;
  const Model model = files.model();
  CHECK(files.hear(model, tones("a b b a b")) == "a b b a b");
  CHECK(files.hear(model, tones("          ")).empty());
  files.folder.write("long.wav", wav_of(tones("b a a")));
  const Evaluation evaluation = evaluate(model, *files.open("file_name,text\na.wav,A!\nlong.wav,b b a\n"));
  CHECK(evaluation.examples == 2);
  CHECK(evaluation.wer == 0.25);
  CHECK(std::isfinite(evaluation.loss));
}

TEST_CASE("a tuned Whisper writes its new words, and remembers its language", "[speech]") {
  TinyWhisper files;
  files.options.language = "de";
  files.folder.write("model/generation_config.json", R"({"suppress_tokens": [98]})");  // 'b', which it is taught
  const auto clips = files.open("file_name,text\na.wav,b\nb b.wav,a\n");
  Trainer trainer(files.model(), {.learning_rate = 0.1, .steps = 20, .train = {.pattern = "hears"}}, *clips);
  CHECK(evaluate(files.model(), *clips).wer == 0.5);
  trainer.fit(*clips);
  trainer.save_model(files.folder / "tuned");
  const Model tuned = Model::load(files.folder / "tuned");
  files.options.language = "";
  CHECK(files.hear(tuned, tones("a")) == "b");
  CHECK(evaluate(tuned, *clips).wer == 0);
  CHECK(language::open_recordings({files.folder / "a.wav"}, tuned)->metadata().at("regio.speech.language") == "de");

  const auto next = [&](const std::string& language) {
    const std::string list = files.folder.write("next.csv", "file_name,text,language\na.wav,a," + language);
    return language::open_transcripts(list, tuned)->metadata().at("regio.speech.language");
  };
  CHECK(next("German") == "de");
  CHECK(next("en") == "auto");
}

TEST_CASE("a fit gives the word error rate before and after, and the trainer goes on", "[speech]") {
  const TinyWhisper files;
  const Model model = files.model();
  ExampleOptions options;
  set_option(options, "language", "de");
  const std::string list = files.folder.write("list.csv", "file_name,text\na.wav,b\nb b.wav,a\n");
  const auto clips = open_examples(list, model, options);
  options.like = clips->metadata();
  const auto held_out =
      open_examples(files.folder.write("val.csv", "file_name,text\na.wav,b\n"), model, options, Use::Evaluation);
  const int64_t budget_bytes = GENERATE(int64_t{0}, int64_t{16} << 30);
  Trainer trainer(model,
                  {.learning_rate = 0.1,
                   .steps = 20,
                   .train = {.pattern = "hears"},
                   .keep_best = false,
                   .memory_budget_bytes = budget_bytes},
                  *clips);
  const FitResult result = trainer.fit(*clips, held_out.get());
  CHECK(result.before.value().wer == 1);
  CHECK(result.after.value().wer == 0);
  CHECK(result.after->classes.empty());
  CHECK_THAT(result.summary, mentions("a word error rate of 0.0%") && !mentions("right"));

  // The tuned model has its base's tokenizer, without a file of its own.
  std::string heard;
  Predictor predictor(trainer.model());
  open_each({files.folder / "a.wav", files.folder / "b b.wav"}, trainer.model(), {}, [&](Dataset& recordings) {
    predictor.predict_each(recordings, [&](int64_t, const Prediction& found) { heard += found.text.value(); });
    heard += ';';
  });
  CHECK(heard == "ba;");

  files.folder.write("long.wav", wav_of(tones("a b b")));
  const auto too_long =
      open_examples(files.folder.write("long.csv", "file_name,text\nlong.wav,b a a b\n"), model, options);
  const Evaluation evaluation = trainer.evaluate(*too_long);
  CHECK(std::isnan(evaluation.loss));
  CHECK(evaluation.wer == 0.25);
  CHECK(trainer.step(clips->read(Ids{0}, std::nullopt)).loss < result.before->loss);
  // The second fit does not start from the base, whose rate would be no rate of this trainer's.
  CHECK_FALSE(trainer.fit(*clips, held_out.get()).before.value().wer);
}

TEST_CASE("a cancel after the training costs only the word error rate", "[speech]") {
  const TinyWhisper files;
  const auto clips =
      open_examples(files.folder.write("list.csv", "file_name,text\na.wav,a\nb b.wav,b\n"), files.model());
  Trainer trainer(files.model(), {.steps = 1, .train = {.pattern = "hears"}, .validation_split = 0.5}, *clips);
  bool is_over = false;
  std::string warnings;
  const FitResult result = trainer.fit(*clips, nullptr,
                                       {.on_validation = [&](int64_t step, const Evaluation&) { is_over = step == 1; },
                                        .on_warning = [&](const std::string& warning) { warnings += warning; },
                                        .cancelled = [&] { return is_over; }});
  CHECK(result.end == FitEnd::Finished);
  CHECK_FALSE(result.after.value().wer);
  CHECK_THAT(warnings, mentions("word error rate is left out"));
  CHECK_THAT(result.summary, mentions("has a loss of"));
}

/// 20 ms for each character, at the loudness by which a TinySpeller knows it. A '-' is silence.
Sound hums(std::string_view frames) {
  Sound samples;
  for (const char frame : frames) {
    const float level = 0.2F * static_cast<float>(std::string_view("-AB|").find(frame));
    for (int k = 0; k < 320; ++k) samples.push_back(k % 2 == 0 ? level : -level);
  }
  return samples;
}

/// `classes` has the character of each class, with '-' for the blank.
class TinySpeller : public SpeechFiles {
 public:
  explicit TinySpeller(const std::string& classes) {
    std::vector<float> slopes;
    std::vector<float> offsets;
    std::string vocabulary;
    for (const char letter : classes) {
      const float level = hums({&letter, 1})[0];
      vocabulary += (slopes.empty() ? "{\"" : ",\"") + (letter == '-' ? "[PAD]" : std::string{letter}) +
                    "\":" + std::to_string(slopes.size());
      slopes.push_back(100 * level);
      offsets.push_back(-50 * level * level);
    }
    OnnxBuilder network;
    network.input("input_values", {-1, -1})
        .weight("framed", Tensor::of<int64_t>({3}, {0, -1, 32}))
        .weight("mean", Tensor::of<float>({32, 1}, Sound(32, 1.0F / 32)))
        .weight("slopes", Tensor::of({1, 4}, slopes))
        .weight("offsets", Tensor::of({4}, offsets))
        .node("Abs", "input_values", "sizes")
        .node("Reshape", "sizes framed", "frames")
        .node("MatMul", "frames mean", "levels")
        .node("MatMul", "levels slopes", "scores")
        .node("Add", "scores offsets", "logits")
        .output("logits", {-1, -1, 4});
    folder.write("model/model.onnx", network.bytes());
    folder.write("model/vocab.json", vocabulary + "}");
    folder.write("model/preprocessor_config.json", R"({"sampling_rate": 16000, "do_normalize": false})");
    folder.write("1.wav", wav_of(hums("A-AB|B")));
    folder.write("2.wav", wav_of(hums("-B-")));
  }
};

TEST_CASE("a CTC model spells the same data, wherever its blank is", "[speech]") {
  const std::string list = "file_name,text\n1.wav,\"Aab, b.\"\n2.wav,a\n";
  TinySpeller files("AB|-");
  const auto clips = files.open(list);
  CHECK(clips->read_labels(Ids{0}).rows(0, 1).reshaped({16}).rows(0, 6).to_vector<int64_t>() ==
        Ids{0, 0, 1, 2, 1, -100});
  CHECK_THAT(files.notes, mentions("Left \",\", \".\" out"));
  CHECK(files.hear(files.model(), hums("|A-AB||-|B")) == "AAB B");

  const Evaluation evaluation = evaluate(files.model(), *clips);
  TinySpeller usual("-AB|");
  CHECK(evaluation.loss == Approx(evaluate(usual.model(), *usual.open(list)).loss));
  CHECK(evaluation.loss == Approx(evaluate(files.model(), *clips, {.batch_size = 1}).loss));
  CHECK(evaluation.accuracy == 0.5);
  CHECK(evaluation.wer == Approx(1.0 / 3));
  CHECK_THROWS_WITH(files.open("file_name,text\n1.wav,a\n2.wav,a 5%\n"),
                    mentions("line 3") && mentions("\"%\", \"5\""));
}

TEST_CASE("a clip that is shorter than a frame gets silence after it, as in predict", "[speech]") {
  TinySpeller files("AB|-");
  files.folder.write("short.wav", wav_of(Sound(5, 0.2F)));
  CHECK(std::isfinite(evaluate(files.model(), *files.open("file_name,text\nshort.wav,a\n")).loss));
}

TEST_CASE("a vocab.json alone does not make a table speech", "[speech]") {
  const TinySpeller files("AB|-");
  const std::string table = files.folder.write("table.csv", "1,2,3\n");
  CHECK(language::holds_transcripts(table, files.model()));
  std::filesystem::remove(files.folder / "model/preprocessor_config.json");
  CHECK(language::holds_recordings(files.folder / "1.wav", files.model()));
  files.folder.write("model/vocab.json", R"({"stoi": {"a": 0}})");
  CHECK_FALSE(language::holds_transcripts(table, files.model()));
  CHECK_FALSE(language::holds_recordings(table, files.model()));
}

TEST_CASE("a tuned CTC model carries its letters", "[speech]") {
  TinySpeller files("AB|-");
  const auto clips = files.open("file_name,text\n2.wav,a\n");
  Trainer trainer(files.model(), {.learning_rate = 0.3, .steps = 30, .train = {.pattern = "slopes|offsets"}}, *clips);
  trainer.fit(*clips);
  const Folder elsewhere;
  trainer.save_model(elsewhere / "tuned.onnx");
  const Model tuned = Model::load(elsewhere / "tuned.onnx");
  CHECK(files.hear(tuned, hums("-B-")) == "A");
  CHECK(Predictor(tuned).predict(clips->read(Ids{0}, {}).inputs)[0].values.to_vector<int64_t>() == Ids{0});
}

Example spoken(const Sound& samples, const std::map<std::string, std::string>& fields) {
  return {.samples = Samples{samples, kSpeechRate}, .fields = fields};
}

TEST_CASE("clips in memory give what a list of files does", "[speech][held]") {
  const Sound low = tones("a");
  const Sound high = tones("b");
  const TinyWhisper whisper;
  // The second clip's language is detected.
  check_like_files({spoken(low, {{"text", " a  b"}, {"language", "de"}}), spoken(high, {{"text", "b"}})},
                   whisper.folder.write("list.csv", "file_name,text,language\na.wav,a b,de\nb b.wav,b,\n"),
                   whisper.model());
  const TinySpeller speller("AB|-");
  const Sound words = hums("A-AB|B");
  const Sound letter = hums("-B-");
  check_like_files({spoken(words, {{"text", "aab b"}}), spoken(letter, {{"text", "b"}})},
                   speller.folder.write("list.csv", "file_name,text\n1.wav,aab b\n2.wav,b\n"), speller.model());
  const auto open = [&](const Example& second) {
    return open_examples(source_of({spoken(low, {{"text", "a"}}), second}), whisper.model());
  };
  CHECK_THROWS_WITH(open(spoken(high, {})), mentions("example 1") && mentions("the clip's text"));
  CHECK_THROWS_WITH(open(spoken(high, {{"text", "b"}, {"offset", "1"}})), mentions("\"offset\" does not apply"));
}

TEST_CASE("samples give what class folders do, and bad ones are named", "[speech][held]") {
  const Folder folder;
  OnnxBuilder network;
  network.input("x", {-1, 6000}).weight("w", noise({6000, 2}, 1)).node("MatMul", "x w", "y").output("y", {-1, 2});
  const Sound low = tones("a");
  const Sound high = tones("b ");
  Sound stereo;
  for (const float sample : high) stereo.insert(stereo.end(), {0, 2 * sample});
  folder.write("sounds/high/1.wav", wav_of(high));
  folder.write("sounds/low/1.wav", wav_of(low));
  std::vector<Example> examples{spoken(stereo, {{"label", "high"}}), spoken(low, {{"label", "low"}})};
  examples[0].samples.value().channels = 2;
  for (const std::optional<int64_t> rate : {std::optional<int64_t>(), std::optional<int64_t>(11025)})
    check_like_files(examples, folder / "sounds", network.model(), {{.sample_rate = rate}});

  const Sound loud{0, 20000};
  const Sound undefined{0, NAN};
  const std::pair<Samples, const char*> faults[] = {{{low, 8000}, "8000 Hz"},
                                                    {{low, 0}, "0 Hz"},
                                                    {{{}, kSpeechRate}, "no samples"},
                                                    {{low, kSpeechRate, 3}, "3 channels"},
                                                    {{loud, kSpeechRate}, "full scale is 1"},
                                                    {{undefined, kSpeechRate}, "not finite"}};
  for (const auto& [samples, cause] : faults) {
    examples[1].samples = samples;
    CHECK_THROWS_WITH(open_examples(source_of(examples), network.model()), mentions("example 1") && mentions(cause));
  }
}
#endif

}  // namespace
}  // namespace regio::test
