#include "regio/trainer.hpp"

#include "core/os/file.hpp"
#include "core/text.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/edit/export/adapter_file.hpp"
#include "tools/libregio/edit/lora/peft.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/output_gradients.hpp"
#include "tools/libregio/train/checkpoints.hpp"
#include "tools/libregio/train/class_keeping.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/fit.hpp"
#include "tools/libregio/train/flat_weights.hpp"

namespace regio {
namespace {

/// Where nothing larger is known to fit a budget, one example at a time does.
MicroBatching cautious_micro_batching(const Session& session, const Objective& objective, const Examples& examples,
                                      int64_t budget_bytes) {
  const BatchLayout& layout = session.batch_layout();
  if (budget_bytes == 0 || layout.fixed_size > 0) return micro_batching_of(layout);
  const ExampleFlow flow = example_flow(session, examples.first(1).inputs, objective.values());
  return {flow.mixing.kind == Mixing::Certain ? 0 : 1};
}

}  // namespace

TrainOptions settled_options(const Model& model, TrainOptions options) {
  check_options(options);
  if (options.loss.output.empty() && !options.loss.terms.empty())
    options.loss.output = loss_terms(options.loss)[0].output;
  if (options.loss.output.empty() && model.metadata().contains(kScoredOutputKey))
    options.loss.output = model.scored_output();
  return options;
}

struct [[gnu::visibility("hidden")]] Trainer::State {
  State(const Model& model, const TrainOptions& given, Dataset* data, const CancelCheck& cancelled,
        std::unique_ptr<Backend> backend)
      : options(settled_options(model, given)),
        tuning(tune(model.state()->network, options,
                    {data, weights_of_first_release(options.checkpoint_directory), cancelled}, *backend)),
        notes(tuning.notes),
        state(initial_state(tuning, options)),
        step(tuning, options, state, std::move(backend), [this](const std::string& sentence) { note(sentence); }) {}

  const SharedNetwork& network() const { return *tuning.network; }
  Examples examples_of(Dataset & data) const { return {data, network(), tuning.classes}; }

  /// The network, with the record of its classes brought up to date.
  TunedNetwork recorded_network() const {
    TunedNetwork tuned = tuning.network->tuned();
    ClassRecord record = state.class_record;
    const bool old_one_holds = options.record_classes && tuning.kept.old_count > 0 && !tuning.changes_features;
    if (old_one_holds && tuning.head) record.merge(read_class_record(tuned.network.metadata, tuning.head->width));
    write_class_record(tuned.network.metadata, record);
    return tuned;
  }

  /// Chosen from the first labels that the trainer sees.
  Objective& objective_for(const std::function<Batch()>& sample) {
    if (objective) return *objective;
    objective = keeping_classes(choose_objective(step.session(), tuning.output, options.loss, sample()), tuning);
    if (!objective->note().empty()) note(objective->note());
    return *objective;
  }
  Objective& objective_for(const Examples& examples) {
    return objective_for([&] { return examples.first(options.batch_size); });
  }

  /// A step of the caller's own loop, which ends any fit that was under way.
  StepReport step_outside_fit(const Objective& minimised, const Minibatch& batch, const CancelCheck& cancelled) {
    step.prepare(minimised, batch);
    if (state.progress.of_fit) state.start_run({});
    return step.run(minimised, batch, options.steps, cancelled);
  }

  void note(const std::string& sentence) {
    notes.push_back(sentence);
    tell_notes();
  }
  void tell_notes() {
    while (listener != nullptr && *listener && told_notes < notes.size()) (*listener)(notes[told_notes++]);
  }

  const TrainOptions options;
  const Tuning tuning;
  std::vector<std::string> notes;
  size_t told_notes = 0;
  const Note* listener = nullptr;  ///< That of the fit that is under way.
  TrainState state;
  TrainStep step;
  std::unique_ptr<Objective> objective;
};

Trainer::Trainer(const Model& model, const TrainOptions& options, Dataset* data, const CancelCheck& cancelled) {
  model.state()->network->require_supported();
  state_ = std::make_unique<State>(model, options, data, cancelled, make_backend(options.threads));
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(Dataset& data, Dataset* validation, const FitCallbacks& callbacks) {
  State& self = *state_;
  const Session::Watch watch(self.step.session(), callbacks.cancelled);
  const std::unique_ptr<State, void (*)(State*)> listening(&self, [](State* ended) { ended->listener = nullptr; });
  self.listener = &callbacks.on_note;
  self.tell_notes();
  const auto objective_for = [&](const Examples& examples) -> Objective& { return self.objective_for(examples); };
  std::optional<Examples> held_out;
  if (validation != nullptr) held_out = self.examples_of(*validation);
  return regio::fit(self.step, objective_for, self.examples_of(data), std::move(held_out), callbacks);
}

StepReport Trainer::step(const Batch& batch, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->step.session(), cancelled);
  Batch conformed = conformed_batch(state_->network().graph(), state_->network().batch_layout(), batch);
  const Objective& objective = state_->objective_for([&] { return conformed; });
  require_known_arrays(state_->network().graph(), objective, conformed);
  const auto describe = [](int64_t row) { return text("row {}", row); };
  return state_->step_outside_fit(objective, objective.minibatch(conformed, describe), cancelled);
}

StepReport Trainer::step(const Tensors& inputs, const Tensors& output_gradients, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->step.session(), cancelled);
  if (state_->options.train_mode) {
    fail(
        "given gradients are those of outputs without TrainOptions::train_mode; leave it out, or state the loss as a "
        "file or a rule");
  }
  const SharedNetwork& network = state_->network();
  Minibatch batch{conformed_inputs(network.graph(), inputs, &network.batch_layout())};
  batch.rows = network.batch_layout().rows_of(batch.inputs);
  if (batch.rows == 0) fail("the batch has no examples");
  const GivenGradients objective(feed_gradients(network.graph(), output_gradients, batch.targets.feeds));
  return state_->step_outside_fit(objective, batch, cancelled);
}

Tensors Trainer::run(const Tensors& inputs, const CancelCheck& cancelled) {
  state_->step.set_random_key({});  // so that gradients at these outputs suit the next step
  return state_->step.session().run_graph(inputs, cancelled);
}

Evaluation Trainer::evaluate(Dataset& data, const CancelCheck& cancelled) {
  Session& session = state_->step.session();
  const Session::Watch watch(session, cancelled);
  const Examples examples = state_->examples_of(data);
  const TrainOptions& options = state_->options;
  const Objective& objective = state_->objective_for(examples);
  const MicroBatching parts = cautious_micro_batching(session, objective, examples, options.memory_budget_bytes);
  return evaluate_examples({session, objective, state_->tuning.classes, options.batch_size, parts}, examples,
                           cancelled);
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
  if (!state_->state.given_weights) state_->state.given_weights = 0;
}

Tensor Trainer::flat_weights() const { return regio::flat_weights(state_->step); }

int64_t Trainer::flat_size() const { return regio::flat_size(state_->state); }

void Trainer::set_flat_weights(std::span<const float> weights) { regio::set_flat_weights(state_->step, weights); }

Tensor Trainer::flat_delta(std::span<const float> start, double clip_norm, double noise_multiplier) const {
  return regio::flat_delta(state_->step, start, clip_norm, noise_multiplier);
}

const std::vector<std::string>& Trainer::notes() const { return state_->notes; }

void Trainer::save_model(const std::string& path) const {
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
}

Model Trainer::model() const {
  TunedNetwork tuned = state_->recorded_network();
  for (const auto& [name, weight] : changed_weights(state_->tuning.network->tuned(), state_->state.weights())) {
    tuned.set_weight(name, fetched(weight).clone());
  }
  tuned.transposed_copies.clear();
  return Model(std::make_shared<const Model::State>(std::move(tuned)));
}

void Trainer::save_checkpoint(const std::string& directory) const {
  state_->step.session().make_room();
  Checkpoints(directory, state_->step, state_->state.progress.data).save(state_->state);
}

bool Trainer::load_checkpoint(const std::string& directory) {
  if (!path_status(directory)) return false;
  state_->step.session().make_room();
  const Checkpoints checkpoints(directory, state_->step, "");
  if (!checkpoints.found_step()) return false;
  const MemoryChoice memory = checkpoints.memory_choice();
  checkpoints.restore(state_->state);
  state_->state.memory = memory;
  return true;
}

Evaluation evaluate(const Model& model, Dataset& data, const EvaluateOptions& options, const CancelCheck& cancelled) {
  const LossOptions loss = settled_options(model, {.loss = options.loss, .batch_size = options.batch_size}).loss;
  const Model::State& shared = *model.state();
  shared.network->require_supported();
  Session session(shared.network, shared.shared_backend(options.threads), 2, options.memory_budget_bytes > 0);
  session.set_budget(options.memory_budget_bytes, "EvaluateOptions::memory_budget_bytes");
  const Session::Watch watch(session, cancelled);
  ClassNames classes = model.class_names();
  const Examples examples(data, *shared.network, classes);
  session.reserve({.beside_runs_bytes = examples.conversion_bytes(options.batch_size)});
  const std::string output = labelled_output(shared.network->graph(), loss.output);
  const std::unique_ptr<Objective> objective =
      choose_objective(session, output, loss, examples.first(options.batch_size));
  if (loss.balance_classes) objective->balance(examples.survey(*objective, options.batch_size, cancelled).class_counts);
  if (const ClassNames named = data.class_names(); classes.empty() && class_numbers({}, named).empty()) {
    if (!named.empty() && named.size() != objective->class_count()) {
      fail("the data names {} classes, but the model has {} without names; fine-tune it on these classes first",
           named.size(), objective->class_count());
    }
    classes = named;
  }
  const MicroBatching parts = cautious_micro_batching(session, *objective, examples, options.memory_budget_bytes);
  return evaluate_examples({session, *objective, classes, options.batch_size, parts}, examples, cancelled);
}

}  // namespace regio
