#include "regio/inspect.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "regio/memory.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/data_sample.hpp"
#include "tools/libregio/train/fit_facts.hpp"
#include "tools/libregio/train/preparation.hpp"
#include "tools/libregio/train/stage_run.hpp"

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
  if (loss == Loss::Ctc) return Tensor::of({rows, 1}, std::vector<int64_t>(rows, 1));
  if (shape.empty()) shape = {1};
  const size_t class_axis = shape.size() < 4 ? shape.size() - 1 : 1;
  const bool classes = shape.size() > 1 && shape[class_axis] > 1 && (loss == Loss::Auto || loss == Loss::CrossEntropy);
  if (classes) shape.erase(shape.begin() + class_axis);
  shape[0] = rows;
  return {classes ? DType::Int64 : DType::Float32, shape};
}

/// Forward, and backward to the weights that train or, with none, to the float inputs.
std::string lowered_text(const Session& session, const Recipe& recipe, Tensors inputs, const std::string& pass) {
  const Edits& edits = recipe.edits;
  const Graph& graph = session.network().graph();
  std::vector<std::string> names(edits.trained.begin(), edits.trained.end());
  for (const auto& [name, tensor] : inputs) {
    if (edits.trained.empty() && is_float(tensor.dtype())) names.push_back(name);
  }
  for (const std::string& name : names) {
    if (inputs.contains(name)) continue;
    const Tensor& weight = graph.initializers.at(name);
    inputs[name] = weight.cast(computed_type(weight.dtype()));
  }
  std::string lines;
  session.trace(inputs, [&](Trace& trace) {
    Values results = trace.lower(output_names(graph));
    const Value output = trace.lower({edits.output})[0];
    Values targets;
    for (const std::string& name : names) targets.push_back(trace.bindings.at(name));
    if (is_float(output.dtype()) && gradient_blockers({output}, targets).empty()) {
      const Value arriving = trace.builder.input("gradient of " + edits.output, output.dtype(), output.shape());
      for (const Value& gradient : gradients({{output, arriving}}, targets)) results.push_back(gradient);
    }
    const Program program = extract(trace.builder, results);
    const CompileOptions options{.precision = recipe.training.precision};
    lines = to_string(pass.empty() ? program : program_after(pass, program, session.backend(), options));
  });
  return lines;
}

/// A batch, and what the model makes of its first micro-batch.
struct ForwardPass {
  Batch batch;
  Tensors first_part;
  Shape output_shape;
  int64_t forward_flops = 0;
};

ForwardPass forward_pass(Session& session, const std::string& output, Batch batch) {
  const BatchLayout& layout = session.batch_layout();
  const Graph& graph = session.network().graph();
  const std::vector<MicroBatch> parts = micro_batching_of(layout).cut(layout.rows_of(batch.inputs));
  ForwardPass pass{.first_part = parts.empty() ? batch.inputs : parts[0].of_inputs(layout, batch.inputs)};
  pass.batch = std::move(batch);
  const Executable& forward = session.forward_plan(pass.first_part, output_names(graph));
  pass.forward_flops = flops_of(forward.plan()) * std::ssize(parts);
  pass.output_shape = forward.output_kinds()[&port_named(graph.outputs, output, "output") - graph.outputs.data()].shape;
  session.forget_plans();
  return pass;
}

/// Tries sizes for what the model leaves open. That none of them suits it is a note, since the guesses are to blame.
std::optional<ForwardPass> guessed_pass(Session& session, const std::string& output, int64_t batch_size,
                                        Inspection& result) {
  const BatchLayout& layout = session.batch_layout();
  const int64_t rows = layout.fixed_size > 1 ? layout.fixed_size : batch_size;
  const bool guesses_lengths = has_open_lengths(session.network().graph(), layout);
  std::vector<std::pair<int64_t, int64_t>> guesses{{rows, 0}};
  if (guesses_lengths) guesses.insert(guesses.end(), {{rows, 512}, {rows, 48}, {rows, 16000}});
  if (layout.fixed_size == 0 && rows > 1) guesses.emplace_back(1, 0);
  std::string first_failure;
  for (const auto& [count, length] : guesses) {
    try {
      ForwardPass pass =
          forward_pass(session, output, {placeholder_inputs(session.network().graph(), layout, count, length)});
      if (count < rows) result.notes.push_back(text("It needs TrainOptions::batch_size to be 1: {}.", first_failure));
      return pass;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Invalid && error.kind() != ErrorKind::Limit) throw;
      if (first_failure.empty()) first_failure = error.what();
    }
  }
  if (!guesses_lengths) fail("{}", first_failure);
  result.notes.push_back(
      text("There are no figures, since no size that was guessed for the inputs suits the model ({}). Give "
           "InspectOptions::data or InspectOptions::inputs.",
           first_failure));
  return std::nullopt;
}

/// Those that a first fit on the data would add.
void add_scalings(const Request& request, Dataset& data, const Backend& backend, Recipe& recipe, Inspection& result) {
  if (!kTablesPart.is_built) return;
  const Tuning tuning = tune(request.base, recipe, backend);
  TrainState state(recipe, tuning, request.options.scratch_directory);
  TrainStep step(tuning, request.options, state, backend.fork(1),
                 [&](const std::string& note) { result.notes.push_back(note); });
  attempt(result.train_blockers, [&] {
    recipe.edits.scalings = scalings_for(request, step, {data, *tuning.network, recipe.edits.classes}, {});
  });
  recipe.loss = state.recipe.loss;
}

/// What a dry run of training adds to the result. With `examples`, beside which `held_out` validate, the recipe gets
/// the stages of a fit.
void inspect_training(TrainStep& step, ForwardPass& pass, const Workload& workload,
                      const std::optional<Examples>& examples, int64_t held_out, Inspection& result) {
  const LossOptions& loss = step.options().loss;
  if (!has_own_loss(loss)) result.train_blockers = step.blockers({step.recipe().edits.output}, pass.first_part);
  if (!result.train_blockers.empty()) return;
  Batch& batch = pass.batch;
  const int64_t rows = step.session().batch_layout().rows_of(batch.inputs);
  if (rows == 0) fail("the batch has no examples");
  const bool guesses_labels = lacks_labels(batch);
  if (guesses_labels && has_own_loss(loss) && loss.minimize.empty()) {
    return step.note(
        "There are no figures for a step, since the loss reads arrays of its own. Give InspectOptions::data.");
  }
  if (guesses_labels) batch.labels = placeholder_labels(pass.output_shape, rows, loss.kind);
  const Objective& objective = step.objective([&] { return batch; });
  if (has_own_loss(loss)) result.train_blockers = step.blockers(objective.values(), pass.first_part);
  if (!result.train_blockers.empty()) return;
  if (examples) {
    const bool may_lack_classes = !guesses_labels && batch.labels.size() == rows && objective.measured().classifies();
    const Survey survey = may_lack_classes ? examples->survey(objective, rows, {}) : Survey();
    const FitFacts facts = fit_facts(step, objective, batch, *examples, survey, held_out);
    step.state().start_run(resolve_stages(step.recipe(), step.options(), facts));
  }
  const auto describe = [](int64_t row) { return text("example {}", row); };
  const StepCost cost = step.dry_run(objective, objective.minibatch(batch, describe), workload);
  result.peak_bytes = cost.peak_bytes;
  result.micro_batch = cost.micro_batch;
  result.step_flops = cost.flops;
  result.train_blockers = cost.blockers;
  if (guesses_labels) step.restate_loss({});  // real labels may imply another
}

}  // namespace

Inspection inspect(const Model& model, const TrainOptions& options, const InspectOptions& what) {
  require_built<kInspectPart>();
  const std::shared_ptr<const ReadyNetwork>& base = model.state()->network;
  check_options(options);
  Inspection result{model.inputs()};
  result.run_blockers = unsupported_nodes(base->network(), output_names(base->graph()), base->tuned().custom_rules);
  std::unique_ptr<Backend> backend = make_backend(options.threads);
  Resolution resolved;
  if (attempt(result.train_blockers, [&] { resolved = resolve({base, options, what.data}, *backend); })) {
    result.recipe = to_json(resolved.recipe);
  } else {
    resolved = resolve({base, {}, nullptr}, *backend);
  }
  result.weights = resolved.weights;
  result.notes = resolved.notes;
  if (resolved.problem && result.train_blockers.empty()) result.train_blockers = {*resolved.problem};
  if (!result.run_blockers.empty()) return result;

  if (what.data != nullptr && result.train_blockers.empty())
    add_scalings({base, options, what.data}, *what.data, *backend, resolved.recipe, result);
  const Tuning tuning = tune(base, resolved.recipe, *backend);
  const Edits& edits = resolved.recipe.edits;
  Session session(tuning.network, backend->fork(1), 1, true);
  std::optional<ForwardPass> pass;
  int64_t held_out = what.validation != nullptr ? what.validation->size() : 0;
  if (what.data != nullptr && what.validation != nullptr) {
    attempt(result.train_blockers,
            [&] { require_like_preparation(what.data->metadata(), *what.validation, "the validation data"); });
  } else if (what.data != nullptr && options.validation_split == 0) {
    open_within_budget(options.memory_budget_bytes, [&] {
      if (const std::unique_ptr<Dataset> own = what.data->open_validation()) held_out = own->size();
    });
  }
  std::optional<Examples> training;
  Workload workload{.evaluates = true, .pads = true};
  attempt(result.run_blockers, [&] {
    if (what.data != nullptr) {
      Examples& examples = training.emplace(*what.data, *tuning.network, edits.classes);
      pass = forward_pass(session, edits.output, examples.sample(options.batch_size, options.loss.ignore_index));
      const bool splits = held_out == 0 && options.validation_split > 0;
      if (splits)
        held_out =
            examples.split_off(options.validation_split, options.seed, resolved.recipe.training.splits_by_content)
                .size();
      workload = workload_of_fit(examples, options.batch_size);
    } else if (!what.inputs.empty()) {
      pass = forward_pass(session, edits.output,
                          {conformed_inputs(session.network().graph(), what.inputs, &session.batch_layout())});
    } else {
      pass = guessed_pass(session, edits.output, options.batch_size, result);
      if (pass)
        workload.reading_bytes = total_bytes(pass->batch.inputs);  // placeholders take no memory, but data would
    }
  });
  if (!pass) return result;
  for (TensorSpec& spec : result.inputs) spec.shape = pass->batch.inputs.at(spec.name).shape();
  result.forward_flops = pass->forward_flops;
  if (result.train_blockers.empty()) {
    TrainState state(resolved.recipe, tuning, options.scratch_directory);
    TrainStep step(tuning, options, state, std::move(backend),
                   [&](const std::string& note) { result.notes.push_back(note); });
    attempt(result.train_blockers, [&] { inspect_training(step, *pass, workload, training, held_out, result); });
    result.recipe = to_json(state.recipe);
  }
  if (what.lowered) result.lowered = lowered_text(session, resolved.recipe, pass->first_part, what.after_pass);
  return result;
}

}  // namespace regio
