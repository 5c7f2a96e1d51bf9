// How a training step is cut to save memory, and to meet the budget.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {
namespace {

/// The size of as many micro-batches as `size` gives, but even ones.
int64_t evened(int64_t size, int64_t rows) { return ceil_div(rows, ceil_div(rows, size)); }

}  // namespace

/// Weights are loaded, kept and saved one at a time: as read, in row-major order or merged, and in the file's type.
int64_t TrainStep::saving_bytes() const {
  const Tensors& stored = tuning_.network->graph().initializers;
  int64_t largest = 0;
  int64_t checkpoint_bytes = 0;
  for (const Parameter& parameter : state_.parameters) {
    const Variable& weight = *parameter.weight;
    checkpoint_bytes += weight.size_bytes() * (2 + std::ssize(parameter.moments));
    largest = std::max(largest, parameter.stored.size_bytes() + (weight.lies_row_major() ? 0 : weight.size_bytes()));
  }
  for (const LoraSite& site : tuning_.network->tuned().adapters) {
    if (!site.weight.is_editable()) continue;
    const Tensor& base = stored.at(site.weight.name);
    largest = std::max(largest, 2 * base.size() * element_bytes(computed_type(base.dtype())));
  }
  // A checkpoint is read back through a mapping of its own.
  constexpr int64_t kMappedAtOnceBytes = 4 << 20;
  return largest + (options_.checkpoint_directory.empty() ? 0 : std::min(checkpoint_bytes, kMappedAtOnceBytes));
}

bool TrainStep::update_facts(const Objective& objective, const Minibatch& batch) {
  const ModelFacts& facts = probe_.facts(batch.inputs, objective.values());
  const bool has_changed = facts.mixing.kind != mixing_.kind || facts.efficient_rows != efficient_rows_;
  mixing_ = facts.mixing;
  efficient_rows_ = facts.efficient_rows;
  return has_changed;
}

void TrainStep::set_micro_batch(int64_t size, const Objective& objective) {
  const bool singly = mixing_.kind == Mixing::Range && !mixes_examples(objective);
  const BatchLayout& layout = session_.batch_layout();
  const bool is_free = layout.fixed_size == 0 && !singly;
  micro_batching_ = is_free ? MicroBatching{size} : micro_batching_of(layout, singly);
  always_accumulates_ = singly || (is_free && size > 0);
}

int64_t TrainStep::free_micro_batch(const Objective& objective, const Minibatch& batch) const {
  if (efficient_rows_ == 0 || mixes_examples(objective)) return 0;
  const bool was_chosen = stage().memory && stage().memory->budget_bytes == 0;
  if (was_chosen) return stage().memory->micro_batch;
  const int64_t parts = batch.rows / efficient_rows_;
  return parts > 1 ? ceil_div(batch.rows, parts) : 0;
}

MemoryForecast TrainStep::forecast_with(int64_t size, const Objective& objective, const Minibatch& batch,
                                        const Workload& workload) {
  set_micro_batch(size, objective);
  const bool is_free = session_.batch_layout().fixed_size == 0 && !micro_batching_.singly;
  if (is_free && workload.pads && !in_groups_ && options_.memory_budget_bytes > 0 && !mixes_examples(objective))
    micro_batching_ = {size == 0 ? batch.rows : size, true};
  session_.forget_plans();
  gradient_plan(objective, batch);
  if (accumulates(batch)) update_plan(objective);
  const MicroBatch first = micro_batching_.cut(batch.rows)[0];
  if (workload.evaluates) evaluation_plan(session_, objective, batch.feeds(session_.batch_layout(), first));

  // A micro-batch shares the batch's memory, unless it is padded or an input's examples do not come first.
  const auto is_strided = [](const auto& input) { return input.second > 0; };
  const bool copies = micro_batching_.size > 1 || std::ranges::any_of(session_.batch_layout().input_axes, is_strided);
  const int64_t example_bytes = (total_bytes(batch.inputs) + total_bytes(batch.targets.feeds)) / batch.rows;
  session_.reserve({std::max(workload.reading_bytes, copies ? example_bytes * first.rows : 0), saving_bytes()});
  return session_.forecast();
}

MemoryChoice TrainStep::fit_budget(const Objective& objective, const Minibatch& batch, const Workload& workload,
                                   MemoryForecast& need) {
  const int64_t budget = options_.memory_budget_bytes;
  const bool is_divisible = session_.batch_layout().fixed_size == 0 && !mixes_examples(objective);
  const bool may_cut = batch.rows > 1 && is_divisible && mixing_.kind != Mixing::Range;
  std::optional<MemoryChoice> compiled;
  const auto choose = [&](int64_t size, int64_t arena_target) {
    if (compiled && compiled->micro_batch == size && compiled->arena_target_bytes == arena_target) return *compiled;
    session_.set_arena_target(arena_target < 0 ? std::nullopt : std::optional(arena_target));
    need = forecast_with(size, objective, batch, workload);
    return compiled.emplace(MemoryChoice{budget, size, arena_target});
  };

  if (budget == 0) return choose(free_micro_batch(objective, batch), kNoArenaTarget);

  // The smallest micro-batch comes first, so that a refusal has compiled nothing larger.
  const int64_t smallest = may_cut ? 1 : 0;
  choose(smallest, kNoArenaTarget);
  const MemoryForecast plain = need;
  if (const auto& earlier = stage().memory; earlier && earlier->budget_bytes == budget) {
    const MemoryChoice as_before = choose(may_cut ? earlier->micro_batch : 0, earlier->arena_target_bytes);
    if (need.least_bytes <= budget) return as_before;
  }
  const int64_t aim = budget - kRunToRunBytes;  // what is chosen must fit again when the run is resumed

  if (plain.least_bytes > aim) {
    const MemoryChoice leanest = choose(smallest, 0);
    if (need.least_bytes >= aim) return leanest;
    const MemoryChoice relaxed = choose(smallest, need.arena_bytes + aim - need.least_bytes);
    return need.least_bytes <= aim ? relaxed : choose(smallest, 0);
  }

  // Larger micro-batches are faster, but not by what spilling costs. Memory grows about linearly with them.
  const int64_t spare_bytes = aim - plain.unspilled_bytes;
  for (int64_t size = batch.rows; may_cut && size > 1 && spare_bytes > 0;) {
    const MemoryChoice larger = choose(size == batch.rows ? 0 : size, kNoArenaTarget);
    const int64_t added_bytes = need.unspilled_bytes - plain.unspilled_bytes;
    if (added_bytes <= spare_bytes) return larger;
    const double share = static_cast<double>(spare_bytes) / static_cast<double>(added_bytes);
    size = evened(1 + static_cast<int64_t>(share * static_cast<double>(size - 1)), batch.rows);
  }
  return choose(smallest, kNoArenaTarget);
}

std::string TrainStep::shortfall(const MemoryForecast& least, const Objective& objective) const {
  const std::string why = model_mixes_examples() ? text(", since {} mixes their examples", mixing_.origin) : "";
  return least.shortfall(options_.memory_budget_bytes, "TrainOptions::memory_budget_bytes") +
         (mixes_examples(objective) ? text(", lower TrainOptions::batch_size (these batches cannot be cut{})", why)
                                    : "") +
         ", train fewer weights (Lora::rank, Trainables::head) or choose SGD with TrainOptions::optimizer";
}

void TrainStep::prepare(const Objective& objective, const Minibatch& batch, const Workload& workload) {
  const int64_t budget = options_.memory_budget_bytes;
  const int64_t batch_bytes = budget > 0 ? total_bytes(batch.inputs) : 0;
  const bool has_changed =
      update_facts(objective, batch) || workload.pads || (mixes_examples(objective) && accumulates(batch));
  if (std::exchange(in_groups_, workload.in_groups) != workload.in_groups) prepared_bytes_ = -1;
  if (prepared_bytes_ >= batch_bytes && !has_changed) return;
  if (budget > 0) {
    prepared_bytes_ = -1;  // should it fail
    MemoryForecast need;
    MemoryChoice choice = fit_budget(objective, batch, workload, need);
    if (need.least_bytes > budget) fail(ErrorKind::Limit, "{}", shortfall(need, objective));
    choice.skips_cache = stage().memory && stage().memory->budget_bytes == budget && stage().memory->skips_cache;
    stage().memory = choice;
  } else {
    const int64_t size = free_micro_batch(objective, batch);
    const int64_t earlier = micro_batching_.size;
    set_micro_batch(size, objective);
    if (micro_batching_.size != earlier) session_.forget_plans();
    if (session_.batch_layout().fixed_size == 0) stage().memory = MemoryChoice{0, size};
  }
  gradient_plan(objective, batch);
  prepared_bytes_ = batch_bytes;
  const bool is_forced = budget > 0 || session_.batch_layout().fixed_size > 0;
  if (!is_forced || !is_cut(batch) || micro_batching_.singly || micro_batching_.size == noted_size_) return;
  noted_size_ = micro_batching_.size;
  note(text("{}, so each batch of {} is computed {} at a time; the gradients add up to the same.",
            always_accumulates_ ? "The memory budget is tight" : "The file's batch size is fixed", batch.rows,
            micro_batching_.size));
}

StepCost TrainStep::dry_run(const Objective& objective, const Minibatch& batch, const Workload& workload) {
  const int64_t budget = options_.memory_budget_bytes;
  update_facts(objective, batch);
  MemoryForecast need;
  stage().memory = fit_budget(objective, batch, workload, need);
  const std::vector<MicroBatch> parts = micro_batching_.cut(batch.rows);
  StepCost cost{.peak_bytes = need.roomy_bytes, .micro_batch = parts[0].rows};
  if (budget > 0) cost.peak_bytes = std::clamp(budget, need.least_bytes, need.roomy_bytes);
  if (budget > 0 && need.least_bytes > budget) cost.blockers = {shortfall(need, objective)};
  cost.flops = flops_of(gradient_plan(objective, batch).plan()) * std::ssize(parts);
  if (accumulates(batch)) cost.flops += flops_of(update_plan(objective).plan());
  return cost;
}

}  // namespace regio
