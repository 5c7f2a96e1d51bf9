#include "regio/trainer.hpp"

#include <unistd.h>

#include "core/text.hpp"
#include "geometry/api/model_state.hpp"
#include "geometry/train/adapter_file.hpp"
#include "geometry/train/checkpoints.hpp"
#include "geometry/train/fit.hpp"
#include "geometry/train/output_gradients.hpp"

namespace regio {

struct [[gnu::visibility("hidden")]] Trainer::State : Training {
  using Training::Training;

  static std::unique_ptr<State> of(const Model& model, const TrainOptions& train_options, Dataset* data) {
    model.state()->network->require_supported();
    std::unique_ptr<Backend> backend = make_backend(train_options.threads);
    Preparation preparation = prepare_network(model.state()->network, train_options, data, *backend);
    return std::make_unique<State>(std::move(preparation), train_options, std::move(backend));
  }

  /// A step of the caller's own loop, which ends any fit that was under way.
  StepReport step_outside_fit(const Lesson& lesson, const CancelCheck& cancelled) {
    get_ready(lesson);
    if (progress.of_fit) {
      progress = {};
      best.clear();
    }
    return step(lesson, options.steps, cancelled);
  }
};

Trainer::Trainer(const Model& model, const TrainOptions& options) : state_(State::of(model, options, nullptr)) {}

Trainer::Trainer(const Model& model, const TrainOptions& options, Dataset& data)
    : state_(State::of(model, options, &data)) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(Dataset& data, Dataset* validation, const FitCallbacks& callbacks) {
  const Session::Watch watch(state_->session, callbacks.cancelled);
  return regio::fit(*state_, data, validation, callbacks);
}

StepReport Trainer::step(const Batch& batch, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->session, cancelled);
  const Batch conformed = conformed_batch(state_->graph(), batch);
  const auto describe = [](int64_t row) { return text("row {}", row); };
  return state_->step_outside_fit(make_lesson(state_->objective_for(conformed), conformed, describe), cancelled);
}

StepReport Trainer::step(const Tensors& inputs, const Tensors& output_gradients, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->session, cancelled);
  const Tensors conformed = conformed_inputs(state_->graph(), inputs, BatchAxis::Free);
  const OutputGradients arriving = conformed_gradients(state_->graph(), output_gradients);
  if (rows_of(conformed) == 0) fail("the batch has no examples");
  return state_->step_outside_fit({conformed, rows_of(conformed), nullptr, arriving.names, arriving.tensors},
                                  cancelled);
}

Tensors Trainer::run(const Tensors& inputs, const CancelCheck& cancelled) {
  Tensors outputs = state_->session.run_graph(inputs, cancelled);
  state_->mark_resident(false);
  return outputs;
}

Evaluation Trainer::evaluate(Dataset& data, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->session, cancelled);
  return state_->evaluate(Examples(data, state_->graph(), state_->prepared.classes), cancelled);
}

std::vector<std::string> Trainer::weight_names() const {
  std::vector<std::string> names;
  for (const Parameter& parameter : state_->learner.parameters()) names.push_back(parameter.name);
  return names;
}

Tensor Trainer::weight(const std::string& name) const { return state_->learner.parameter(name).weight->read(); }

void Trainer::set_weight(const std::string& name, const Tensor& value) {
  Variable& weight = *state_->learner.parameter(name).weight;
  if (value.shape() != weight.shape()) {
    fail("weight \"{}\" has shape {}, not {}", name, to_string(weight.shape()), to_string(value.shape()));
  }
  weight.write(converted(value, weight.dtype(), text("weight \"{}\"", name)));
}

const std::vector<std::string>& Trainer::notes() const { return state_->prepared.notes; }

void Trainer::save_model(const std::string& path) const {
  if (state_->options.memory_budget_bytes > 0) state_->session.release_memory();
  export_onnx(*state_->prepared.network, state_->learner.parameters(), path);
}

void Trainer::save_adapter(const std::string& path) const {
  write_adapter(state_->prepared.network->tuned(), state_->learner.parameters(), path);
}

Model Trainer::model() const {
  TunedNetwork tuned = state_->prepared.network->tuned();
  for (const auto& [name, weight] : changed_weights(state_->prepared.network->tuned(), state_->learner.parameters())) {
    tuned.set_weight(name, fetched(weight).clone());
  }
  return Model(std::make_shared<const Model::State>(std::move(tuned)));
}

void Trainer::save_checkpoint(const std::string& directory) const {
  Checkpoints(directory, *state_, state_->progress.data).save(*state_);
}

bool Trainer::load_checkpoint(const std::string& directory) {
  if (access(directory.c_str(), F_OK) != 0) return false;
  const Checkpoints checkpoints(directory, *state_, "");
  if (!checkpoints.found_step()) return false;
  checkpoints.suggest_split(*state_);
  checkpoints.restore(*state_);
  return true;
}

Evaluation evaluate(const Model& model, Dataset& data, const EvaluateOptions& options, const CancelCheck& cancelled) {
  check_options(TrainOptions{.loss = options.loss, .batch_size = options.batch_size});
  const Model::State& shared = *model.state();
  shared.network->require_supported();
  const Graph& graph = shared.network->graph();
  Session session(shared.network, shared.shared_backend(options.threads), 2);
  const Session::Watch watch(session, cancelled);
  ClassNames classes = model.class_names();
  const Examples examples(data, graph, classes);
  const OutputEnd end = end_of_output(GraphIndex(graph), options.loss.output);
  Objective objective = choose_objective(session, end, options.loss, examples.first(options.batch_size));
  if (options.loss.balance_classes) {
    objective.options.class_weights = examples.survey(objective, options.batch_size, cancelled).balancing_weights();
  }
  if (const ClassNames named = data.class_names(); classes.empty() && class_numbers({}, named).empty()) {
    if (!named.empty() && named.size() != objective.label_values()) {
      fail("the data names {} classes, but the model has {} without names; fine-tune it on these classes first",
           named.size(), objective.label_values());
    }
    classes = named;
  }
  return evaluate_examples({session, objective, classes, options.batch_size, split_for(graph)}, examples, cancelled);
}

}  // namespace regio
