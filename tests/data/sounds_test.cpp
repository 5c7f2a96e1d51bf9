#include <cmath>
#include <numbers>

#include "examples.hpp"

#ifdef REGIO_SOUND
#include <sndfile.h>
#endif

namespace regio::test {
namespace {

#ifndef REGIO_SOUND
TEST_CASE("A build without sound says so", "[sounds]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1, 1600}));
  folder.write("no/a.wav", "RIFF....WAVE");
  folder.write("yes/a.wav", "RIFF....WAVE");
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model), mentions("REGIO_SOUND"));
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model, {.sample_rate = 16000}), mentions("REGIO_SOUND"));
}
#else
constexpr int kWav = SF_FORMAT_WAV | SF_FORMAT_PCM_16;

double tone_at(double seconds) { return std::sin(2 * std::numbers::pi * 440 * seconds); }

/// A tone of 440 Hz and amplitude 0.3 in the mean of its channels: only the first is not silent.
void write_tone(const Folder& folder, const std::string& name, int format, int rate, int channels, int frames) {
  std::vector<double> samples(static_cast<size_t>(frames) * channels);
  for (size_t k = 0; k < frames; ++k) samples[k * channels] = 0.3 * channels * tone_at(static_cast<double>(k) / rate);
  SF_INFO info{0, rate, channels, format};
  SNDFILE* file = sf_open(folder.write(name, "").c_str(), SFM_WRITE, &info);
  REQUIRE(file != nullptr);
  sf_writef_double(file, samples.data(), frames);
  sf_close(file);
}

TEST_CASE("Every format of sound is mixed down and resampled", "[sounds]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1, 1600}));
  const std::tuple<const char*, int, double> formats[] = {{"a.wav", kWav, 2e-4},
                                                          {"no-extension", SF_FORMAT_FLAC | SF_FORMAT_PCM_24, 2e-4},
                                                          {"aiff", SF_FORMAT_AIFF | SF_FORMAT_PCM_16, 2e-4},
                                                          {"aifc", SF_FORMAT_AIFF | SF_FORMAT_FLOAT, 2e-4},
                                                          {"caf", SF_FORMAT_CAF | SF_FORMAT_PCM_16, 2e-4},
                                                          {"au", SF_FORMAT_AU | SF_FORMAT_PCM_16, 2e-4},
                                                          {"rf64", SF_FORMAT_RF64 | SF_FORMAT_PCM_16, 2e-4},
                                                          {"w64", SF_FORMAT_W64 | SF_FORMAT_PCM_16, 2e-4},
                                                          {"nist", SF_FORMAT_NIST | SF_FORMAT_PCM_16, 2e-4},
                                                          {"mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, 0.03},
                                                          {"a.OGG", SF_FORMAT_OGG | SF_FORMAT_VORBIS, 0.03},
                                                          {"a.mp3", SF_FORMAT_MPEG | SF_FORMAT_MPEG_LAYER_III, 0.03}};
  for (const auto& [name, format, tolerance] : formats) {
    CAPTURE(name);
    write_tone(folder, name, format, 44100, 2, 8000);
    const Tensor wave = read_all(*data::open_unlabelled(folder / name, model, {.sample_rate = 16000})).inputs.at("x");
    REQUIRE(wave.shape() == Shape{1, 1, 1600});
    double worst = 0;
    for (int k = 200; k < 1600; ++k)
      worst = std::max(worst, std::abs(wave.values<float>()[k] - 0.3 * tone_at(k / 16000.0)));
    CHECK(worst < tolerance);
  }
}

TEST_CASE("Class folders of sound are padded or cut, and record their rate", "[sounds]") {
  const Folder folder;
  write_tone(folder, "no/short.wav", kWav, 8000, 1, 3);
  write_tone(folder, "yes/long.wav", kWav, 8000, 1, 9);
  folder.write("yes/cover.png", "\x89PNG");
  const std::string port = proto::input("x", {-1, 5}, proto::kInt16);
  std::string notes;
  data::Options options;
  options.on_note = [&](const std::string& note) { notes += note; };
  const auto examples = data::open_dataset(folder.path(), model_with(port), options);
  const Batch batch = read_all(*examples);
  CHECK(examples->class_names() == Words{"no", "yes"});
  CHECK(numbers_of(batch.labels) == Numbers{0, 1});
  const Numbers samples = numbers_of(batch.inputs.at("x"));
  for (int k = 0; k < 5; ++k) {
    CHECK(samples[5 + k] == Approx(0.3 * 32768 * tone_at(k / 8000.0)).margin(1.5));
    CHECK(samples[k] == (k < 3 ? samples[5 + k] : 0));
  }
  CHECK_THAT(notes, mentions("8000 Hz") && mentions("Cut 1 of 2") && mentions("cover.png"));

  write_tone(folder, "yes/fast.wav", kWav, 16000, 1, 9);
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model_with(port)), mentions("data::Options::sample_rate"));
  const Model tuned = model_with(port, examples->metadata());
  CHECK(data::open_dataset(folder.path(), tuned)->metadata() == Metadata{{"regio.sound.sample_rate", "8000"}});

  folder.write("no/memo.m4a", "....ftypM4A ....");
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), tuned),
                    mentions("memo.m4a") && mentions("data::Options::skip_unreadable"));
  CHECK(data::open_dataset(folder.path(), tuned, {.skip_unreadable = true})->size() == 3);
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model_with(proto::input("x", {-1, 40, 98}))),
                    mentions("spectrogram"));
}

TEST_CASE("Sounds are prepared as the model records, or refused", "[sounds]") {
  const Folder folder;
  write_tone(folder, "a.wav", kWav, 8000, 1, 9);
  const auto open = [&](const std::string& record, const data::Options& options = {}) {
    const Model model = model_with(proto::input("x", {-1, 2}), {{"regio.sound.sample_rate", record}});
    return data::open_unlabelled(folder / "a.wav", model, options);
  };
  const auto examples = open("8000 standardized");
  const Numbers samples = numbers_of(read_all(*examples).inputs.at("x"));
  CHECK(samples[0] == Approx(-1).margin(1e-4));
  CHECK(samples[1] == Approx(1).margin(1e-4));
  CHECK(examples->metadata().at("regio.sound.sample_rate") == "8000 standardized");
  CHECK_THROWS_WITH(open("8000 unsupported: dither"), mentions("dither"));
  CHECK(open("8000 unsupported: dither", {.sample_rate = 8000})->size() == 1);
}
#endif

}  // namespace
}  // namespace regio::test
