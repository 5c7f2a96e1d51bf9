#include "tools/libregio/train/examples.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/arithmetic.hpp"
#include "core/built.hpp"
#include "core/os/memory.hpp"
#include "core/parts.hpp"
#include "schema/checksum.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/edit/head/detector.hpp"
#include "tools/libregio/loss/counted_positions.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/session/padding.hpp"
#include "tools/libregio/session/random.hpp"
#include "tools/libregio/train/encoder_cache.hpp"

namespace regio {
namespace {

void require_label_rows(const Tensor& labels, size_t rows) {
  if (labels.rank() > 0 && labels.shape()[0] == rows) return;
  fail("the dataset gave labels of shape {} for {} examples", to_string(labels.shape()), rows);
}

void require_finite_inputs(const BatchLayout& layout, const Tensors& inputs, const Describe& describe) {
  for (const auto& [name, tensor] : inputs) {
    const int64_t at = first_non_finite(tensor);
    if (at < 0) continue;
    int64_t row = 0;
    if (const auto axis = layout.axis_of(name, tensor.rank())) {
      const Shape& shape = tensor.shape();
      row = at / element_count({shape.begin() + *axis + 1, shape.end()}) % shape[*axis];
    }
    fail("{}: input \"{}\" holds a value that is not finite (NaN or infinity)", describe(row), name);
  }
}

std::string example_shapes(const BatchLayout& layout, const Batch& batch) {
  std::string shapes = to_string(with_extent(batch.labels.shape(), 0, 1));
  for (const auto& [name, tensor] : batch.inputs) {
    const std::optional<int64_t> axis = layout.axis_of(name, tensor.rank());
    shapes += to_string(axis ? with_extent(tensor.shape(), *axis, 1) : tensor.shape());
  }
  return shapes;
}

}  // namespace

Examples::Examples(Dataset& data, const SharedNetwork& network, const ClassNames& classes)
    : data_(&data), network_(&network), class_numbers_(class_numbers(classes, data.class_names())) {
  if (data.size() <= 0) fail("the data is empty: it has no examples");
  if (data.length(0) > 0) require_built<kSequencesPart>();
  rows_ = iota(data.size());
  order_by_length();
}

uint64_t Examples::checksum_of(int64_t row) const {
  uint64_t sum = 0;
  for (const auto& [name, input] : data_->read_unpadded({&row, 1}, std::nullopt).inputs)
    sum = checksum(bytes_of(input), sum);
  return sum;
}

Examples Examples::split_off(double share, uint64_t seed, bool by_content, const CancelCheck& cancelled) {
  const int64_t count = held_out_count(share, size());
  Random(seed, Draw::Split).shuffle(rows_);
  std::vector<int64_t> keys = rows_;  // what identical examples share
  if (by_content) {
    for (int64_t& key : keys) {
      stop_if(cancelled);
      key = static_cast<int64_t>(checksum_of(key));
    }
  }
  std::vector<int64_t> sorted = keys;
  std::ranges::sort(sorted);

  // An example goes with all its copies, unless they are so many that the split comes nearer its share without them.
  enum Side : uint8_t { Undecided, Stays, Goes };
  std::vector<Side> sides(rows_.size());
  Examples part = *this;
  part.rows_.clear();
  std::vector<int64_t> staying;
  for (int64_t k = 0, taken = 0; k < size(); ++k) {
    const auto [first, last] = std::equal_range(sorted.begin(), sorted.end(), keys[k]);
    Side& side = sides[first - sorted.begin()];
    if (side == Undecided) {
      side = last - first <= 2 * (count - taken) ? Goes : Stays;
      if (side == Goes) taken += last - first;
    }
    (side == Goes ? part.rows_ : staying).push_back(rows_[k]);
  }
  if (staying.empty() || part.rows_.empty()) {
    fail("a validation split of {} leaves none of the {} examples to {}; {} TrainOptions::validation_split", share,
         size(), staying.empty() ? "train on" : "validate on, since identical ones stay together",
         staying.empty() ? "lower" : "raise");
  }
  rows_ = std::move(staying);
  std::ranges::sort(rows_);
  std::ranges::sort(part.rows_);
  order_by_length();
  part.order_by_length();
  return part;
}

Examples Examples::subset(Positions positions) const {
  Examples part = *this;
  part.rows_ = rows_at(positions);
  part.order_by_length();
  return part;
}

void Examples::drop_padding() {
  is_padded_ = false;
  order_by_length();
}

void Examples::sort_by(std::span<const int64_t> buckets) {
  buckets_ = buckets.data();
  order_by_length();
}

std::vector<int64_t> Examples::shortest_and_longest() const {
  return extremes_of(size(), [&](int64_t position) { return length_of(position); });
}

std::vector<int64_t> Examples::rows_at(Positions positions) const {
  std::vector<int64_t> rows;
  for (const int64_t position : positions) rows.push_back(rows_[position]);
  return rows;
}

Tensor Examples::renumbered(const Tensor& labels, Positions positions) const {
  require_label_rows(labels, positions.size());
  if (class_numbers_.empty()) return labels;
  if (kBoxesPart.is_built && are_boxes(labels)) {  // only the first column names classes
    Tensor boxes = labels.cast(DType::Float32).clone();
    const Tensor column(DType::Float32, {labels.shape()[0], labels.shape()[1]});
    for (int64_t k = 0; k < column.size(); ++k) column.values<float>()[k] = boxes.values<float>()[k * kBoxColumns];
    for (int64_t k = 0; const float number : renumbered(column, positions).to_vector<float>())
      boxes.values<float>()[k++ * kBoxColumns] = number;
    return boxes;
  }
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

Batch Examples::conformed(Batch batch, Positions positions) const {
  if (!lacks_labels(batch)) batch.labels = renumbered(batch.labels, positions);
  return conformed_batch(network_->graph(), network_->batch_layout(), batch);
}

Batch Examples::read(Positions positions, std::optional<uint64_t> augmentation) const {
  return conformed(data_->read(rows_at(positions), augmentation), positions);
}

Batch Examples::read_unpadded(Positions positions, std::optional<uint64_t> augmentation) const {
  return conformed(data_->read_unpadded(rows_at(positions), augmentation), positions);
}

std::vector<Batch> Examples::read_groups(Positions positions, std::optional<uint64_t> augmentation) const {
  const auto encoded = [&](Batch batch, Positions own) {
    if (kSeveralFilesPart.is_built && encoder_ != nullptr) encoder_->add_to(batch.inputs, rows_at(own));
    return batch;
  };
  if (!kSequencesPart.is_built || is_padded_) return {encoded(read(positions, augmentation), positions)};
  std::vector<Batch> groups;
  while (!positions.empty()) {
    size_t count = 1;
    while (count < positions.size() && views() == 1 && length_of(positions[count]) == length_of(positions[0])) ++count;
    groups.push_back(encoded(read_unpadded(positions.first(count), augmentation), positions.first(count)));
    positions = positions.subspan(count);
  }
  return groups;
}

std::vector<int64_t> Examples::in_turn(int64_t batch_size, int64_t number) const {
  std::vector<int64_t> positions(std::min(batch_size, size() - number * batch_size));
  std::iota(positions.begin(), positions.end(), number * batch_size);
  if (!by_length_.empty()) {
    for (int64_t& position : positions) position = by_length_[position];
  }
  return positions;
}

void Examples::sort_by_bucket(std::span<int64_t> positions) const {
  std::vector<std::pair<int64_t, int64_t>> buckets;  // each with its place, so that equal ones keep their order
  const std::vector<int64_t> given(positions.begin(), positions.end());
  buckets.reserve(given.size());
  for (const int64_t position : given) buckets.emplace_back(bucket_of(position), std::ssize(buckets));
  std::sort(buckets.begin(), buckets.end());
  for (size_t k = 0; k < positions.size(); ++k) positions[k] = given[buckets[k].second];
}

void Examples::order_by_length() {
  if (!kSequencesPart.is_built) return;
  bool differ = false;
  for (int64_t position = 1; position < size() && !differ; ++position) differ = bucket_of(position) != bucket_of(0);
  by_length_ = iota(differ ? size() : 0);
  sort_by_bucket(by_length_);
}

std::vector<int64_t> Examples::shuffled(int64_t batch_size, Random random) const {
  constexpr int64_t kBatchesInAPool = 50;
  std::vector<int64_t> order = iota(size());
  random.shuffle(order);
  if (!kSequencesPart.is_built || by_length_.empty()) return order;
  if (batch_size >= size()) {
    if (!is_padded_) sort_by_bucket(order);
    return order;
  }

  // Sorting pools, not everything, lets an example meet others in each epoch. The short last batch stays as drawn.
  std::vector<int64_t> batches = iota(size() / batch_size);
  const int64_t in_full_batches = std::ssize(batches) * batch_size;
  for (int64_t first = 0; first < in_full_batches; first += kBatchesInAPool * batch_size) {
    sort_by_bucket(std::span(order).subspan(first, std::min(kBatchesInAPool * batch_size, in_full_batches - first)));
  }
  random.shuffle(batches);
  std::vector<int64_t> grouped = order;
  for (int64_t k = 0; k < std::ssize(batches); ++k) {
    std::ranges::copy(batch_of(order, batch_size, batches[k]), grouped.begin() + k * batch_size);
  }
  return grouped;
}

Batch Examples::sample(int64_t count, int64_t ignore_index) const {
  Batch batch = first(count);
  const auto takes_targets = [&](const Port& output) {
    if (!output.shape || output.shape->size() < 2) return true;
    const int64_t width = output.shape->back().extent;
    return output.shape->size() < 4 &&
           (width <= 1 || (batch.labels.rank() > 1 && width == batch.labels.shape().back()));
  };
  const bool is_in_doubt = kTablesPart.is_built && !is_float(batch.labels.dtype()) && data_->class_names().empty() &&
                           std::ranges::any_of(network_->graph().outputs, takes_targets) &&
                           are_yes_or_no(batch.labels, ignore_index);
  for (int64_t number = 1; is_in_doubt && number < ceil_div(size(), count); ++number) {
    const std::vector<int64_t> positions = in_turn(count, number);
    if (!are_yes_or_no(data_->read_labels(rows_at(positions)), ignore_index)) return read(positions);
  }
  return batch;
}

int64_t Examples::conversion_bytes(int64_t count) const {
  const std::vector<int64_t> ends = kSequencesPart.is_built ? shortest_and_longest() : iota(0);
  const int64_t longest = ends.empty() ? 0 : ends[1];
  const AllocationMeter meter;
  const Batch example = read({&longest, 1});
  return (meter.peak_bytes() - meter.taken_bytes()) * std::min(count, size());
}

Describe Examples::describer(Positions positions) const {
  return [this, positions](int64_t row) { return data_->describe(rows_[positions[row]]); };
}

void Examples::clear_padding(Tensors& inputs, Positions positions) const {
  const auto ids = inputs.size() == 1 ? inputs.begin() : inputs.find(hints::kTokenIds.word);
  if (ids == inputs.end() || ids->second.rank() != 2) return;
  ids->second = ids->second.clone();
  for (int64_t row = 0; row < std::ssize(positions); ++row) {
    const Tensor tokens = ids->second.rows(row, row + 1);
    const int64_t own_bytes = std::min(length_of(positions[row]), tokens.size()) * element_bytes(tokens.dtype());
    std::fill(tokens.data() + own_bytes, tokens.data() + tokens.size_bytes(), std::byte{0});
  }
}

Survey Examples::survey(const Objective& objective, int64_t chunk, const CancelCheck& cancelled) const {
  const BatchLayout& layout = network_->batch_layout();
  const auto is_array = [](const std::string& name) { return name.starts_with(kArrayPrefix); };
  const bool reads_arrays = std::ranges::any_of(objective.values(), is_array);
  const std::optional<std::string> known = reads_arrays ? std::nullopt : data_->fingerprint();
  Survey survey{checksum(known.value_or(""))};
  survey.uniform = by_length_.empty();
  const bool has_pad_token = kBuildsGeneration && data_->metadata().contains("regio.pad_token");
  const LossTerm& measured = objective.measured();
  const bool names_classes = measured.classifies() || !data_->class_names().empty();
  double total = 0;
  std::string shapes;
  for (int64_t number = 0; number < ceil_div(size(), chunk); ++number) {
    stop_if(cancelled);
    const std::vector<int64_t> positions = in_turn(chunk, number);
    Batch batch = known ? Batch{{}, renumbered(data_->read_labels(rows_at(positions)), positions)} : read(positions);
    require_finite_inputs(layout, batch.inputs, describer(positions));
    const Targets targets = objective.targets(batch, describer(positions));
    total += targets.total;
    for (const auto& [label, count] : targets.class_counts) survey.class_counts[label] += count;
    if (names_classes && batch.labels.size() == std::ssize(positions)) {
      survey.classes.resize(size(), -1);
      for (size_t row = 0; const double label : batch.labels.to_vector<double>()) {
        const bool is_class = label >= 0 && label < INT32_MAX && label != measured.ignore_index;
        survey.classes[positions[row++]] = is_class ? static_cast<int32_t>(std::lround(label)) : -1;
      }
    }
    if (number == 0) shapes = example_shapes(layout, batch);
    survey.uniform &= shapes == example_shapes(layout, batch);
    const int64_t example_bytes = (total_bytes(batch.inputs) + batch.labels.size_bytes()) / std::ssize(positions);
    int64_t longest = 0;  // the inputs may not have been read
    for (const int64_t position : positions) longest = std::max(longest, length_of(position));
    if (std::pair(longest, example_bytes) > survey.largest_size) {
      survey.largest = positions;
      survey.largest_size = {longest, example_bytes};
    }
    if (const auto counted = targets.feeds.find(kCountedFeed); kBuildsGeneration && counted != targets.feeds.end())
      survey.most_counted = std::max(survey.most_counted, counted->second.shape()[1]);
    if (has_pad_token) clear_padding(batch.inputs, positions);
    for (const Tensors* tensors : {&std::as_const(batch.inputs), &targets.feeds}) {
      for (const auto& [name, tensor] : *tensors) {
        if (name != kCountedFeed) survey.fingerprint = checksum(bytes_of(tensor), survey.fingerprint);
      }
    }
  }
  require_counted_labels(total);
  return survey;
}

void widen_counted(Minibatch& batch, int64_t width) {
  const auto counted = batch.targets.feeds.find(kCountedFeed);
  if (!kBuildsGeneration || counted == batch.targets.feeds.end() || counted->second.shape()[1] >= width) return;
  counted->second = Tensor(DType::Int64, {batch.rows, width});
}

std::vector<int64_t> StageData::drawn(int64_t count, uint64_t seed) const {
  std::vector<int64_t> positions = iota(training.size());
  if (!survey.classes.empty()) std::erase_if(positions, [&](int64_t position) { return survey.classes[position] < 0; });
  Random(seed, Draw::Split).shuffle(positions);
  positions.resize(std::min<size_t>(count, positions.size()));
  return positions;
}

Positions batch_of(const std::vector<int64_t>& order, int64_t batch_size, int64_t number) {
  const Positions rest = Positions(order).subspan(number * batch_size);
  return rest.first(std::min<size_t>(rest.size(), batch_size));
}

}  // namespace regio
