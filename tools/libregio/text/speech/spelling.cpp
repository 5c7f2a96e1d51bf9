// A model such as wav2vec 2.0 hears samples, and scores a letter or CTC's blank for each frame.
#include <algorithm>

#include "tools/libregio/data/sound_input.hpp"
#include "tools/libregio/text/speech/alphabet.hpp"
#include "tools/libregio/text/speech/clip_dataset.hpp"

namespace regio::language {
namespace {

/// Attention costs the square of the length. This holds the longest clips of the usual corpora, which have 35 s.
constexpr int64_t kWindowSeconds = 40;
/// Of the pieces of a longer recording: about the length on which such models are trained.
constexpr int64_t kPieceSeconds = 20;
/// A shorter piece gets silence after it, since a model needs some samples for its first frame.
constexpr int64_t kShortestInASecond = 20;

class SpeltClips final : public ClipDataset {
 public:
  SpeltClips(ClipSource clips, Alphabet alphabet, const data::WaveInput& input, int64_t sample_rate,
             const data::Request& request)
      : ClipDataset(sample_rate, input.length() < 0 ? kWindowSeconds * sample_rate : input.length(), INT64_MAX,
                    request.options),
        alphabet_(std::move(alphabet)),
        input_(input) {
    std::set<std::string> left_out;
    add_rows(std::move(clips), request.options, [&](ClipRow& row) {
      if (!row.text.empty()) row.labels = alphabet_.spell(row.text, left_out);
    });
    if (!left_out.empty())
      request.note(fmt::format("Left {} out of the texts, as the model's vocabulary does.", quoted_list(left_out, 16)));
  }

  Metadata metadata() const override {
    Metadata all = alphabet_.record();
    all.merge(input_.record(store_.sample_rate()));
    return all;
  }
  int64_t length(int64_t row) const override { return input_.length() < 0 ? rows_.at(row).clip.size() : 0; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return batch_of(rows, true);
  }
  Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    return batch_of(rows, false);
  }

  // Each piece runs alone and unpadded, since padding changes what most of these models hear.
  Writer writer(const Model& model, const RunOptions& options) override {
    RunOptions each_length = options;
    each_length.cached_plans = 1;
    each_length.eval_mode = true;
    return [this, runner = std::make_shared<Runner>(model, each_length), output = model.scored_output()](
               int64_t row, const CancelCheck& cancelled) {
      const Clip clip = rows_.at(row).clip;
      const int64_t usual = clip.size() > window_ ? kPieceSeconds * store_.sample_rate() : window_;
      return heard_in_pieces(clip, usual, window_, [&](Clip piece) {
        const Tensors inputs = inputs_of({piece}, piece.size());
        return within(describe(row), [&] { return alphabet_.read(runner->run(inputs, cancelled).at(output)); });
      });
    };
  }

 private:
  /// A fixed length comes before `width`.
  Tensors inputs_of(const std::vector<Clip>& clips, int64_t width) const {
    width = std::max(width, store_.sample_rate() / kShortestInASecond);
    return input_.inputs.stacked(std::ssize(clips), input_.time_axis, input_.length() < 0 ? width : input_.length(),
                                 [&](int64_t k) { return input_.prepared(store_.read(clips[k])); });
  }

  Batch batch_of(std::span<const int64_t> rows, bool pads) {
    std::vector<Clip> clips;
    int64_t width = 0;
    for (const int64_t row : rows) width = std::max(width, clips.emplace_back(whole_row(row).clip).size());
    return {inputs_of(clips, pads ? std::min(length_bucket(width), longest_clip()) : width), read_labels(rows)};
  }

  Alphabet alphabet_;
  data::WaveInput input_;
};

}  // namespace

std::unique_ptr<WritingDataset> spelt_clips(ClipSource clips, const Model& model, const SpeechOptions& options) {
  std::optional<Alphabet> alphabet = Alphabet::of(model, options);
  if (!alphabet) {
    fail(
        "the model cannot transcribe: it has no decoder, and no vocab.json beside it spells the classes of \"{}\". "
        "Give "
        "the whole folder of Whisper, or of a model with a CTC head",
        model.scored_output());
  }
  const data::Request request = data::request_for(model, options, false);
  const data::WaveInput input(request);
  const std::optional<int64_t> sample_rate = data::stated_sample_rate(request);
  if (!sample_rate) {
    fail(
        "no preprocessor_config.json beside the model says how its sounds are prepared. Put it there, or give the rate "
        "with data::Options::sample_rate");
  }
  if (!options.language.empty()) request.note("The model spells one language, so data::Options::language is not used.");
  return std::make_unique<SpeltClips>(std::move(clips), *std::move(alphabet), input, *sample_rate, request);
}

}  // namespace regio::language
