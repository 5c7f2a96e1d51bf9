#include "regio/inspect.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/api/model_state.hpp"
#include "geometry/train/output_gradients.hpp"
#include "geometry/train/training.hpp"

namespace regio {
namespace {

/// Runs `work`. What it throws becomes a line of `blockers`, and then the result is false.
bool attempt(std::vector<std::string>& blockers, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal || error.kind() == ErrorKind::Io) throw;
    blockers.emplace_back(error.what());
  }
  return blockers.empty();
}

/// Labels that fit an output of this shape: class numbers where it could be a classifier's.
Tensor placeholder_labels(Shape shape, int64_t rows, Loss loss) {
  if (shape.empty()) shape = {1};
  const size_t class_axis = shape.size() < 4 ? shape.size() - 1 : 1;
  const bool classes = shape.size() > 1 && shape[class_axis] > 1 && (loss == Loss::Auto || loss == Loss::CrossEntropy);
  if (classes) shape.erase(shape.begin() + class_axis);
  shape[0] = rows;
  return {classes ? DType::Int64 : DType::Float32, shape};
}

Batch example_batch(const Preparation& prepared, const TrainOptions& options, const InspectOptions& what) {
  const Graph& graph = prepared.network->graph();
  if (what.data != nullptr) return Examples(*what.data, graph, prepared.classes).first(options.batch_size);
  if (!what.inputs.empty()) return {conformed_inputs(graph, what.inputs, BatchAxis::Free)};
  return {placeholder_inputs(graph, fixed_batch(graph) > 1 ? fixed_batch(graph) : options.batch_size)};
}

/// Forward, and backward to the weights that train or, with none, to the float inputs.
std::string lowered_text(const Session& session, const Preparation& prepared, Tensors inputs) {
  const Graph& graph = prepared.network->graph();
  std::vector<std::string> names;
  for (const WeightChoice& weight : prepared.choice.weights) {
    if (weight.trains) names.push_back(weight.name);
  }
  for (const auto& [name, tensor] : inputs) {
    if (prepared.choice.problem && is_float(tensor.dtype())) names.push_back(name);
  }
  for (const std::string& name : names) {
    if (inputs.contains(name)) continue;
    const Tensor& weight = graph.initializers.at(name);
    inputs[name] = weight.cast(computed_type(weight.dtype()));
  }
  std::string lines;
  session.trace({inputs}, [&](Trace& trace) {
    Values results = trace.lower(output_names(graph));
    const Value output = trace.lower({prepared.end.output})[0];
    Values targets;
    for (const std::string& name : names) targets.push_back(trace.bindings.at(name));
    if (is_float(output.dtype()) && gradient_blockers({output}, targets).empty()) {
      const Value arriving = trace.builder.input("gradient of " + prepared.end.output, output.dtype(), output.shape());
      for (const Value& gradient : gradients({{output, arriving}}, targets)) results.push_back(gradient);
    }
    lines = to_string(extract(trace.builder, results));
  });
  return lines;
}

/// What a dry run of training adds to the result. `output_shape` is for the batch's first part.
void inspect_training(Training& training, Batch batch, const Shape& output_shape, Inspection& result) {
  const int64_t rows = rows_of(batch.inputs);
  if (rows == 0) fail("the batch has no examples");
  result.train_blockers =
      training.learner.blockers({batch.inputs, rows, nullptr, {training.prepared.end.logits}}, training.split);
  if (!result.train_blockers.empty()) return;
  if (batch.labels.size() == 0) batch.labels = placeholder_labels(output_shape, rows, training.options.loss.kind);
  const auto describe = [](int64_t row) { return "example " + std::to_string(row); };
  const Lesson lesson = make_lesson(training.objective_for(batch), batch, describe);
  const MemoryPlan plan = training.forecast(lesson);
  const std::vector<RowRange> parts = plan.split.ranges(rows);
  const int64_t budget = training.options.memory_budget_bytes;
  result.peak_bytes = plan.file_page_limit ? std::max(plan.peak_bytes, budget) : plan.peak_bytes;
  result.micro_batch = parts[0].padded_rows;
  const int64_t part_flops = flops_of(training.learner.gradient_plan(lesson, plan.split).plan());
  result.step_flops = plan.split.fixed ? part_flops * parts.size() : part_flops * rows / result.micro_batch;
  if (plan.split.sums_gradients(rows)) result.step_flops += flops_of(training.learner.update_plan(lesson).plan());
  if (budget > 0 && plan.peak_bytes > budget) result.train_blockers.push_back(budget_shortfall(budget, plan));
}

}  // namespace

Inspection inspect(const Model& model, const TrainOptions& options, const InspectOptions& what) {
  Inspection result{model.inputs()};
  const std::shared_ptr<const ReadyNetwork>& base = model.state()->network;
  result.run_blockers = unsupported_nodes(base->network(), base->tuned().custom_rules);
  std::unique_ptr<Backend> backend = make_backend(options.threads);
  check_options(options);
  Preparation prepared;
  if (!attempt(result.train_blockers, [&] { prepared = prepare_network(base, options, what.data, *backend); })) {
    prepared = prepare_network(base, {}, nullptr, *backend);
  }
  result.weights = prepared.choice.weights;
  result.notes = prepared.notes;
  if (prepared.choice.problem && result.train_blockers.empty()) result.train_blockers = {*prepared.choice.problem};
  if (!result.run_blockers.empty()) return result;

  Session session(prepared.network, backend->fork(1), 1, true);
  Batch batch;
  Tensors first_part;
  Shape output_shape;
  const bool runs = attempt(result.run_blockers, [&] {
    batch = example_batch(prepared, options, what);
    const Graph& graph = prepared.network->graph();
    const std::vector<RowRange> parts = split_for(graph).ranges(std::max<int64_t>(rows_of(batch.inputs), 1));
    first_part = parts[0].of_inputs(batch.inputs);
    for (TensorSpec& spec : result.inputs) spec.shape = batch.inputs.at(spec.name).shape();
    const Executable& forward = session.forward_plan(first_part, output_names(graph));
    result.forward_flops = flops_of(forward.plan()) * static_cast<int64_t>(parts.size());
    output_shape =
        forward.output_kinds()[&port_named(graph.outputs, prepared.end.output, "output") - graph.outputs.data()].shape;
    session.forget_plans();
  });
  if (!runs) return result;
  if (result.train_blockers.empty()) {
    Training training(prepared, options, std::move(backend));
    training.reading_bytes =
        what.data != nullptr
            ? Examples(*what.data, training.graph(), prepared.classes).conversion_bytes(options.batch_size)
        : what.inputs.empty() ? total_bytes(batch.inputs)  // placeholders take no memory, but data would
                              : 0;
    attempt(result.train_blockers, [&] { inspect_training(training, batch, output_shape, result); });
    result.notes = training.prepared.notes;
  }
  if (what.lowered) result.lowered = lowered_text(session, prepared, first_part);
  return result;
}

}  // namespace regio
