#include "regio/trainer.hpp"

#include <algorithm>
#include <cmath>

#include "core/os/file.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "regio/memory.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/api/writing.hpp"
#include "tools/libregio/edit/export/adapter_file.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/edit/lora/peft.hpp"
#include "tools/libregio/loss/counted_positions.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/recipe/probe/detector_kind.hpp"
#include "tools/libregio/recipe/resolve/detection.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/session/output_gradients.hpp"
#include "tools/libregio/tasks/task.hpp"
#include "tools/libregio/train/data_sample.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/fit.hpp"
#include "tools/libregio/train/flat_weights.hpp"
#include "tools/libregio/train/preparation.hpp"
#include "tools/libregio/train/sequences.hpp"

namespace regio {
namespace {

/// Plans the largest batch before any other, so that a refusal names what all need. Returns whether batches that may be
/// cut must be, to meet the budget.
bool plan_largest_batch(Session& session, const Objective& objective, const Examples& examples, int64_t batch_size,
                        MicroBatching parts, bool may_cut, const CancelCheck& cancelled) {
  const std::vector<int64_t> ends = examples.shortest_and_longest();
  const std::vector<int64_t> positions(std::min(batch_size, examples.size()), ends.empty() ? 0 : ends[1]);
  Minibatch batch = objective.minibatch(examples.read(positions), examples.describer(positions));
  if (kBuildsGeneration && batch.targets.feeds.contains(kCountedFeed))
    widen_counted(batch, examples.survey(objective, batch_size, cancelled).most_counted);
  plan_evaluation(session, objective, batch, parts);
  // The plan that was given last is that of the loss alone if the embeddings are gathered.
  if (may_cut && (objective.compares_views() ? session.count().unspilled_bytes > session.budget_bytes()
                                             : !session.has_fast_plan())) {
    parts.singly = true;
    if (objective.compares_views()) session.forget_plans();
    plan_evaluation(session, objective, batch, parts);
  }
  session.admit_plan();
  return parts.singly;
}

Evaluation evaluate_on(Session& session, Probe& probe, const Objective& objective, const Recipe& recipe,
                       Examples examples, const CancelCheck& cancelled, const Note* note = nullptr) {
  const BatchLayout& layout = session.batch_layout();
  const int64_t batch_size = recipe.training.batch_size;
  const Batch sample = examples.first(std::min<int64_t>(batch_size, 2));
  const Mixing::Kind mixing = probe.facts(sample.inputs, objective.values()).mixing.kind;
  const bool is_divisible = mixing != Mixing::Certain && !objective.mixes_examples();
  MicroBatching parts = micro_batching_of(layout, is_divisible && mixing == Mixing::Range);
  if (session.budget_bytes() > 0) {
    const bool may_cut = is_divisible && layout.fixed_size == 0;
    parts.singly = kCountsPart.is_built
                       ? plan_largest_batch(session, objective, examples, batch_size, parts, may_cut, cancelled)
                       : parts.singly || may_cut;
  }
  if ((is_divisible || batch_size == 1) && padding_matters(probe, session, objective, examples, cancelled))
    examples.drop_padding();
  require_enough_frames(session, recipe.loss, examples, cancelled);
  return evaluate_examples({session, objective, recipe.edits.classes, batch_size, parts, &probe, note}, examples,
                           cancelled);
}

/// A stored recipe, for a trainer that has not seen its data yet.
Resolution adopted_recipe(const Recipe& stored, const TrainOptions& options) {
  Recipe recipe{stored.edits, stored.training};
  recipe.stages = resolve_stages(recipe, options);
  return {recipe};
}

/// A run that is to be resumed has its recipe already. `fit` refuses any other checkpoint.
Resolution first_recipe(const Request& request, const Backend& backend, const CancelCheck& cancelled) {
  const std::string& directory = request.options.checkpoint_directory;
  if (!directory.empty() && path_status(directory)) {
    const Checkpoints checkpoints(directory, request, backend);
    if (checkpoints.recipe()) return adopted_recipe(*checkpoints.recipe(), request.options);
  }
  Resolution resolved = resolve(request, backend, cancelled);
  if (resolved.problem) fail("{}", *resolved.problem);
  return resolved;
}

}  // namespace

struct [[gnu::visibility("hidden")]] Trainer::State {
  State(Model model, Request given, const Resolution& resolved, std::unique_ptr<Backend> backend)
      : base(std::move(model)),
        request(std::move(given)),
        tuning(tune(request.base, resolved.recipe, *backend)),
        notes(resolved.notes),
        state(resolved.recipe, tuning, request.options.scratch_directory),
        step(tuning, request.options, state, std::move(backend), [this](const std::string& one) { note(one); }) {}

  /// Makes `self` anew if the checkpoint's run began under other defaults.
  static void adopt_recipe_of(std::unique_ptr<State> & self, const Checkpoints& checkpoints) {
    checkpoints.require_compatible();
    const std::optional<Recipe>& stored = checkpoints.recipe();
    if (!stored || (stored->edits == self->edits() && stored->training == self->state.recipe.training)) return;
    const TrainOptions& options = self->request.options;
    self = std::make_unique<State>(self->base, self->request, adopted_recipe(*stored, options),
                                   make_backend(options.threads));
  }

  /// A trainer with these scalings, and the weights that this one began with.
  std::unique_ptr<State> with_scalings(std::vector<Scaling> scalings) {
    Resolution resolved{.recipe = state.recipe, .notes = notes};
    resolved.recipe.edits.scalings = std::move(scalings);
    resolved.recipe.stages = resolve_stages(resolved.recipe, request.options);
    auto other = std::make_unique<State>(base, request, resolved, make_backend(request.options.threads));
    other->told_notes = told_notes;
    other->step.session().set_start_bytes(step.session().start_bytes());
    return other;
  }

  /// Whether the weights are as stored, and the caller has not taken them for use elsewhere.
  bool may_scale() const {
    return kTablesPart.is_built && !state.is_trained && !state.given_weights && !shares_weights;
  }

  void share_weights() const {
    if (kTablesPart.is_built && !edits().scalings.empty()) {
      fail(
          "the fit has scaled the table by its own data, so its weights mean nothing to another trainer. Save the "
          "model and start all trainers from that file, or read or set the flat weights before the first fit");
    }
    shares_weights = true;
  }

  FitResult fit(Dataset & data, Dataset * validation, Checkpoints * checkpoints, const FitCallbacks& callbacks) {
    const Session::Watch watch(step.session(), callbacks.cancelled);
    const std::unique_ptr<State, void (*)(State*)> listening(this, [](State* ended) { ended->listener = nullptr; });
    listener = &callbacks.on_note;
    tell_notes();
    if (kDatasetsPart.is_built && data_metadata().empty()) fitted_metadata = data.metadata();
    std::optional<Examples> held_out;
    if (validation != nullptr) held_out = examples_of(*validation);
    Writing* writing = writing_of(validation != nullptr ? *validation : data);
    if (writing == nullptr)
      return regio::fit(step, examples_of(data), std::move(held_out), checkpoints, callbacks, nullptr);
    if (state.progress.data.empty()) fit_began_as_base = !state.is_trained && !state.given_weights;
    const AddWriting add_writing = [&](FitResult& result, std::span<const int64_t> rows) {
      add_word_errors_to(result, *writing, rows, callbacks);
    };
    return regio::fit(step, examples_of(data), std::move(held_out), checkpoints, callbacks, &add_writing);
  }

  /// The training is done by now, and must not be lost for the sake of a figure.
  void add_word_errors_to(FitResult & result, Writing & writing, std::span<const int64_t> rows,
                          const FitCallbacks& callbacks) {
    try {
      add_own_word_errors(result.after.value(), writing, rows, callbacks.cancelled);
      if (result.before && fit_began_as_base)
        add_word_errors(*result.before, base, writing, rows, run_options(), callbacks.cancelled);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Cancelled && error.kind() != ErrorKind::Limit) throw;
      if (callbacks.on_warning) callbacks.on_warning(text("A word error rate is left out: {}.", error.what()));
    }
  }

  void add_own_word_errors(Evaluation & evaluation, Writing & writing, std::span<const int64_t> rows,
                           const CancelCheck& cancelled) {
    step.stand_aside();
    add_word_errors(evaluation, current_model(false), writing, rows, run_options(), cancelled);
  }

  RunOptions run_options() const {
    return {.threads = request.options.threads, .memory_budget_bytes = request.options.memory_budget_bytes};
  }

  /// Unless it `copies` the weights, it is good only until they change.
  Model current_model(bool copies) const {
    TunedNetwork tuned = recorded_network();
    for (const auto& [name, weight] : changed_weights(tuning.network->tuned(), state.weights()))
      tuned.set_weight(name, copies ? fetched(weight).clone() : fetched(weight));
    tuned.copies.clear();
    return edited_model(base, std::move(tuned));
  }

  /// That of the data which it was made for, or else of the first that it has trained on.
  const Metadata& data_metadata() const {
    return kDatasetsPart.is_built && request.data_metadata.empty() && state.is_trained ? fitted_metadata
                                                                                       : request.data_metadata;
  }
  const SharedNetwork& network() const { return *tuning.network; }
  const Edits& edits() const { return state.recipe.edits; }
  Examples examples_of(Dataset & data) const { return {data, network(), edits().classes}; }
  Checkpoints checkpoints_in(const std::string& directory) {
    step.session().make_room();
    return {directory, request, step.session().backend()};
  }

  /// The network, with the records of its loss and its classes brought up to date.
  TunedNetwork recorded_network() const {
    TunedNetwork tuned = tuning.network->tuned();
    Metadata& metadata = tuned.network.metadata;
    if (kDatasetsPart.is_built && request.data_metadata.empty()) {
      for (const auto& [key, value] : data_metadata()) metadata[key] = value;
    }
    if (edits().head && !edits().head_grows) record_loss(metadata, {});
    if (state.is_trained && !state.recipe.loss.terms.empty()) record_loss(metadata, state.recipe.loss);
    // So that no folder that the file is put into pools it otherwise.
    if (kEmbeddingsPart.is_built && state.recipe.loss.task == TaskKind::Embedding &&
        state.recipe.loss.terms[0].output != hints::kPooledEmbedding)
      metadata.emplace(kPoolingKey, "mean");
    ClassRecord record = state.class_record;
    const bool old_one_holds = edits().kept.old_count > 0 && tuning.head && !changes_features(edits(), tuning.head);
    if (request.options.record_classes && old_one_holds) {
      for (ClassFeatures& entry : read_class_record(metadata, tuning.head->width)) record.push_back(std::move(entry));
    }
    write_class_record(metadata, std::move(record));
    return tuned;
  }

  /// A step of the caller's own loop, which ends any fit that was under way.
  StepReport step_outside_fit(const Objective& objective, const Minibatch& batch, const CancelCheck& cancelled) {
    if (state.progress.of_fit) step.start_own_loop();
    step.prepare(objective, batch);
    return step.run(objective, {&batch, 1}, cancelled);
  }

  void note(const std::string& sentence) {
    notes.push_back(sentence);
    tell_notes();
  }
  void tell_notes() {
    while (listener != nullptr && *listener && told_notes < notes.size()) (*listener)(notes[told_notes++]);
  }

  const Model base;
  const Request request;
  const Tuning tuning;
  std::vector<std::string> notes;
  size_t told_notes = 0;
  const Note* listener = nullptr;  ///< That of the fit that is under way.
  Metadata fitted_metadata;
  mutable bool shares_weights = false;
  bool fit_began_as_base = true;  ///< The latest fit started from the weights of `base`.
  TrainState state;
  TrainStep step;
};

Trainer::Trainer(const Model& model, const TrainOptions& options, Dataset* data, const CancelCheck& cancelled) {
  model.state()->network->require_supported();
  const Request request(model.state()->network, options, data);
  std::unique_ptr<Backend> backend = make_backend(options.threads);
  const int64_t need_bytes =
      within_budget(options.memory_budget_bytes, "TrainOptions::memory_budget_bytes", "planning", [&] {
        const Resolution resolved = first_recipe(request, *backend, cancelled);
        state_ = std::make_unique<State>(model, request, resolved, std::move(backend));
      });
  state_->step.session().add_past_need(need_bytes);
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(Dataset& data, Dataset* validation, const FitCallbacks& callbacks) {
  std::unique_ptr<Dataset> own_validation;
  if (kBoxesPart.is_built && validation == nullptr && state_->request.options.validation_split == 0) {
    open_within_budget(state_->request.options.memory_budget_bytes, [&] { own_validation = data.open_validation(); });
    validation = own_validation.get();
  }
  require_like_preparation(state_->data_metadata(), data, "this data");
  if (kDatasetsPart.is_built && validation != nullptr)
    require_like_preparation(data.metadata(), *validation, "the validation data");
  std::unique_ptr<Checkpoints> checkpoints;
  if (const std::string& directory = state_->request.options.checkpoint_directory; !directory.empty()) {
    checkpoints = std::make_unique<Checkpoints>(state_->checkpoints_in(directory));
    State::adopt_recipe_of(state_, *checkpoints);
  }
  const bool resumes = checkpoints && checkpoints->recipe();
  std::vector<Scaling> scalings;
  try {
    if (state_->may_scale() && !resumes && state_->edits().scalings.empty())
      scalings = scalings_for(state_->request, state_->step, state_->examples_of(data), callbacks.cancelled);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Cancelled) throw;
    return {FitEnd::Cancelled};
  }
  if (!kTablesPart.is_built || scalings.empty()) return state_->fit(data, validation, checkpoints.get(), callbacks);

  // A fit that ends before it has trained leaves the trainer as it was.
  std::unique_ptr<State> unscaled = std::exchange(state_, state_->with_scalings(std::move(scalings)));
  const auto settle = [&](State* scaled) {
    if (!scaled->state.is_trained) state_ = std::move(unscaled);
  };
  const std::unique_ptr<State, decltype(settle)> settling(state_.get(), settle);
  return state_->fit(data, validation, checkpoints.get(), callbacks);
}

StepReport Trainer::step(const Batch& batch, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->step.session(), cancelled);
  Batch conformed = conformed_batch(state_->network().graph(), state_->network().batch_layout(), batch);
  const Objective& objective = state_->step.objective([&] { return conformed; });
  objective.require_known_arrays(state_->network().graph(), conformed);
  const auto describe = [](int64_t row) { return text("row {}", row); };
  return state_->step_outside_fit(objective, objective.minibatch(conformed, describe), cancelled);
}

StepReport Trainer::step(const Tensors& inputs, const Tensors& output_gradients, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->step.session(), cancelled);
  if (state_->edits().train_mode) {
    fail(
        "given gradients are those of outputs without TrainOptions::train_mode; leave it out, or state the loss as a "
        "file or a rule");
  }
  const SharedNetwork& network = state_->network();
  const Tensors conformed = conformed_inputs(network.graph(), inputs, &network.batch_layout());
  const int64_t rows = network.batch_layout().rows_of(conformed);
  if (rows == 0) fail("the batch has no examples");
  state_->step.settle_precision(conformed);
  Tensors gradients;
  std::vector<std::unique_ptr<Term>> terms;
  terms.push_back(gradient_term(feed_gradients(network.graph(), output_gradients, gradients)));
  for (const LossTerm& term : with_replay({}, state_->edits()))
    terms.push_back(replay_term(term, state_->tuning, state_->edits().kept));
  const Objective objective(std::move(terms));
  Minibatch batch = objective.minibatch({conformed, Tensor(DType::Float32, {rows, 0})}, {});
  batch.targets.feeds.merge(gradients);
  return state_->step_outside_fit(objective, batch, cancelled);
}

Tensors Trainer::run(const Tensors& inputs, const CancelCheck& cancelled) {
  state_->step.set_random_key(0);  // so that gradients at these outputs suit the next step
  return state_->step.session().run_graph(inputs, cancelled);
}

Evaluation Trainer::evaluate(Dataset& data, const CancelCheck& cancelled) {
  Session& session = state_->step.session();
  const Session::Watch watch(session, cancelled);
  require_like_preparation(state_->data_metadata(), data, "this data");
  Writing* writing = writing_of(data);
  std::optional<Examples> examples = state_->examples_of(data);
  if (writing != nullptr) examples = with_loss(*examples, *writing, [&](const std::string& one) { state_->note(one); });
  Evaluation evaluation{.loss = NAN};
  if (examples) {
    const Recipe& recipe = state_->state.recipe;
    const Objective& objective = state_->step.objective(
        [&] { return examples->sample(recipe.training.batch_size, state_->request.options.loss.ignore_index); });
    evaluation = evaluate_on(session, state_->step.probe(), objective, recipe, *examples, cancelled);
  }
  if (writing != nullptr) state_->add_own_word_errors(evaluation, *writing, iota(data.size()), cancelled);
  return evaluation;
}

std::vector<std::string> Trainer::weight_names() const {
  std::vector<std::string> names;
  for (const Parameter& parameter : state_->state.parameters) {
    if (!state_->tuning.statistics.contains(parameter.name)) names.push_back(parameter.name);
  }
  return names;
}

Tensor Trainer::weight(const std::string& name) const { return state_->state.weight(name).read(); }

void Trainer::set_weight(const std::string& name, const Tensor& value) {
  Variable& weight = state_->state.weight(name);
  if (value.shape() != weight.shape()) {
    fail("weight \"{}\" has shape {}, not {}", name, to_string(weight.shape()), to_string(value.shape()));
  }
  weight.write(converted(value, weight.dtype(), text("weight \"{}\"", name)));
  // A fit that is under way may go back to weights that it has kept.
  if (state_->state.recipe.stages.size() > 1) state_->step.start_own_loop();
  if (!state_->state.given_weights) state_->state.given_weights = 0;
}

Tensor Trainer::flat_weights() const {
  state_->share_weights();
  return regio::flat_weights(state_->step);
}

int64_t Trainer::flat_size() const { return regio::flat_size(state_->state); }

void Trainer::set_flat_weights(std::span<const float> weights) {
  if (!kTablesPart.is_built || state_->edits().scalings.empty()) return regio::set_flat_weights(state_->step, weights);
  std::unique_ptr<State> unscaled = state_->with_scalings({});  // a round does not depend on an earlier fit
  regio::set_flat_weights(unscaled->step, weights);
  state_ = std::move(unscaled);
}

Tensor Trainer::flat_delta(std::span<const float> start, double clip_norm, double noise_multiplier) const {
  state_->share_weights();
  return regio::flat_delta(state_->step, start, clip_norm, noise_multiplier);
}

const std::vector<std::string>& Trainer::notes() const { return state_->notes; }

void Trainer::save_model(const std::string& path) const {
  if constexpr (kFoldersPart.is_built) require_no_file_of(state_->base, path);
  state_->step.session().make_room();
  export_onnx(state_->recorded_network(), state_->state.weights(), path);
}

void Trainer::save_adapter(const std::string& path) const {
  state_->step.session().make_room();
  write_adapter(state_->recorded_network(), state_->state.weights(), path);
}

void Trainer::save_peft_adapter(const std::string& folder) const {
  state_->step.session().make_room();
  const TunedNetwork& tuned = state_->tuning.network->tuned();
  write_peft_folder(tuned, changed_weights(tuned, state_->state.weights()), folder);
}

void Trainer::check_peft_adapter() const {
  const TunedNetwork& tuned = state_->tuning.network->tuned();
  peft_tensors(tuned, changed_weights(tuned, state_->state.weights()));
  state_->shares_weights = true;  // PEFT's format holds no scaling
}

Model Trainer::model() const { return state_->current_model(true); }

void Trainer::save_checkpoint(const std::string& directory) const {
  Checkpoints checkpoints = state_->checkpoints_in(directory);
  checkpoints.require_compatible(state_->state.progress.data, &state_->edits());
  checkpoints.save(state_->state);
}

bool Trainer::load_checkpoint(const std::string& directory) {
  if (!path_status(directory)) return false;
  const Checkpoints checkpoints = state_->checkpoints_in(directory);
  State::adopt_recipe_of(state_, checkpoints);
  if (!checkpoints.recipe()) return false;
  checkpoints.restore(state_->state, checkpoints.recipe()->stages);
  state_->step.restate_loss(checkpoints.recipe()->loss);
  state_->step.enter_stage(state_->state.progress.stage);
  return true;
}

namespace {

/// `part` may choose among the examples of `data`.
Evaluation evaluate_loss(const Model& model, Dataset& data, const Examples* part, const EvaluateOptions& options,
                         const CancelCheck& cancelled) {
  const std::shared_ptr<const ReadyNetwork>& network = model.state()->network;
  Session session = model.state()->session({.threads = options.threads,
                                            .cached_plans = 2,
                                            .memory_budget_bytes = options.memory_budget_bytes,
                                            .precision = options.precision},
                                           "EvaluateOptions::memory_budget_bytes");
  const Session::Watch watch(session, cancelled);
  Recipe recipe{{.output = scored_output(network->network(), options.loss), .classes = model.class_names()}};
  if (kSpeechPart.is_built) recipe.edits.metadata = data.metadata();
  ClassNames& classes = recipe.edits.classes;
  if (kBoxesPart.is_built && data.size() > 0 && model.finds_boxes()) {  // its kind comes before any unknown class
    const Tensor labels = data.read_labels(iota(1));
    if (is_for_boxes(network->network(), options.loss, &labels))
      require_detector(network->network(), recipe.edits.output);
  }
  const Examples examples = part != nullptr ? *part : Examples(data, *network, classes);
  session.reserve({.beside_runs_bytes = examples.conversion_bytes(options.batch_size)});
  Probe probe(session);
  const auto make_objective = [&] {
    const Batch sample = examples.sample(options.batch_size, options.loss.ignore_index);
    const Note note = options.on_note ? options.on_note : [](const std::string&) {};
    if (recipe.loss.terms.empty())
      recipe.loss = resolve_loss(probe, recipe.edits, options.loss, sample, LossUse::Evaluation, note);
    return objective_of(recipe, {network}, options.loss, sample);
  };
  Objective objective = make_objective();
  if (LossTerm& term = recipe.loss.terms[0]; term.balances_classes) {
    balance_classes(term, examples.survey(objective, options.batch_size, cancelled).class_counts);
    objective = make_objective();
  }
  if (const ClassNames named = data.class_names(); classes.empty() && class_numbers({}, named).empty()) {
    if (!named.empty() && named.size() != objective.class_count()) {
      fail("the data names {} classes, but the model has {} without names; fine-tune it on these classes first",
           named.size(), objective.class_count());
    }
    classes = named;
  }
  if (const int64_t held_bytes = metric_bytes(objective, examples); held_bytes > 0)
    session.reserve({.beside_runs_bytes = examples.conversion_bytes(options.batch_size) + held_bytes});
  recipe.training.batch_size = options.batch_size;
  return evaluate_on(session, probe, objective, recipe, examples, cancelled,
                     options.on_note ? &options.on_note : nullptr);
}

}  // namespace

Evaluation evaluate(const Model& model, Dataset& data, const EvaluateOptions& options, const CancelCheck& cancelled) {
  check_options({.loss = options.loss, .batch_size = options.batch_size});
  require_opened_for(model, data);
  Writing* writing = writing_of(data);
  if (writing == nullptr) return evaluate_loss(model, data, nullptr, options, cancelled);
  const std::optional<Examples> scored = with_loss({data, *model.state()->network, {}}, *writing, options.on_note);
  Evaluation evaluation = scored ? evaluate_loss(model, data, &*scored, options, cancelled) : Evaluation{.loss = NAN};
  const RunOptions run{
      .threads = options.threads, .memory_budget_bytes = options.memory_budget_bytes, .precision = options.precision};
  add_word_errors(evaluation, model, *writing, iota(data.size()), run, cancelled);
  return evaluation;
}

}  // namespace regio
