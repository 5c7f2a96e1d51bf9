#include "tools/libregio/train/feature_folds.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "schema/checksum.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// Without a budget: the features of 4,000 photos from ResNet-18.
constexpr int64_t kRoomyShelfBytes = 8 << 20;
/// A record of more values takes so long to replay for each chunk that cross-validation would take minutes.
constexpr int64_t kMostReplayedValues = 1 << 18;
constexpr uint8_t kUnused = kFolds + 1;

/// Deals each class out in turn, so that the folds have like shares of it. A class's only example is never held out.
std::vector<uint8_t> dealt_folds(int64_t count, int64_t most, const std::vector<int32_t>& classes, uint64_t seed) {
  std::vector<int64_t> order = iota(count);
  Random(seed, Draw::Split).shuffle(order);
  order.resize(std::min(count, most));
  std::map<int64_t, std::vector<int64_t>> by_class;
  for (const int64_t position : order) by_class[classes.empty() ? 0 : classes[position]].push_back(position);
  std::vector<uint8_t> folds(count, kUnused);
  int64_t dealt = 0;
  for (const auto& [number, positions] : by_class) {
    const bool stays = number < 0 || positions.size() == 1;
    for (const int64_t position : positions) folds[position] = stays ? kFolds : dealt++ % kFolds;
  }
  return folds;
}

/// Writes one example as a row of `all`, which gets `rows` if it has none yet.
void put_row(Tensor& all, int64_t rows, int64_t row, const Tensor& one) {
  if (row == 0) all = Tensor(one.dtype(), with_extent(one.shape(), 0, rows));
  if (with_extent(all.shape(), 0, 1) != one.shape() || all.dtype() != one.dtype())
    fail("the examples' labels differ in shape: {} and {}", to_string(all.rows(0, 1).shape()), to_string(one.shape()));
  std::copy_n(one.data(), one.size_bytes(), all.data() + row * one.size_bytes());
}

}  // namespace

int64_t most_chunk_rows(const LinearHead& head) {
  constexpr int64_t kChunkValues = 1 << 16;
  return std::clamp<int64_t>(kChunkValues / std::max(head.width, head.classes), 32, 512);
}

FeatureFolds::FeatureFolds(TrainStep& step, const Objective& objective, StageRun& run,
                           std::optional<int64_t> fixed_rows, const FeatureVisitor& also, const CancelCheck& cancelled)
    : shelf_(step.options().scratch_directory,
             step.options().memory_budget_bytes > 0 ? kSmallShelfBytes : kRoomyShelfBytes),
      sizes_(kFolds + 1),
      moments_(step.tuning().head.value().width) {
  const Examples& examples = run.data().training;
  const LinearHead& head = step.tuning().head.value();
  const Hyperparameters& training = step.recipe().training;
  // A loss over the whole batch gets batches as a step would, which padding or a fold would change.
  const bool mixes = objective.mixes_examples();
  const KeptClasses& kept = step.recipe().edits.kept;
  const bool is_one_fold = mixes || std::ssize(kept.absent) * head.width > kMostReplayedValues;
  const int64_t most = step.recipe().stages.size() > 1 ? kMostBesideSteps : examples.size();
  const std::vector<uint8_t> folds = is_one_fold
                                         ? std::vector<uint8_t>(examples.size(), kFolds)
                                         : dealt_folds(examples.size(), most, run.data().survey.classes, training.seed);
  for (int fold = 0; fold <= kFolds; ++fold) sizes_[fold] = std::ranges::count(folds, fold);
  const int64_t views = step.stage().views;
  const int64_t largest = views * std::ranges::max(sizes_);
  const int64_t even_rows = ceil_div(largest, ceil_div(largest, most_chunk_rows(head)));
  const int64_t rows = fixed_rows.value_or(mixes ? training.batch_size : even_rows);

  std::vector<Batch> batches(kFolds + 1);
  std::vector<std::vector<int64_t>> members(kFolds + 1);
  const auto close = [&](int fold) {
    const MicroBatch filled{0, std::ssize(members[fold]), std::ssize(members[fold])};
    const Batch batch{filled.of_inputs({}, batches[fold].inputs), batches[fold].labels.rows(0, filled.end)};
    const Minibatch chunk = objective.minibatch(batch, examples.describer(members[fold]));
    chunks_.push_back({fold, std::exchange(members[fold], {}), chunk.targets.total});
    for (const auto& [name, feed] : chunk.feeds({}, {0, filled.end, mixes ? filled.end : rows}))
      chunks_.back().feeds[name] = shelf_.put(feed);
  };
  std::vector<int64_t> order = mixes ? examples.shuffled(training.batch_size, Random(training.seed, Draw::Order))
                                     : examples.in_turn(examples.size(), 0);
  std::erase_if(order, [&](int64_t position) { return folds[position] == kUnused; });
  std::vector<int64_t> checksums;
  for (int64_t view = 0; view < views; ++view) {
    std::optional<uint64_t> augmentation;
    if (view > 0) augmentation = Random(training.seed, Draw::Augmentation, view).next();
    visit_features(step, run, order, augmentation, cancelled, [&](int64_t position, const Batch& example) {
      if (view == 0) checksums.push_back(static_cast<int64_t>(checksum(bytes_of(example.inputs.at(head.features)))));
      if (view == 0 && also) also(position, example);
      for (size_t k = 0; const double feature : example.inputs.at(head.features).to_vector<double>())
        moments_[k++].add(feature);
      const int fold = folds[position];
      const int64_t row = std::ssize(members[fold]);
      for (const auto& [name, input] : example.inputs) put_row(batches[fold].inputs[name], rows, row, input);
      put_row(batches[fold].labels, rows, row, example.labels);
      members[fold].push_back(position);
      if (row + 1 == rows) close(fold);
    });
  }
  for (int fold = 0; fold <= kFolds; ++fold) {
    if (!members[fold].empty()) close(fold);
  }
  std::ranges::sort(checksums);
  copies_ = checksums.end() - std::unique(checksums.begin(), checksums.end());
}

Tensors FeatureFolds::feeds_of(const Chunk& chunk) const {
  Tensors feeds;
  for (const auto& [name, place] : chunk.feeds) feeds[name] = shelf_.get(place);
  return feeds;
}

}  // namespace regio
