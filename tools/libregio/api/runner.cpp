#include "regio/runner.hpp"

#include <algorithm>
#include <functional>

#include "core/convert.hpp"
#include "core/text.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/output_gradients.hpp"
#include "tools/libregio/session/pattern.hpp"

namespace regio {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  return std::less<>()(a.data(), b.data() + b.size_bytes()) && std::less<>()(b.data(), a.data() + a.size_bytes());
}

/// Feeds the float initializers that `pattern` matches as inputs, so that they can have gradients.
void feed_weights(const Graph& graph, const std::string& pattern, Tensors& inputs) {
  const auto matches = name_matcher(pattern);
  bool matched = pattern.empty();
  for (const auto& [name, tensor] : graph.initializers) {
    if (!is_float(tensor.dtype()) || !matches(name)) continue;
    inputs.emplace(name, tensor.cast(computed_type(tensor.dtype())));
    matched = true;
  }
  if (!matched) fail("\"{}\" matches no float weight of the model; `inspect` lists them", pattern);
}

}  // namespace

struct [[gnu::visibility("hidden")]] Runner::State {
  Session session;

  const Graph& graph() const { return session.network().graph(); }
};

Runner::Runner(const Model& model, const RunOptions& options)
    : state_(std::make_unique<State>(State{model.state()->session(options)})) {
  state_->session.set_mode(options.eval_mode ? Mode::Eval : Mode::AsExported);
}

Runner::Runner(Runner&&) noexcept = default;
Runner& Runner::operator=(Runner&&) noexcept = default;
Runner::~Runner() = default;

Tensors Runner::run(const Tensors& inputs, const CancelCheck& cancelled) {
  return state_->session.run_graph(inputs, cancelled);
}

std::vector<TensorSpec> Runner::output_specs(const Tensors& inputs, const CancelCheck& cancelled) {
  const Session::Watch watch(state_->session, cancelled);
  const Graph& graph = state_->graph();
  const Executable& plan = state_->session.forward_plan(conformed_inputs(graph, inputs), output_names(graph));
  std::vector<TensorSpec> specs;
  for (size_t k = 0; k < graph.outputs.size(); ++k) {
    const auto& [type, shape] = plan.output_kinds()[k];
    specs.push_back(
        {graph.outputs[k].name, delivered_type(graph.outputs[k], type), shape, std::vector<std::string>(shape.size())});
  }
  return specs;
}

void Runner::run_into(const Tensors& inputs, const Tensors& outputs, const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Session::Watch watch(state_->session, cancelled);
  const Graph& graph = state_->graph();
  const Tensors feeds = conformed_inputs(graph, inputs);
  std::vector<std::string> names;
  for (const Port& port : graph.outputs) {  // in the graph's order, so that `run` has the same plan
    if (outputs.contains(port.name)) names.push_back(port.name);
  }
  for (const auto& [name, tensor] : outputs) port_named(graph.outputs, name, "output");
  Executable& plan = state_->session.forward_plan(feeds, names);

  std::vector<Tensor> used = in_order(feeds);
  const size_t input_count = used.size();
  for (size_t k = 0; k < names.size(); ++k) {
    const Tensor& buffer = outputs.at(names[k]);
    const auto& [type, shape] = plan.output_kinds()[k];
    const DType delivered = delivered_type(port_named(graph.outputs, names[k], "output"), type);
    if (buffer.dtype() != delivered || buffer.shape() != shape) {
      fail("output \"{}\" is {} {}, but its buffer is {} {}", names[k], to_string(delivered), to_string(shape),
           to_string(buffer.dtype()), to_string(buffer.shape()));
    }
    const bool shared = std::ranges::any_of(used, [&](const Tensor& other) { return overlap(buffer, other); });
    used.push_back(delivered == type && !shared ? buffer : Tensor(type, shape));
  }
  const std::span<const Tensor> results = std::span(used).subspan(input_count);
  plan.run_into(std::span(used).first(input_count), results, state_->session.hooks(cancelled));
  for (size_t k = 0; k < names.size(); ++k) {
    const Tensor& buffer = outputs.at(names[k]);
    if (results[k].data() == buffer.data()) continue;
    convert(results[k].dtype(), results[k].data(), 1, buffer.dtype(), buffer.data(), 1, buffer.size());
  }
}

Tensors Runner::gradients(const Tensors& inputs, const Tensors& output_gradients, const std::string& weights,
                          const CancelCheck& cancelled) {
  const Graph& graph = state_->graph();
  Tensors feeds = conformed_inputs(graph, inputs);
  feed_weights(graph, weights, feeds);
  std::vector<std::string> names;
  for (const auto& [name, tensor] : feeds) {
    if (is_float(tensor.dtype())) names.push_back(name);
  }
  if (names.empty()) fail("the model has no float input; name the weights whose gradients are wanted");
  const std::vector<std::string> outputs = feed_gradients(graph, output_gradients, feeds);

  const auto define = [&](Trace& trace) {
    Values targets;
    for (const std::string& name : names) targets.push_back(trace.bindings.at(name));
    return regio::gradients(fed_seeds(trace, outputs), targets);
  };
  const std::vector<Tensor> results =
      state_->session.run("gradients from " + key_of(outputs) + " of ", feeds, define, cancelled);
  Tensors named;
  for (size_t k = 0; k < names.size(); ++k) named[names[k]] = results[k];
  return named;
}

std::vector<CommandProfile> Runner::profile(const Tensors& inputs, int repeats) {
  if (repeats < 1) fail("a profile needs at least one run, not {}", repeats);
  const Tensors feeds = conformed_inputs(state_->graph(), inputs);
  Executable& executable = state_->session.forward_plan(feeds, output_names(state_->graph()));
  const std::vector<Tensor> ordered = in_order(feeds);
  const CancelCheck never;
  RunHooks hooks = state_->session.hooks(never);
  const std::vector<Tensor> outputs = executable.run(ordered, hooks);
  const Plan& plan = executable.plan();
  std::vector<double> seconds(plan.steps.size());
  hooks.step_seconds = &seconds;
  for (int run = 0; run < repeats; ++run) executable.run_into(ordered, outputs, hooks);
  const std::vector<std::string> runners = executable.runner_names();
  std::vector<CommandProfile> commands;
  for (size_t k = 0; k < plan.steps.size(); ++k) {
    const Step& step = plan.steps[k];
    commands.push_back(
        {step.origin, describe(step), seconds[k] / repeats, flops_of(step), traffic_bytes(plan, step), runners[k]});
  }
  return commands;
}

int Runner::threads() const { return state_->session.backend().threads(); }

std::string Runner::instruction_set() const { return state_->session.backend().instruction_set(); }

}  // namespace regio
