#include "geometry/train/prefix_cache.hpp"

#include <algorithm>
#include <utility>

#include "core/arithmetic.hpp"
#include "geometry/train/stopwatch.hpp"

namespace regio {
namespace {

/// The values that a frozen layer, and no trained weight, has a part in.
std::vector<std::string> frozen_layer_results(const GraphIndex& index, const Learner& learner, const Lesson& lesson) {
  Names weights;
  for (const Parameter& parameter : learner.parameters()) weights.insert(parameter.name);
  const Names trained = index.computed_from(weights);
  Names layers;
  for (const Node& node : index.graph().nodes) {
    const bool layer = !node.domain.empty() || is_op(&node,
                                                     "Conv ConvTranspose ConvInteger QLinearConv MatMul MatMulInteger "
                                                     "QLinearMatMul Gemm Einsum Attention LSTM GRU RNN Loop Scan");
    if (layer) layers.insert(node.outputs.begin(), node.outputs.end());
  }
  const Names needed = index.needed_for(lesson.outputs);
  std::vector<std::string> names;
  for (const std::string& name : index.computed_from(layers)) {
    if (needed.contains(name) && index.is_activation(name) && !trained.contains(name)) names.push_back(name);
  }
  return names;
}

/// The bytes for each example of those of `names` whose first axis, and no other, counts the examples.
std::map<std::string, int64_t> per_example_values(const Session& session, const std::vector<std::string>& names,
                                                  const Lesson& sample, const Split& split) {
  std::map<std::string, Shape> example_shapes;
  std::map<std::string, int64_t> sizes;
  const std::vector<int64_t> trials = split.fixed ? std::vector{split.micro_batch} : std::vector<int64_t>{2, 3};
  for (const int64_t rows : trials) {
    session.trace({RowRange{sample.rows, 0, 1, rows}.of_inputs(sample.inputs)}, [&](Trace& trace) {
      const Values values = trace.lower(names);
      trace.lower(sample.outputs);
      sizes.clear();
      if (!trace.builder.assumed_inputs().empty()) return;  // a shape depends on the data
      for (size_t k = 0; k < names.size(); ++k) {
        Shape shape = values[k].shape();
        if (shape.empty() || std::exchange(shape[0], 1) != rows) continue;
        if (rows == trials[0]) example_shapes[names[k]] = shape;
        if (example_shapes[names[k]] == shape)
          sizes[names[k]] = element_count(shape) * element_bytes(values[k].dtype());
      }
    });
  }
  return sizes;
}

Shape with_rows(Shape shape, int64_t rows) {
  shape.at(0) = rows;
  return shape;
}

int64_t row_bytes(const Tensor& tensor) { return tensor.size_bytes() / tensor.shape()[0]; }

}  // namespace

std::optional<FrozenPrefix> find_frozen_prefix(Session& session, Learner& learner, const Lesson& sample,
                                               const Split& split) {
  const GraphIndex index(session.network().graph());
  const std::vector<std::string> candidates = frozen_layer_results(index, learner, sample);
  const auto unbatched = [](const auto& input) { return input.second.rank() == 0; };
  // A fixed batch above 1 leaves no way to tell which axis counts the examples.
  if (candidates.empty() || (split.fixed && split.micro_batch > 1) || std::ranges::any_of(sample.inputs, unbatched)) {
    return std::nullopt;
  }
  const std::map<std::string, int64_t> sizes = per_example_values(session, candidates, sample, split);
  Names cacheable;
  for (const auto& [name, size_bytes] : sizes) cacheable.insert(name);

  FrozenPrefix prefix;
  for (const std::string& name : index.needed_for(sample.outputs, cacheable)) {
    if (cacheable.contains(name)) {
      prefix.values.push_back(name);
      prefix.example_bytes += sizes.at(name);
    } else if (sample.inputs.contains(name)) {
      prefix.inputs.insert(name);
      prefix.example_bytes += sample.inputs.at(name).size_bytes() / sample.rows;
    }
  }
  if (prefix.values.empty()) return std::nullopt;
  const int64_t step_flops = flops_of(learner.gradient_plan(sample, split).plan());
  const Tensors part = split.ranges(sample.rows)[0].of_inputs(sample.inputs);
  if (flops_of(session.forward_plan(part, prefix.values).plan()) < step_flops / 10) return std::nullopt;
  return prefix;
}

PrefixCache::PrefixCache(Setup setup, const Examples& examples, std::vector<int64_t> order)
    : setup_(std::move(setup)),
      examples_(examples),
      order_(std::move(order)),
      block_at_(order_.size()),
      filled_(ceil_div(examples.size(), setup_.batch_size)),
      file_(File::scratch(setup_.scratch_directory)) {
  for (int64_t k = 0; k < examples.size(); ++k) block_at_[order_[k]] = k / setup_.batch_size;
}

bool PrefixCache::fits() const {
  return static_cast<double>(setup_.prefix.example_bytes) * examples_.size() < file_->free_bytes() / 4.0;
}

void PrefixCache::fill(int64_t block, const CancelCheck& cancelled) {
  const Positions positions = batch_of(order_, setup_.batch_size, block);
  const Batch batch = examples_.read(positions);
  for (const auto& [name, tensor] : batch.inputs) {
    if (setup_.prefix.inputs.contains(name) || blank_inputs_.contains(name)) continue;
    const int64_t rows = std::min(setup_.batch_size, examples_.size());
    blank_inputs_[name] = Tensor(tensor.dtype(), with_rows(tensor.shape(), rows));  // never touched, so not resident
  }
  const Stopwatch stopwatch;
  for (const RowRange& range : setup_.split.ranges(static_cast<int64_t>(positions.size()))) {
    stop_if(cancelled);
    const Feeds feeds{range.of_inputs(batch.inputs)};
    std::vector<Tensor> columns = setup_.session.forward_plan(feeds.named, setup_.prefix.values)
                                      .run(feeds.in_order(), setup_.session.hooks(cancelled));
    for (const std::string& name : setup_.prefix.inputs) columns.push_back(feeds.named.at(name));
    columns.push_back(batch.labels.rows(range.begin, range.end));
    store(positions.subspan(range.begin, range.end - range.begin), columns);
  }
  forward_ms_ += stopwatch.elapsed_ms();
  filled_[block] = true;
}

void PrefixCache::store(Positions positions, const std::vector<Tensor>& columns) {
  if (columns_.empty()) {
    for (const Tensor& column : columns) {
      columns_.push_back({column.dtype(), with_rows(column.shape(), 1)});
      record_bytes_ += row_bytes(column);
    }
  }
  int64_t offset = 0;
  for (size_t k = 0; k < columns.size(); ++k) {
    const auto rows = static_cast<int64_t>(positions.size());
    if (columns[k].dtype() != columns_[k].type || columns[k].shape() != with_rows(columns_[k].shape, rows)) {
      fail("the examples differ in shape, so the frozen prefix cannot be cached; turn that cache off");
    }
    const int64_t count = row_bytes(columns[k]);
    for (int64_t row = 0; row < rows; ++row) {
      file_->write(positions[row] * record_bytes_ + offset, columns[k].data() + row * count, count);
    }
    offset += count;
  }
}

Batch PrefixCache::read(Positions positions, const CancelCheck& cancelled) {
  for (const int64_t position : positions) {
    if (!filled_[block_at_[position]]) fill(block_at_[position], cancelled);
  }
  const auto rows = static_cast<int64_t>(positions.size());
  int64_t offset = 0;
  auto column = columns_.begin();
  const auto next_column = [&] {
    Tensor tensor(column->type, with_rows(column->shape, rows));
    const int64_t count = row_bytes(tensor);
    for (int64_t row = 0; row < rows; ++row) {
      file_->read(positions[row] * record_bytes_ + offset, tensor.data() + row * count, count);
    }
    offset += count;
    ++column;
    return tensor;
  };
  Batch batch;
  for (const std::string& name : setup_.prefix.values) batch.inputs[name] = next_column();
  for (const std::string& name : setup_.prefix.inputs) batch.inputs[name] = next_column();
  batch.labels = next_column();
  for (const auto& [name, blank] : blank_inputs_) batch.inputs[name] = blank.rows(0, rows);
  return batch;
}

double PrefixCache::take_forward_ms() { return std::exchange(forward_ms_, 0); }

}  // namespace regio
