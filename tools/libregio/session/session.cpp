#include "tools/libregio/session/session.hpp"

#include <algorithm>

#include "core/os/memory.hpp"
#include "core/os/residency.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {

std::vector<Tensor> in_order(const Tensors& feeds) {
  std::vector<Tensor> all;
  all.reserve(feeds.size());
  for (const auto& [name, tensor] : feeds) all.push_back(tensor);
  return all;
}

Values Trace::lower(const std::vector<std::string>& wanted) const {
  context.draws.clear();
  context.updates.clear();
  const auto watch = [this] {
    if (cancelled != nullptr) stop_if(*cancelled);
  };
  return regio::lower(builder, shared.network(), bindings, wanted, shared.custom_rules(), watch, &context);
}

Session::Session(std::shared_ptr<const SharedNetwork> network, std::unique_ptr<Backend> backend, int64_t cached_plans,
                 bool low_memory)
    : network_(std::move(network)),
      backend_(std::move(backend)),
      cached_plans_(std::max<int64_t>(cached_plans, 1)),
      weights_(low_memory ? network_->network().weights.low_memory() : network_->network().weights) {}

void Session::set_precision(Precision precision) {
  if (precision == Precision::Mixed) require_built<kMixedPart>();
  precision_ = precision;
}

void Session::trace(const Tensors& feeds, const std::function<void(Trace&)>& build) const {
  Builder builder(*backend_, network_->limits());
  Trace trace{builder, *network_, cancelled_};
  trace.context = {.mode = mode_, .random_key = builder.variable(random_key_, "regio.random_key")};
  for (const auto& [name, tensor] : feeds) trace.bindings[name] = builder.input(name, tensor);
  for (const auto& [name, variable] : variables_) {
    if (!trace.bindings.contains(name)) trace.bindings[name] = builder.variable(variable, name);
  }
  if (!kCountsPart.is_built) return build(trace);
  // Lowering computes the values that shapes and branches depend on.
  ledger_.add_past_need(within_budget(budget_bytes_, budget_option_, "planning", [&] { build(trace); }));
}

std::vector<Shape> Session::shapes_of(const Tensors& inputs, const std::vector<std::string>& wanted) const {
  std::vector<Shape> shapes;
  trace(inputs, [&](Trace& trace) {
    for (const Value& value : trace.lower(wanted)) shapes.push_back(value.shape());
  });
  return shapes;
}

Executable& Session::plan(const std::string& purpose, const Tensors& feeds, const Define& define,
                          std::optional<Precision> precision) {
  PlanKey key{purpose, precision.value_or(precision_)};
  for (const auto& [name, tensor] : feeds) key.purpose += key_of({name});
  const std::vector<Tensor> inputs = in_order(feeds);
  const auto found = std::ranges::find_if(
      plans_, [&](const CachedPlan& cached) { return cached.key == key && cached.executable.accepts(inputs); });
  if (found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->executable;
  }
  compile(key, feeds, define);
  if (plans_.size() > cached_plans_) plans_.pop_back();
  return plans_.front().executable;
}

void Session::compile(const PlanKey& key, const Tensors& feeds, const Define& define) {
  if (kCountsPart.is_built && kind_ == Plans::FastIfTheyFit) {
    add_plan(key, feeds, define, weights_);
    if (keep_plan_if_it_fits()) return;
  }
  add_plan(key, feeds, define, kind_ == Plans::Fast ? weights_ : weights_.low_memory());
}

/// Whether it fits does not depend on the other plans, which make way for it.
bool Session::keep_plan_if_it_fits() {
  if (count(1, reserve_).unspilled_bytes <= budget_bytes_) {
    while (count().unspilled_bytes > budget_bytes_) plans_.pop_back();
    if (measures_within_budget()) return true;
  }
  forget_last_plan();
  return false;
}

bool Session::could_compile(int64_t times) {
  if (!kCountsPart.is_built) return false;
  MemoryDemand demand{{*plans_.front().counted}, *backend_, network_->source(), spill_, reserve_, budget_bytes_};
  demand.plans[0].heap_bytes *= times;
  demand.plans[0].arena_bytes = 0;
  return counted(demand, start_bytes_).unspilled_bytes <= budget_bytes_;
}

void Session::add_plan(const PlanKey& key, const Tensors& feeds, const Define& define, const WeightStore& weights) {
  make_room();
  plans_fit_ = false;
  if (budget_bytes_ > 0) {
    backend_->use_threads(1);  // so that what compiling takes does not depend on the budget
    ledger_.start_compiling();
  }
  const AllocationMeter meter;
  trace(feeds, [&](Trace& trace) {
    const Values outputs = define(trace);
    if (!trace.context.draws.empty()) {
      const Value key_now = trace.context.random_key;
      trace.assignments.push_back({key_now, key_now + trace.builder.constant(RandomKey{.run = 1}.to_tensor())});
    }
    CompileOptions options{.precision = key.precision, .weights = weights};
    options.arena_target_bytes = arena_target_bytes_;
    plans_.push_front({key, Executable(trace.builder, outputs, trace.assignments, options), weights});
    if (budget_bytes_ == 0) return;
    if (kCountsPart.is_built) {
      CachedPlan& added = plans_.front();
      added.counted = std::make_shared<PlanMemory>(memory_of(added.executable, false, weights, network_->source()));
    }
    ledger_.end_compiling(network_->source(), meter.peak_bytes());
  });
}

Executable& Session::forward_plan(const Tensors& inputs, const std::vector<std::string>& wanted,
                                  std::optional<Precision> precision) {
  const auto define = [&](Trace& trace) { return trace.lower(wanted); };
  return plan("forward " + key_of(wanted) + " of ", inputs, define, precision);
}

std::vector<Tensor> Session::run(Executable& plan, const Tensors& feeds, const CancelCheck& cancelled) {
  return plan.run(in_order(feeds), hooks(cancelled));
}

std::vector<Tensor> Session::run(const std::string& purpose, const Tensors& feeds, const Define& define,
                                 const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Watch watch(*this, cancelled);
  return run(plan(purpose, feeds, define), feeds, cancelled);
}

Tensors Session::run_graph(const Tensors& given, const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Watch watch(*this, cancelled);
  const Graph& graph = network_->graph();
  const Tensors feeds = conformed_inputs(graph, given);
  const auto is_cast = [](const Port& port) { return port.type && computed_type(*port.type) != *port.type; };
  if (std::ranges::any_of(graph.outputs, is_cast)) reserve_.output_copies = 1;
  const std::vector<Tensor> results = run(forward_plan(feeds, output_names(graph)), feeds, cancelled);
  Tensors outputs;
  for (size_t k = 0; k < results.size(); ++k) {
    outputs[graph.outputs[k].name] = results[k].cast(delivered_type(graph.outputs[k], results[k].dtype()));
  }
  return outputs;
}

RunHooks Session::hooks(const CancelCheck& cancelled) {
  admit_plan();
  // One plan's arena must not meet the variables that only another uses.
  if (spill_.has_started() && last_run_ != &plans_.front().executable) release_working_memory();
  last_run_ = &plans_.front().executable;
  if (!file_page_limit_) return {cancelled};
  return {[this, &cancelled] {
    if (process_residency().file_bytes.value_or(INT64_MAX) > *file_page_limit_) network_->source().release_all();
    return cancelled && cancelled();
  }};
}

void Session::admit_plan() {
  if (budget_bytes_ == 0 || plans_fit_) return;
  MemoryForecast need = measure();
  // Part of the reserve may be taken already, as the feeds, so it alone is no reason to drop a plan or to refuse.
  const MemoryReserve bare{.output_copies = reserve_.output_copies};
  while (need.least_bytes > budget_bytes_ && measure(bare).least_bytes > budget_bytes_) {
    if (plans_.size() == 1 && refuses_) refuse(need);
    if (plans_.size() == 1) break;
    plans_.pop_back();
    need = measure();
  }
  // Threads save more time than spilling and releasing pages cost.
  const int64_t workers =
      std::clamp<int64_t>((budget_bytes_ - need.least_bytes) / need.worker_bytes, 0, backend_->threads() - 1);
  backend_->use_threads(1 + workers);
  const int64_t room_bytes = budget_bytes_ - workers * need.worker_bytes;
  if (need.unspilled_bytes > room_bytes || spill_.has_started()) spill_.start();
  const int64_t spare_bytes = room_bytes - (spill_.has_started() ? need.least_bytes : need.unspilled_bytes);
  file_page_limit_.reset();
  if (need.roomy_bytes > room_bytes) file_page_limit_ = need.code_bytes + spare_bytes;
  plans_fit_ = true;
}

void Session::refuse(const MemoryForecast& need) {
  ledger_ = {};  // a smaller input may still fit
  fail(ErrorKind::Limit, "{}", need.shortfall(budget_bytes_, budget_option_));
}

void Session::set_budget(int64_t budget_bytes, const char* option) {
  if (budget_bytes < 0) fail("the memory budget ({}) is {}, but must be at least 0", option, budget_bytes);
  budget_bytes_ = budget_bytes;
  budget_option_ = option;
  if (budget_bytes == 0) return;
  release_working_memory();
  if (kCountsPart.is_built) start_bytes_ = starting_bytes();
  kind_ = Plans::FastIfTheyFit;
  backend_->use_threads(1);  // until a plan is admitted
}

void Session::reserve(const MemoryReserve& reserve) {
  reserve_ = reserve;
  plans_fit_ = false;
}

bool Session::try_reserve(int64_t size_bytes) {
  MemoryReserve larger = reserve_;
  larger.beside_runs_bytes += size_bytes;
  if (count(plans_.size(), larger).least_bytes > budget_bytes_ || measure(larger).least_bytes > budget_bytes_)
    return false;
  reserve(larger);
  return true;
}

MemoryForecast Session::count(size_t plans, const MemoryReserve& reserve) {
  if (!kCountsPart.is_built) return measure(reserve);
  MemoryDemand demand{{}, *backend_, network_->source(), spill_, reserve, budget_bytes_};
  for (const CachedPlan& cached : plans_) {
    if (demand.plans.size() < plans) demand.plans.push_back(*cached.counted);
  }
  return counted(demand, start_bytes_);
}

MemoryForecast Session::measure(const MemoryReserve& reserve) {
  MemoryDemand demand{{}, *backend_, network_->source(), spill_, reserve, budget_bytes_};
  const bool prepares = budget_bytes_ > 0;  // so that what the backend holds for a plan is measured
  make_room();
  for (CachedPlan& cached : plans_) {
    if (prepares) within_budget(budget_bytes_, budget_option_, "planning", [&] { cached.executable.prepare(); });
    demand.plans.push_back(memory_of(cached.executable, prepares, cached.weights, network_->source()));
  }
  release_working_memory();
  return ledger_.measured(demand);
}

bool Session::measures_within_budget() {
  try {
    return measure().least_bytes <= budget_bytes_;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Limit) throw;
    return false;
  }
}

void Session::release_working_memory() {
  backend_->release_memory();
  network_->source().release_all();
  spill_.drop_pages();
  last_run_ = nullptr;
  if (budget_bytes_ > 0) trim_heap();
}

void Session::make_room() {
  if (budget_bytes_ > 0) release_working_memory();
}

void Session::require_room(int64_t size_bytes) {
  if (budget_bytes_ == 0) return;
  const MemoryForecast need = measure({.between_runs_bytes = size_bytes, .output_copies = reserve_.output_copies});
  if (need.least_bytes > budget_bytes_) refuse(need);
}

void Session::release_memory() {
  forget_plans();
  forget_compiling();
  release_working_memory();
}

void Session::stand_aside() {
  if (budget_bytes_ > 0) spill_.start();
  release_memory();
}

DType delivered_type(const Port& port, DType computed) {
  return port.type && computed_type(*port.type) == computed ? *port.type : computed;
}

std::string key_of(const std::vector<std::string>& names) {
  std::string key;
  for (const std::string& name : names) key += text("{}:{}", name.size(), name);
  return key;
}

void stop_if(const CancelCheck& cancelled) {
  if (cancelled && cancelled()) fail(ErrorKind::Cancelled, "cancelled");
}

}  // namespace regio
