// The frames of an example spell a sequence of labels, as CTC has it.
#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

/// What the likeliest class of each frame spells.
std::vector<int64_t> spelt_by(std::vector<int64_t> frames, int64_t blank) {
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  std::erase(frames, blank);
  return frames;
}

/// Counts the examples that are spelt without a fault.
class SpellingMetric final : public Metric {
 public:
  explicit SpellingMetric(int64_t blank) : blank_(blank) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const std::span<float> shares = feeds.at(kSharesFeed).values<float>();
    for (int64_t row = 0; row < std::ssize(shares); ++row) {
      if (shares[row] == 0) continue;
      const auto labels_in = [&](const Tensor& all) {
        return spelt_by(all.rows(row, row + 1).to_vector<int64_t>(), blank_);
      };
      correct_ += labels_in(figures[0]) == labels_in(feeds.at(kStatesFeed)) ? 1 : 0;
      ++counted_;
    }
  }

  void report(const ClassNames& /*names*/, Evaluation& evaluation) const override {
    evaluation.accuracy = static_cast<double>(correct_) / static_cast<double>(counted_);
  }

 private:
  int64_t blank_;
  int64_t correct_ = 0;
  int64_t counted_ = 0;
};

std::unique_ptr<Metric> spelling_metric(const LossTerm& term) {
  require_built<kLossesPart>();
  return std::make_unique<SpellingMetric>(term.scores.blank);
}

/// The scores are [frame, class].
Prediction predict_sequence(const Scores& scores) {
  require_built<kPredictPart>();
  if (scores.values.rank() != 2 || scores.values.shape()[1] == 0)
    fail("the output has shape {} for each example, which is not frames of scores", to_string(scores.values.shape()));
  std::vector<int64_t> frames;
  for (int64_t frame = 0; frame < scores.values.shape()[0]; ++frame) {
    const std::span<float> values = scores.values.rows(frame, frame + 1).values<float>();
    frames.push_back(std::ranges::max_element(values) - values.begin());
  }
  const std::vector<int64_t> labels = spelt_by(frames, scores.blank);
  return {.values = Tensor::of({std::ssize(labels)}, labels)};
}

}  // namespace

const Task kTranscription{ctc_term, spelling_metric, predict_sequence};

}  // namespace regio
