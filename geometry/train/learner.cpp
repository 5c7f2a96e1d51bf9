#include "geometry/train/learner.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/gradient.hpp"
#include "geometry/train/loss.hpp"
#include "geometry/train/output_gradients.hpp"

namespace regio {
namespace {

/// The last extra input is the update's scalars or, where gradients are summed, whether this is the first micro-batch.
Feeds lesson_feeds(const Lesson& lesson, const RowRange& range, bool sums, const Tensor& scalars) {
  Feeds feeds{range.of_inputs(lesson.inputs)};
  for (const Tensor& signal : lesson.signals) feeds.extra.push_back(range.of_weights(signal));
  feeds.extra.push_back(sums ? Tensor::of<bool>({}, {range.begin == 0}) : scalars);
  return feeds;
}

/// Gives the seeds of the backward pass, and the loss.
std::pair<std::vector<Seed>, Value> lower_lesson(Trace& trace, const Lesson& lesson) {
  const Values outputs = trace.lower(lesson.outputs);
  trace.builder.set_origin("loss");
  if (lesson.objective == nullptr) {
    return {seeds_at(lesson.outputs, outputs, trace.extra), trace.builder.scalar(0)};
  }
  const Value loss = summed_loss(*lesson.objective, outputs[0], trace.extra[0], trace.extra[1]);
  return {{{loss, trace.builder.scalar(1, loss.dtype())}}, cast(loss, DType::Float32)};
}

Values weights_of(const Trace& trace, const std::vector<const Parameter*>& parameters) {
  Values weights;
  for (const Parameter* parameter : parameters) weights.push_back(trace.bindings.at(parameter->name));
  return weights;
}

StepOutcome outcome_of(double loss, const Tensor& squared_norm) {
  const double norm = std::sqrt(squared_norm.values<float>()[0]);
  return {loss, norm, std::isfinite(loss) && std::isfinite(norm)};
}

}  // namespace

Lesson make_lesson(const Objective& objective, const Batch& batch,
                   const std::function<std::string(int64_t)>& describe) {
  Targets targets = make_targets(objective, batch.labels, describe);
  targets.normalize();
  return {batch.inputs, batch.labels.shape()[0], &objective, {objective.value}, {targets.values, targets.weights}};
}

Learner::Learner(Session& session, const Recipe& recipe, std::vector<Parameter> parameters)
    : session_(session), recipe_(recipe), parameters_(std::move(parameters)) {
  for (const Parameter& parameter : parameters_) session_.bind(parameter.name, parameter.weight);
}

const Parameter& Learner::parameter(const std::string& name) const {
  const auto found = std::ranges::find(parameters_, name, &Parameter::name);
  if (found == parameters_.end()) fail("\"{}\" is not a weight that trains", name);
  return *found;
}

int64_t Learner::weight_bytes() const {
  int64_t size_bytes = 0;
  for (const Parameter& parameter : parameters_) size_bytes += parameter.size_bytes();
  return size_bytes;
}

int64_t Learner::state_bytes(bool sums) const {
  return weight_bytes() * (1 + std::ssize(parameters_[0].moments) + (sums ? 1 : 0));
}

std::vector<const Parameter*> Learner::reached_by(const Lesson& lesson) const {
  const Names needed = GraphIndex(session_.network().graph()).needed_for(lesson.outputs);
  std::vector<const Parameter*> reached;
  for (const Parameter& parameter : parameters_) {
    if (needed.contains(parameter.name)) reached.push_back(&parameter);
  }
  if (reached.empty()) fail("\"{}\" depends on none of the weights that train", lesson.outputs[0]);
  return reached;
}

Definition Learner::define_gradients(Trace& trace, const Lesson& lesson, bool sums) const {
  const std::vector<const Parameter*> reached = reached_by(lesson);
  const Values weights = weights_of(trace, reached);
  const auto [seeds, loss] = lower_lesson(trace, lesson);
  Definition definition{{loss}};
  if (sums) {
    const GradientReady add_to_sum = [&](size_t k, Value gradient) {
      const Value so_far = trace.builder.variable(reached[k]->gradient_sum, reached[k]->name + ".gradient");
      definition.assignments.push_back({so_far, select(trace.extra.back(), gradient, so_far + gradient)});
    };
    // Adding each gradient as it comes frees its memory. But from the first such write on, the frozen weights' pages
    // cannot be released, which matters more where few weights train.
    const bool at_once = 3 * weight_bytes() > total_bytes(trace.network.graph.initializers);
    const Values all = gradients(seeds, weights, at_once ? add_to_sum : nullptr);
    trace.builder.set_phase(Phase::Update);
    for (size_t k = 0; !at_once && k < all.size(); ++k) add_to_sum(k, all[k]);
    return definition;
  }
  std::vector<ParameterGradient> all(reached.size());
  gradients(seeds, weights, [&](size_t k, Value gradient) {
    all[k] = {reached[k], weights[k], gradient, squared_norm(gradient)};
  });
  LoweredUpdate update = lower_update(recipe_, all, loss, trace.extra.back());
  return {{loss, update.squared_norm}, std::move(update.assignments)};
}

Executable& Learner::plan_for(const Lesson& lesson, const Feeds& feeds, bool sums) {
  const std::string purpose =
      text("{} from {} {} of ", sums ? "sum" : "step", lesson.objective ? "loss" : "outputs", key_of(lesson.outputs));
  return session_.plan(purpose, feeds, [&](Trace& trace) { return define_gradients(trace, lesson, sums); });
}

const Executable& Learner::gradient_plan(const Lesson& lesson, const Split& split) {
  const bool sums = split.sums_gradients(lesson.rows);
  return plan_for(lesson, lesson_feeds(lesson, split.ranges(lesson.rows)[0], sums, update_scalars(0, 1)), sums);
}

Executable& Learner::update_plan(const Lesson& lesson) {
  return session_.plan("update " + key_of(lesson.outputs), {{}, {update_scalars(0, 1)}}, [&](Trace& trace) {
    std::vector<ParameterGradient> all;
    for (const Parameter* parameter : reached_by(lesson)) {
      const Value gradient = trace.builder.variable(parameter->gradient_sum, parameter->name + ".gradient");
      all.push_back({parameter, trace.bindings.at(parameter->name), gradient, squared_norm(gradient)});
    }
    LoweredUpdate update = lower_update(recipe_, all, trace.builder.scalar(0), trace.extra[0]);
    return Definition{{update.squared_norm}, std::move(update.assignments)};
  });
}

std::vector<std::string> Learner::blockers(const Lesson& lesson, const Split& split) const {
  std::vector<std::string> lines;
  session_.trace({split.ranges(lesson.rows)[0].of_inputs(lesson.inputs)}, [&](Trace& trace) {
    lines = gradient_blockers(trace.lower(lesson.outputs), weights_of(trace, reached_by(lesson)));
  });
  return lines;
}

StepOutcome Learner::step(const Lesson& lesson, const Split& split, double learning_rate, int64_t number,
                          const CancelCheck& cancelled) {
  const bool sums = split.sums_gradients(lesson.rows);
  const Tensor scalars = update_scalars(learning_rate, number);
  double loss = 0;
  for (const RowRange& range : split.ranges(lesson.rows)) {
    stop_if(cancelled);
    const Feeds feeds = lesson_feeds(lesson, range, sums, scalars);
    const std::vector<Tensor> results = plan_for(lesson, feeds, sums).run(feeds.in_order(), session_.hooks(cancelled));
    loss += results[0].values<float>()[0];
    if (!sums) return outcome_of(loss, results[1]);
  }
  if (!std::isfinite(loss)) return {loss, NAN, false};
  stop_if(cancelled);
  return outcome_of(loss, update_plan(lesson).run({&scalars, 1}, {cancelled})[0]);
}

bool is_row_major(const Variable& variable) {
  if (!variable.layout()) return false;
  Axes walked = *variable.layout();
  std::erase_if(walked, [&](int64_t axis) { return variable.shape()[axis] == 1; });
  return std::ranges::is_sorted(walked);
}

Tensor peek(Variable& variable) {
  return is_row_major(variable) ? Tensor::borrow(variable.dtype(), variable.shape(), variable.storage())
                                : variable.read();
}

}  // namespace regio
