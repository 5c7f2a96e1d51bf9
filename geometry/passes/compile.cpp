#include "geometry/passes/compile.hpp"

#include <algorithm>
#include <cstring>

#include "core/text.hpp"
#include "geometry/builder/slice.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

Plan plan_for(Program& program, Backend& backend, const CompileOptions& options) {
  prune(program);
  if (options.fold_constants) fold_constants(program, backend, options);
  prune(program);
  if (options.narrow) narrow(program);
  if (options.fuse) absorb_products(program);
  prune(program);
  if (options.compose_views) compose_views(program);
  choose_layouts(program, options);  // before the composed views are pruned: gradients take their layouts from them
  prune(program);
  if (options.simplify) simplify(program);
  if (options.winograd && options.expand_constants && apply_winograd(program)) {
    CompileOptions as_laid_out = options;  // the pass has ordered the axes of constant filters
    as_laid_out.choose_layouts = false;
    if (options.fold_constants) fold_constants(program, backend, as_laid_out);
    if (options.compose_views) compose_views(program);
    prune(program);
  }
  if (options.recompute) recompute(program);
  split_long_sums(program);
  std::vector<Step> steps = schedule(program, options.fuse);
  if (options.band_bytes > 0) steps = form_bands(program, std::move(steps), options.band_bytes);
  Plan plan = place(program, std::move(steps), backend.threads());
  verify(plan, backend.threads());
  return plan;
}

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

std::vector<Tensor> run_once(Program program, Backend& backend, bool choose_layouts) {
  CompileOptions options{.choose_layouts = choose_layouts};
  options.fold_constants = options.expand_constants = options.winograd = false;
  return Executable(std::move(program), backend, options).run({});
}

Executable::Executable(const Builder& builder, const Values& outputs, const std::vector<Assignment>& assignments,
                       const CompileOptions& options)
    : Executable(extract(builder, outputs, assignments), builder.backend(), options) {
  assumed_inputs_ = builder.assumed_inputs();
  single_use_ = builder.assumes_variables();
}

Executable::Executable(Program program, Backend& backend, const CompileOptions& options)
    : backend_(&backend),
      prepare_options_{options.expand_constants, options.release_pages},
      inputs_(kinds_of(program, program.inputs)),
      outputs_(kinds_of(program, program.outputs)),
      plan_(std::make_shared<Plan>(plan_for(program, backend, options))) {
  for (const Buffer& buffer : plan_->buffers) {
    if (buffer.storage == Storage::Constant) constant_bytes_ += buffer.constant.size_bytes();
  }
}

bool Executable::accepts(std::span<const Tensor> inputs) const {
  if ((single_use_ && prepared_) || !have_kinds(inputs, inputs_)) return false;
  return std::ranges::all_of(assumed_inputs_, [&](const auto& assumed) {
    const Tensor& contents = assumed.second;
    return contents.size() == 0 ||
           std::memcmp(inputs[assumed.first].data(), contents.data(), contents.size_bytes()) == 0;
  });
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
  if (!prepared_) prepared_ = backend_->prepare(plan_, prepare_options_);
  prepared_->run(inputs, outputs, hooks);
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs, const RunHooks& hooks) {
  std::vector<Tensor> outputs = new_outputs();
  run_into(inputs, outputs, hooks);
  return outputs;
}

}  // namespace regio
