#include "geometry/passes/compile.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/slice.hpp"
#include "geometry/passes/assumptions.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

std::vector<Builder::Result> kinds_of(const Program& program, const std::vector<ValueId>& values) {
  std::vector<Builder::Result> kinds;
  kinds.reserve(values.size());
  for (const ValueId value : values) kinds.push_back({program.values[value].type, program.values[value].shape});
  return kinds;
}

bool have_kinds(std::span<const Tensor> tensors, const std::vector<Builder::Result>& kinds) {
  return std::ranges::equal(tensors, kinds, [](const Tensor& tensor, const Builder::Result& kind) {
    return tensor.dtype() == kind.type && tensor.shape() == kind.shape;
  });
}

}  // namespace

Program extract(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments) {
  std::vector<ValueId> roots = builder.program().inputs;
  for (const Value& output : outputs) roots.push_back(output.id());
  for (const auto& [variable, value] : assignments) {
    ensure(builder.program().values[variable.id()].role == Role::Variable, "only variables are assigned");
    ensure(variable.shape() == value.shape() && variable.dtype() == value.dtype(), "an update fits its variable");
    roots.push_back(variable.id());
    roots.push_back(value.id());
  }
  ProgramSlice slice = slice_of(builder, roots, [](ValueId) { return false; });
  auto root = slice.roots.begin();
  for (size_t i = 0; i < builder.program().inputs.size(); ++i) slice.program.inputs.push_back(*root++);
  for (size_t i = 0; i < outputs.size(); ++i) slice.program.outputs.push_back(*root++);
  for (; root != slice.roots.end(); root += 2) slice.program.updates.push_back({root[0], root[1]});
  return std::move(slice.program);
}

std::vector<Tensor> run_once(Program program, Backend& backend, bool choose_layouts, const WeightStore& weights) {
  CompileOptions options{.choose_layouts = choose_layouts, .weights = weights.low_memory()};
  options.fold_constants = false;
  return Executable(std::move(program), backend, options).run({});
}

Executable::Executable(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments,
                       const CompileOptions& options)
    : Executable(extract(builder, outputs, assignments), builder.backend(), options) {
  if (!builder.assumed_values().empty()) assumptions_ = std::make_shared<Assumptions>(builder, options);
}

Executable::Executable(Program program, Backend& backend, const CompileOptions& options)
    : backend_(&backend),
      weights_(options.weights),
      inputs_(kinds_of(program, program.inputs)),
      outputs_(kinds_of(program, program.outputs)),
      plan_(std::make_shared<Plan>(plan_for(program, backend, options))) {}

void Executable::prepare() {
  if (!prepared_) prepared_ = backend_->prepare(plan_, weights_);
  if (assumptions_) assumptions_->prepare();
}

std::vector<std::string> Executable::runner_names() {
  prepare();
  return prepared_->runner_names();
}

bool Executable::accepts(std::span<const Tensor> inputs) const {
  return have_kinds(inputs, inputs_) && (!assumptions_ || assumptions_->hold_for(inputs));
}

std::vector<Tensor> Executable::new_outputs() const {
  std::vector<Tensor> outputs;
  for (const Builder::Result& kind : outputs_) outputs.emplace_back(kind.type, kind.shape);
  return outputs;
}

void Executable::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks) {
  if (!have_kinds(inputs, inputs_) || !have_kinds(outputs, outputs_)) {
    fail("the tensors do not have the types and shapes that the plan was made for");
  }
  // Not `prepare`: the assumptions need no plan until other data comes.
  if (!prepared_) prepared_ = backend_->prepare(plan_, weights_);
  prepared_->run(inputs, outputs, hooks);
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs, const RunHooks& hooks) {
  std::vector<Tensor> outputs = new_outputs();
  run_into(inputs, outputs, hooks);
  return outputs;
}

}  // namespace regio
