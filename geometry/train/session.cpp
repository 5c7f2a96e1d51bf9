#include "geometry/train/session.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/train/feeds.hpp"
#include "geometry/train/lora.hpp"
#include "geometry/train/residency.hpp"
#include "schema/onnx_source.hpp"

namespace regio {

ReadyNetwork::ReadyNetwork(TunedNetwork tuned) : tuned_(std::move(tuned)) {
  if (tuned_.adapters.empty()) return;
  TunedNetwork wired = tuned_;
  for (const LoraSite& site : tuned_.adapters) wire_adapter(wired, site);
  wired_ = std::move(wired.network);
}

Tensor ReadyNetwork::widened(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = widened_.find(name);
  if (found != widened_.end()) return found->second;
  const Tensor& narrow = graph().initializers.at(name);
  Tensor wide = narrow.cast(DType::Float32);
  release_pages(narrow);
  return widened_.emplace(name, std::move(wide)).first->second;
}

void ReadyNetwork::release_pages(const Tensor& tensor) const {
  if (network().release_pages) network().release_pages(tensor);
}

void ReadyNetwork::require_supported() const {
  std::string lines;
  for (const std::string& line : unsupported_nodes(network(), tuned_.custom_rules)) lines += "\n  " + line;
  if (!lines.empty()) fail(ErrorKind::Unsupported, "the model cannot be run:{}", lines);
}

std::vector<Tensor> Feeds::in_order() const {
  std::vector<Tensor> all;
  all.reserve(named.size() + extra.size());
  for (const auto& [name, tensor] : named) all.push_back(tensor);
  all.insert(all.end(), extra.begin(), extra.end());
  return all;
}

Values Trace::lower(const std::vector<std::string>& wanted) const {
  return regio::lower(builder, network, bindings, wanted, custom_rules, [this] {
    if (cancelled != nullptr) stop_if(*cancelled);
  });
}

Session::Session(std::shared_ptr<const ReadyNetwork> network, std::unique_ptr<Backend> backend, int64_t cached_plans,
                 bool frugal)
    : network_(std::move(network)),
      backend_(std::move(backend)),
      cached_plans_(std::max<int64_t>(cached_plans, 1)),
      frugal_(frugal) {}

void Session::trace(const Feeds& feeds, const std::function<void(Trace&)>& build) const {
  Builder builder(*backend_, network_->tuned().limits);
  Trace trace{builder, network_->network(), network_->tuned().custom_rules, cancelled_};
  for (const auto& [name, tensor] : feeds.named) trace.bindings[name] = builder.input(name, tensor);
  for (const Tensor& tensor : feeds.extra) trace.extra.push_back(builder.input("", tensor.dtype(), tensor.shape()));
  for (const auto& [name, variable] : variables_) {
    if (!trace.bindings.contains(name)) trace.bindings[name] = builder.variable(variable, name);
  }
  for (const auto& [name, tensor] : network_->graph().initializers) {
    if (frugal_ || computed_type(tensor.dtype()) == tensor.dtype() || trace.bindings.contains(name)) continue;
    trace.bindings[name] = builder.constant(network_->widened(name), name);
  }
  build(trace);
}

std::vector<Shape> Session::shapes_of(const Tensors& inputs, const std::vector<std::string>& wanted) const {
  std::vector<Shape> shapes;
  trace({inputs}, [&](Trace& trace) {
    for (const Value& value : trace.lower(wanted)) shapes.push_back(value.shape());
  });
  return shapes;
}

Executable& Session::plan(const std::string& purpose, const Feeds& feeds, const Define& define) {
  std::string key = purpose;
  for (const auto& [name, tensor] : feeds.named) key += key_of({name});
  const std::vector<Tensor> inputs = feeds.in_order();
  const auto found = std::ranges::find_if(
      plans_, [&](const CachedPlan& cached) { return cached.key == key && cached.executable.accepts(inputs); });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->executable;
  }
  trace(feeds, [&](Trace& trace) {
    const Definition definition = define(trace);
    const CompileOptions options{.expand_constants = !frugal_, .release_pages = network_->network().release_pages};
    plans_.push_front({key, Executable(trace.builder, definition.outputs, definition.assignments, options)});
  });
  if (plans_.size() > cached_plans_) plans_.pop_back();
  return plans_.front().executable;
}

Executable& Session::forward_plan(const Tensors& inputs, const std::vector<std::string>& wanted) {
  return plan("forward " + key_of(wanted) + " of ", {inputs},
              [&](Trace& trace) { return Definition{trace.lower(wanted)}; });
}

std::vector<Tensor> Session::run(const std::string& purpose, const Feeds& feeds, const Define& define,
                                 const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Watch watch(*this, cancelled);
  return plan(purpose, feeds, define).run(feeds.in_order(), hooks(cancelled));
}

Tensors Session::run_graph(const Tensors& given, const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Watch watch(*this, cancelled);
  const Graph& graph = network_->graph();
  const Feeds feeds{conformed_inputs(graph, given)};
  const std::vector<Tensor> results =
      forward_plan(feeds.named, output_names(graph)).run(feeds.in_order(), hooks(cancelled));
  Tensors outputs;
  for (size_t k = 0; k < results.size(); ++k) {
    outputs[graph.outputs[k].name] = results[k].cast(delivered_type(graph.outputs[k], results[k].dtype()));
  }
  return outputs;
}

RunHooks Session::hooks(const CancelCheck& cancelled) const {
  if (!file_page_limit_) return {cancelled};
  return {[this, &cancelled] {
    if (process_residency().file_bytes.value_or(INT64_MAX) > *file_page_limit_) release_files();
    return cancelled && cancelled();
  }};
}

void Session::release_files() const { network_->tuned().source->release_all(); }

void Session::release_memory() {
  plans_.clear();
  backend_ = backend_->fork(backend_->threads());
  release_files();
}

std::vector<std::string> output_names(const Graph& graph) {
  std::vector<std::string> names;
  names.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) names.push_back(port.name);
  return names;
}

DType delivered_type(const Port& port, DType computed) {
  return port.type && computed_type(*port.type) == computed ? *port.type : computed;
}

std::string key_of(const std::vector<std::string>& names) {
  std::string key;
  for (const std::string& name : names) key += text("{}:{}", name.size(), name);
  return key;
}

int64_t flops_of(const Plan& plan) {
  int64_t flops = 0;
  for (const Step& step : plan.steps) flops += flops_of(step);
  return flops;
}

void stop_if(const CancelCheck& cancelled) {
  if (cancelled && cancelled()) fail(ErrorKind::Cancelled, "cancelled");
}

}  // namespace regio
