#include "tools/libregio/train/class_features.hpp"

#include <algorithm>
#include <cmath>

#include "core/parts.hpp"
#include "schema/checksum.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

/// Enough to know a mean to a tenth of its spread.
constexpr int64_t kExamplesPerClass = 100;

}  // namespace

ClassSampler::ClassSampler(const TrainStep& step, const std::vector<int32_t>& classes)
    : head_(step.tuning().head.value()), sampled_(classes.size(), -1), record_(step.recipe().edits.classes.size()) {
  require_built<kKeepingPart>();
  std::vector<int64_t> order = iota(std::ssize(classes));
  Random(step.recipe().training.seed, Draw::Order).shuffle(order);
  std::vector<int64_t> counts(record_.size());
  for (const int64_t position : order) {
    const int32_t number = classes[position];
    if (number >= 0 && number < std::ssize(counts) && ++counts[number] <= kExamplesPerClass)
      sampled_[position] = number;
  }
}

void ClassSampler::add(int64_t position, const Batch& example) {
  const Tensor& vector = example.inputs.at(head_.features);
  if (!takes(position) || !seen_.insert(checksum(bytes_of(vector), sampled_[position])).second) return;
  // Welford's method. Until the end, `spread` holds the sum of the squared deviations.
  auto& [classes, count, mean, squares] = record_[sampled_[position]];
  classes = {sampled_[position]};
  ++count;
  mean.resize(head_.width);
  squares.resize(head_.width);
  for (size_t k = 0; const float feature : vector.to_vector<float>()) {
    const float deviation = feature - mean[k];
    mean[k] += deviation / static_cast<float>(count);
    squares[k] += deviation * (feature - mean[k]);
    ++k;
  }
}

ClassRecord ClassSampler::finish() {
  std::erase_if(record_, [](const ClassFeatures& entry) { return entry.examples == 0; });
  for (ClassFeatures& entry : record_) {
    for (float& spread : entry.spread) spread = std::sqrt(std::max(spread, 0.0F) / static_cast<float>(entry.examples));
  }
  return std::move(record_);
}

bool can_record_classes(TrainStep& step, const Objective& objective, const StageData& data) {
  if (!step.options().record_classes || step.recipe().edits.classes.empty() || data.survey.classes.empty())
    return false;
  return has_feature_vectors(step, objective,
                             data.training.first(std::min<int64_t>(step.recipe().training.batch_size, 2)));
}

ClassRecord measure_classes(TrainStep& step, StageRun& run) {
  const Examples& examples = run.data().training;
  ClassSampler sampler(step, run.data().survey.classes);
  std::vector<int64_t> order = examples.in_turn(examples.size(), 0);
  std::erase_if(order, [&](int64_t position) { return !sampler.takes(position); });
  visit_features(step, run, order, {}, {},
                 [&](int64_t position, const Batch& example) { sampler.add(position, example); });
  return sampler.finish();
}

int64_t record_bytes(const LinearHead& head) {
  // Two numbers of four bytes: as measured, as copied or read for saving, and as text in each copy of the metadata.
  constexpr int64_t kFeatureBytes = 64;
  constexpr int64_t kChecksumBytes = 48;
  return head.classes * (head.width * kFeatureBytes + kExamplesPerClass * kChecksumBytes);
}

}  // namespace regio
