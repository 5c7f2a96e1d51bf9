#include "geometry/train/examples.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/random.hpp"
#include "schema/checksum.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

void require_label_rows(const Tensor& labels, size_t rows) {
  if (labels.rank() > 0 && labels.shape()[0] == rows) return;
  fail("the dataset gave labels of shape {} for {} examples", to_string(labels.shape()), rows);
}

void require_finite_inputs(const Batch& batch, const std::function<std::string(int64_t)>& describe) {
  for (const auto& [name, tensor] : batch.inputs) {
    const int64_t at = first_non_finite(tensor);
    if (at < 0) continue;
    fail("{}: input \"{}\" holds a value that is not finite (NaN or infinity)",
         describe(at / std::max<int64_t>(tensor.size() / batch.labels.shape()[0], 1)), name);
  }
}

std::string example_shapes(const Batch& batch) {
  const auto of = [](const Tensor& tensor) { return tensor.rank() == 0 ? "" : to_string(tensor.rows(0, 1).shape()); };
  std::string shapes = of(batch.labels);
  for (const auto& [name, tensor] : batch.inputs) shapes += of(tensor);
  return shapes;
}

void count_classes(const Targets& targets, std::vector<int64_t>& counts) {
  const std::span<float> weights = targets.weights.values<float>();
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] > 0) ++counts[std::lround(targets.values.values<float>()[i])];
  }
}

}  // namespace

std::vector<double> Survey::balancing_weights() const {
  double labels = 0;
  for (const int64_t count : class_counts) labels += count;
  const auto present = static_cast<double>(class_counts.size() - std::ranges::count(class_counts, 0));
  std::vector<double> weights;
  weights.reserve(class_counts.size());
  for (const int64_t count : class_counts) weights.push_back(count > 0 ? labels / (present * count) : 1);
  return weights;
}

Batch conformed_batch(const Graph& graph, const Batch& batch) {
  if (batch.labels.rank() == 0 || batch.labels.shape()[0] == 0) fail("the batch has no labels, so it has no examples");
  Batch conformed{conformed_inputs(graph, batch.inputs, BatchAxis::Free), batch.labels};
  for (const auto& [name, tensor] : conformed.inputs) {
    if (tensor.rank() == 0 || tensor.shape()[0] == batch.labels.shape()[0]) continue;
    fail("input \"{}\" has {} examples, but the labels have {}", name, tensor.shape()[0], batch.labels.shape()[0]);
  }
  return conformed;
}

Examples::Examples(Dataset& data, const Graph& graph, const ClassNames& classes)
    : data_(&data), graph_(&graph), class_numbers_(class_numbers(classes, data.class_names())) {
  if (data.size() <= 0) fail("the data is empty: it has no examples");
  rows_ = all_axes(data.size());
}

Examples Examples::split_off(double share, uint64_t seed) {
  const int64_t count = std::max<int64_t>(std::llround(share * size()), 1);
  if (count >= size()) fail("a validation split of {} leaves none of the {} examples to train on", share, size());
  Random(seed, Draw::Split).shuffle(rows_);
  Examples part = *this;
  part.rows_.resize(count);
  rows_.erase(rows_.begin(), rows_.begin() + count);
  std::ranges::sort(rows_);
  std::ranges::sort(part.rows_);
  return part;
}

std::vector<int64_t> Examples::rows_at(Positions positions) const {
  std::vector<int64_t> rows;
  for (const int64_t position : positions) rows.push_back(rows_[position]);
  return rows;
}

Tensor Examples::renumbered(const Tensor& labels, Positions positions) const {
  require_label_rows(labels, positions.size());
  if (class_numbers_.empty()) return labels;
  Tensor numbers = converted(labels, DType::Int64, "the tensor of labels").clone();
  for (int64_t i = 0; int64_t & label : numbers.values<int64_t>()) {
    const int64_t row = i++ / (labels.size() / labels.shape()[0]);
    if (label < 0) continue;  // ignored, or refused later
    if (label >= class_numbers_.size()) {
      fail("{}: label {} is none of the {} named classes", describer(positions)(row), label, class_numbers_.size());
    }
    label = class_numbers_[label];
  }
  return numbers;
}

Batch Examples::read(Positions positions, std::optional<uint64_t> augmentation) const {
  Batch batch = data_->read(rows_at(positions), augmentation);
  batch.labels = renumbered(batch.labels, positions);
  return conformed_batch(*graph_, batch);
}

Batch Examples::first(int64_t count) const { return read(all_axes(std::min(count, size()))); }

int64_t Examples::conversion_bytes(int64_t count) const {
  Tensors stored = data_->read(rows_at(all_axes(1)), std::nullopt).inputs;
  for (const auto& [name, input] : conformed_inputs(*graph_, stored, BatchAxis::Free)) {
    std::erase_if(stored, [kept = input.data()](const auto& entry) { return entry.second.data() == kept; });
  }
  return total_bytes(stored) * std::min(count, size());
}

std::function<std::string(int64_t)> Examples::describer(Positions positions) const {
  return [this, positions](int64_t row) { return data_->describe(rows_[positions[row]]); };
}

Survey Examples::survey(const Objective& objective, int64_t chunk, const CancelCheck& cancelled) const {
  const std::optional<std::string> known = data_->fingerprint();
  Survey survey{checksum(known.value_or(""))};
  if (objective.picks_one_class()) survey.class_counts.resize(objective.label_values());
  const std::vector<int64_t> order = all_axes(size());
  std::string shapes;
  for (int64_t number = 0; number < ceil_div(size(), chunk); ++number) {
    stop_if(cancelled);
    const Positions positions = batch_of(order, chunk, number);
    const Batch batch =
        known ? Batch{{}, renumbered(data_->read_labels(rows_at(positions)), positions)} : read(positions);
    require_finite_inputs(batch, describer(positions));
    const Targets targets = make_targets(objective, batch.labels, describer(positions));
    if (objective.picks_one_class()) count_classes(targets, survey.class_counts);
    survey.total += targets.total;
    if (number == 0) shapes = example_shapes(batch);
    survey.uniform &= shapes == example_shapes(batch);
    for (const auto& [name, tensor] : batch.inputs) survey.fingerprint = checksum(bytes_of(tensor), survey.fingerprint);
    survey.fingerprint = checksum(bytes_of(targets.weights), checksum(bytes_of(targets.values), survey.fingerprint));
  }
  require_counted_labels(survey.total);
  return survey;
}

Positions batch_of(const std::vector<int64_t>& order, int64_t batch_size, int64_t number) {
  const Positions rest = Positions(order).subspan(number * batch_size);
  return rest.first(std::min<size_t>(rest.size(), batch_size));
}

}  // namespace regio
