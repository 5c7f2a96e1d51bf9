#include "tools/libregio/train/prefix_cache.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/parts.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/stopwatch.hpp"

namespace regio {
namespace {

/// The values that a frozen matrix or filter, and no trained weight, statistic or random number, has a part in.
std::vector<std::string> frozen_layer_results(const GraphIndex& index, const TrainStep& step, Names changing,
                                              const Names& needed) {
  for (const Parameter& parameter : step.parameters()) changing.insert(parameter.name);
  const Names trained = index.computed_from(changing);
  Names matrices;
  for (const auto& [name, tensor] : index.graph().initializers) {
    if (tensor.rank() >= 2) matrices.insert(name);
  }
  std::vector<std::string> names;
  for (const std::string& name : index.computed_from(matrices)) {
    if (!index.is_outer_result(name)) continue;  // the values inside a branch or a loop cannot be asked for
    if (needed.contains(name) && index.is_activation(name) && !trained.contains(name)) names.push_back(name);
  }
  return names;
}

using ExampleKinds = std::map<std::string, Builder::Result>;

/// The type and shape for one example of those of `names` whose first axis, and no other, counts the examples.
ExampleKinds per_example_values(const std::vector<std::string>& names, const ModelFacts& few, const ModelFacts& more) {
  ExampleKinds kinds;
  if (few.has_data_dependent_shapes || (few.rows == more.rows && few.rows > 1)) return kinds;
  for (const std::string& name : names) {
    const auto& [type, shape] = few.values.at(name);
    if (shape.empty() || shape[0] != few.rows || more.values.at(name).shape != with_extent(shape, 0, more.rows))
      continue;
    kinds[name] = {type, with_extent(shape, 0, 1)};
  }
  return kinds;
}

int64_t row_bytes(const Tensor& tensor) { return tensor.size_bytes() / tensor.shape()[0]; }

}  // namespace

std::optional<FrozenPrefix> find_frozen_prefix(TrainStep& step, const Objective& objective, const Minibatch& sample,
                                               const std::vector<Batch>& others, double least_gain) {
  Session& session = step.session();
  const GraphIndex index(session.network().graph());
  const Names needed = index.needed_for(objective.values());
  ProbeRequest request{frozen_layer_results(index, step, {}, needed), 1, step.mode(), false};
  if (request.values.empty()) return std::nullopt;
  request.values.insert(request.values.end(), objective.values().begin(), objective.values().end());
  const bool takes_one = step.recipe().training.batch_size == 1;
  request.rows = takes_one ? 1 : 2;
  const ModelFacts few = probe(session, sample.inputs, request);
  Names drawn;
  for (const std::string& name : few.drawn) {
    const Node* node = index.producer(name);
    if (node == nullptr) return std::nullopt;  // it lies in a function
    drawn.insert(node->outputs.begin(), node->outputs.end());
  }
  const std::vector<std::string> candidates = frozen_layer_results(index, step, drawn, needed);
  if (candidates.empty()) return std::nullopt;
  request.rows = 3;  // only a second size shows which axes count the examples
  ExampleKinds kinds = per_example_values(candidates, few, takes_one ? few : probe(session, sample.inputs, request));
  for (size_t k = 0; kSequencesPart.is_built && k < others.size(); ++k) {
    const ModelFacts other = probe(session, others[k].inputs, {request.values, few.rows, step.mode(), false});
    std::erase_if(
        kinds, [&](const auto& kind) { return other.values.at(kind.first).shape != few.values.at(kind.first).shape; });
  }
  Names cacheable;
  for (const auto& [name, kind] : kinds) cacheable.insert(name);

  FrozenPrefix prefix;
  for (const std::string& name : index.needed_for(objective.values(), cacheable)) {
    if (cacheable.contains(name)) {
      prefix.example_bytes += element_count(kinds.at(name).shape) * element_bytes(kinds.at(name).type);
    } else if (const auto input = sample.inputs.find(name); input != sample.inputs.end()) {
      const std::optional<int64_t> axis = session.batch_layout().axis_of(name, input->second.rank());
      if (!axis) continue;
      const auto differs = [&](const Batch& other) {
        return row_bytes(other.inputs.at(name)) != row_bytes(input->second);
      };
      if (*axis != 0 || (kSequencesPart.is_built && std::ranges::any_of(others, differs))) return std::nullopt;
      prefix.example_bytes += row_bytes(input->second);
    } else {
      continue;
    }
    prefix.values.push_back(name);
  }
  if (cacheable.empty()) return std::nullopt;
  const int64_t step_flops = flops_of(step.gradient_plan(objective, sample).plan());
  const Tensors part = step.micro_batching().cut(sample.rows)[0].of_inputs(session.batch_layout(), sample.inputs);
  if (flops_of(session.forward_plan(part, prefix.values).plan()) <= least_gain * step_flops) return std::nullopt;
  return prefix;
}

PrefixCache::PrefixCache(TrainStep& step, FrozenPrefix prefix, const Examples& examples, std::vector<int64_t> order)
    : step_(step),
      prefix_(std::move(prefix)),
      examples_(examples),
      order_(std::move(order)),
      block_at_(order_.size()),
      filled_(ceil_div(examples.size(), step.recipe().training.batch_size)),
      file_(File::scratch(step.options().scratch_directory)) {
  for (int64_t k = 0; k < examples.size(); ++k) block_at_[order_[k]] = k / step.recipe().training.batch_size;
  if (static_cast<double>(prefix_.example_bytes) * examples.size() >= file_->free_bytes() / 4.0) {
    fail(ErrorKind::Io, "the scratch directory (TrainOptions::scratch_directory) has too little room");
  }
}

void PrefixCache::fill(int64_t block, const CancelCheck& cancelled) {
  Session& session = step_.session();
  Positions positions = batch_of(order_, step_.recipe().training.batch_size, block);
  const std::vector<Batch> groups = examples_.read_groups(positions);
  for (const auto& [name, input] : groups[0].inputs) {
    const std::optional<int64_t> axis = session.batch_layout().axis_of(name, input.rank());
    const int64_t most_rows = std::min(step_.recipe().training.batch_size, examples_.size());
    if (blank_inputs_.contains(name)) continue;
    blank_inputs_[name] = axis ? Tensor(input.dtype(), with_extent(input.shape(), *axis, most_rows)) : input;
  }
  const Stopwatch stopwatch;
  for (const Batch& group : groups) {
    for (const MicroBatch& part : step_.micro_batching().cut(group.labels.shape()[0])) {
      stop_if(cancelled);
      const Tensors feeds = part.of_inputs(session.batch_layout(), group.inputs);
      std::vector<Tensor> columns = session.run(session.forward_plan(feeds, prefix_.values), feeds, cancelled);
      columns.push_back(group.labels.rows(part.begin, part.end));
      store(positions.first(part.end - part.begin), columns);
      positions = positions.subspan(part.end - part.begin);
    }
  }
  forward_ms_ += stopwatch.elapsed_ms();
  filled_[block] = true;
}

void PrefixCache::store(Positions positions, const std::vector<Tensor>& columns) {
  for (size_t k = columns_.size(); k < columns.size(); ++k) {
    columns_.push_back({columns[k].dtype(), with_extent(columns[k].shape(), 0, 1)});
    record_bytes_ += row_bytes(columns[k]);
  }
  int64_t offset = 0;
  for (size_t k = 0; k < columns.size(); ++k) {
    if (columns[k].dtype() != columns_[k].type || with_extent(columns[k].shape(), 0, 1) != columns_[k].shape) {
      fail(
          "the examples differ in shape, so the frozen prefix cannot be cached; see TrainOptions::cache_frozen_prefix");
    }
    const int64_t count = row_bytes(columns[k]);
    for (int64_t row = 0; row < std::ssize(positions); ++row) {
      file_->write(positions[row] * record_bytes_ + offset, columns[k].data() + row * count, count);
    }
    offset += count;
  }
}

Batch PrefixCache::read(Positions positions, const CancelCheck& cancelled) {
  for (const int64_t position : positions) {
    if (!filled_[block_at_[position]]) fill(block_at_[position], cancelled);
  }
  const int64_t rows = std::ssize(positions);
  Batch batch{MicroBatch{0, rows, rows}.of_inputs(step_.session().batch_layout(), blank_inputs_)};
  int64_t offset = 0;
  for (size_t k = 0; k < columns_.size(); ++k) {
    Tensor& column = k < prefix_.values.size() ? batch.inputs[prefix_.values[k]] : batch.labels;
    column = Tensor(columns_[k].type, with_extent(columns_[k].shape, 0, rows));
    const int64_t count = row_bytes(column);
    for (int64_t row = 0; row < rows; ++row) {
      file_->read(positions[row] * record_bytes_ + offset, column.data() + row * count, count);
    }
    offset += count;
  }
  return batch;
}

}  // namespace regio
