// How a training step is cut to save memory, and to meet the budget.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/os/memory.hpp"
#include "core/os/pages.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/plan_memory.hpp"
#include "tools/libregio/train/class_features.hpp"
#include "tools/libregio/train/evaluation.hpp"
#include "tools/libregio/train/head_solver.hpp"
#include "tools/libregio/train/step.hpp"
#include "tools/libregio/train/two_passes.hpp"

namespace regio {
namespace {

/// The size of as many micro-batches as `size` gives, but even ones.
int64_t evened(int64_t size, int64_t rows) { return ceil_div(rows, ceil_div(rows, size)); }

/// Compiles a choice, and counts what it takes.
using CountChoice = std::function<MemoryForecast(const MemoryChoice&)>;

/// The fastest choice whose count fits, or else the leanest. Batches of `rows` may be cut; 1 stands for those that may
/// not. Unless `copies_pay`, what room there is goes to the micro-batches.
MemoryChoice fastest_choice(const MemoryChoice& ample, int64_t rows, bool copies_pay, const CountChoice& count) {
  // A measure varies, and what is chosen must fit again when the run is resumed.
  const int64_t budget = ample.budget_bytes - (kCountsPart.is_built ? 0 : kRunToRunBytes);
  if (kCountsPart.is_built && count(ample).roomy_bytes <= budget) return ample;

  MemoryChoice choice = ample;
  choice.is_ample = false;
  choice.is_fast = ample.is_fast && copies_pay;
  choice.micro_batch = rows > 1 ? 1 : 0;
  MemoryForecast smallest = count(choice);
  if (choice.is_fast && smallest.unspilled_bytes > budget) {
    choice.is_fast = false;
    smallest = count(choice);
  }
  if (smallest.least_bytes > budget) {
    choice.arena_target_bytes = 0;
    const MemoryForecast leanest = count(choice);
    if (leanest.least_bytes >= budget) return choice;
    MemoryChoice relaxed = choice;
    relaxed.arena_target_bytes = leanest.arena_bytes + budget - leanest.least_bytes;
    return count(relaxed).least_bytes <= budget ? relaxed : choice;
  }

  // Larger micro-batches are faster, but not by what spilling costs. Memory grows about linearly with them.
  const int64_t spare_bytes = budget - smallest.unspilled_bytes;
  for (int64_t size = rows; size > 1 && spare_bytes > 0;) {
    MemoryChoice larger = choice;
    larger.micro_batch = size == rows ? 0 : size;
    const int64_t added_bytes = count(larger).unspilled_bytes - smallest.unspilled_bytes;
    if (added_bytes <= spare_bytes) return larger;
    const double share = static_cast<double>(spare_bytes) / static_cast<double>(added_bytes);
    size = evened(1 + static_cast<int64_t>(share * static_cast<double>(size - 1)), rows);
  }
  return choice;
}

/// The moments of a table take memory only where rows are looked up, so a short run leaves much of them untouched.
int64_t untouched_moment_bytes(const TrainStep& step, const Plan& plan, int64_t runs_per_step) {
  const Recipe& recipe = step.recipe();
  const bool decays_into_moments = recipe.training.optimizer == Optimizer::Sgd && recipe.training.weight_decay != 0;
  int64_t steps = 0;
  for (const Stage& stage : recipe.stages) steps += stage.steps;
  const bool may_load_moments = !step.options().checkpoint_directory.empty();
  if (!kUnwrittenPagesAreFree || steps == 0 || decays_into_moments || may_load_moments) return 0;
  const std::map<const Variable*, int64_t> tables = looked_up_bytes(plan);
  int64_t total_bytes = 0;
  for (const Parameter& parameter : step.parameters()) {
    const auto table = tables.find(parameter.weight.get());
    if (table == tables.end()) continue;
    const int64_t size_bytes = parameter.weight->size_bytes();
    const int64_t step_bytes = table->second * runs_per_step;
    if (step_bytes > size_bytes / steps) continue;
    for (const auto& moment : parameter.moments)
      total_bytes += moment->is_sparse() ? size_bytes - steps * step_bytes : 0;
  }
  return total_bytes;
}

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
    const Tensor& base = stored.at(site.weight.name);
    // Requantising holds the old codes and the new, and their scales and zero points as floats.
    const int64_t merging_bytes =
        is_float(base.dtype()) ? 2 * base.size() * element_bytes(computed_type(base.dtype())) : 3 * base.size_bytes();
    largest = std::max(largest, merging_bytes);
  }
  // A checkpoint is read back through a mapping of its own.
  constexpr int64_t kMappedAtOnceBytes = 4 << 20;
  const std::optional<LinearHead>& head = tuning_.head;
  const auto is_solve = [](const Stage& stage) { return stage.method == Stage::Method::Solve; };
  if (kSolvingPart.is_built && head && std::ranges::any_of(recipe().stages, is_solve))
    largest = std::max(largest, solver_bytes(*this));
  if (head && options_.record_classes && !recipe().edits.classes.empty()) largest += record_bytes(*head);
  for (const auto& [key, value] : tuning_.network->network().metadata) largest += 3 * std::ssize(value);  // as copied
  return largest + kSmallShelfBytes +
         (options_.checkpoint_directory.empty() ? 0 : std::min(checkpoint_bytes, kMappedAtOnceBytes));
}

bool TrainStep::update_facts(const Objective& objective, const Minibatch& batch) {
  const ModelFacts& facts = probe_.facts(batch.inputs, objective.values());
  const bool has_changed = facts.mixing.kind != mixing_.kind || facts.efficient_rows != efficient_rows_;
  mixing_ = facts.mixing;
  efficient_rows_ = facts.efficient_rows;
  if constexpr (kEmbeddingsPart.is_built) {
    views_ = view_count(batch.inputs);
    loss_can_wait_ = objective.mixes_examples() && !model_mixes_examples() && tuning_.statistics.empty() &&
                     session_.batch_layout().fixed_size == 0 &&
                     reads_results_only(objective, recipe(), session_.network().graph(), facts);
    if (views_ > 1) session_.cache_plans(kPlansOfViews);
  }
  return has_changed;
}

void TrainStep::set_micro_batch(int64_t size, const Objective& objective) {
  const bool singly = mixing_.kind == Mixing::Range && !mixes_examples(objective);
  const BatchLayout& layout = session_.batch_layout();
  const bool is_free = layout.fixed_size == 0 && !singly;
  micro_batching_ = is_free ? MicroBatching{size} : micro_batching_of(layout, singly);
  // In one plan, views would share their random numbers, and many would take long to compile.
  constexpr int64_t kMostViewsInOnePlan = 3;
  const bool separates_views = kEmbeddingsPart.is_built && views_ > (mode() == Mode::Train ? 1 : kMostViewsInOnePlan);
  always_accumulates_ = singly || (is_free && size > 0) || separates_views;
}

int64_t TrainStep::free_micro_batch(const Objective& objective, const Minibatch& batch) const {
  if (efficient_rows_ == 0 || mixes_examples(objective) || objective.compares_views()) return 0;
  const bool was_chosen = stage().memory && stage().memory->budget_bytes == 0;
  if (was_chosen) return stage().memory->micro_batch;
  const int64_t parts = batch.rows / efficient_rows_;
  return parts > 1 ? ceil_div(batch.rows, parts) : 0;
}

void TrainStep::compile_for(const MemoryChoice& choice, const Objective& objective, const Minibatch& batch,
                            const Workload& workload) {
  set_micro_batch(choice.micro_batch, objective);
  const bool is_free = session_.batch_layout().fixed_size == 0 && !micro_batching_.singly;
  const bool is_tight = choice.budget_bytes > 0 && !choice.is_ample;
  if (is_free && workload.pads && !in_groups_ && is_tight && !mixes_examples(objective))
    micro_batching_ = {choice.micro_batch == 0 ? batch.rows : choice.micro_batch, true};
  const int64_t target = choice.arena_target_bytes;
  session_.set_arena_target(target < 0 ? std::nullopt : std::optional(target));
  session_.set_plans(is_tight && !choice.is_fast ? Plans::Lean : Plans::Fast);
  session_.forget_plans();
  gradient_plan(objective, batch);
  if (accumulates(batch)) update_plan(objective);
  const MicroBatch first = micro_batching_.cut(batch.rows)[0];
  if (workload.evaluates) plan_evaluation(session_, objective, batch, micro_batching_);

  // A micro-batch shares the batch's memory, unless it is padded or an input's examples do not come first.
  const auto is_strided = [](const auto& input) { return input.second > 0; };
  const bool copies = micro_batching_.size > 1 || std::ranges::any_of(session_.batch_layout().input_axes, is_strided);
  const int64_t batch_bytes = total_bytes(batch.inputs) + total_bytes(batch.targets.feeds) +
                              (takes_two_passes(objective, batch) ? 2 * result_bytes_ : 0);
  session_.reserve({std::max(workload.reading_bytes, copies ? batch_bytes / batch.rows * first.rows : 0),
                    saving_bytes(), batch_bytes});
  // Plans for other shapes may need other copies.
  if (choice.is_fast) session_.set_plans(Plans::FastIfTheyFit);
}

MemoryChoice TrainStep::fit_budget(const Objective& objective, const Minibatch& batch, const Workload& workload) {
  const int64_t budget = options_.memory_budget_bytes;
  const bool counts = kCountsPart.is_built && budget > 0;
  MemoryChoice ample{budget, free_micro_batch(objective, batch), kNoArenaTarget, false, counts, counts};
  // As without a budget. It comes first under any, so that the weights get the same layouts.
  session_.forget_compiling();
  compile_for(ample, objective, batch, workload);
  if (budget == 0) return ample;

  MemoryChoice compiled = ample;
  const auto count = [&](const MemoryChoice& choice) {
    if (std::exchange(compiled, choice) != choice) compile_for(choice, objective, batch, workload);
    return session_.count();
  };
  const auto with_start = [&](MemoryChoice choice) {
    choice.start_bytes = session_.start_bytes();
    return choice;
  };
  for (const Stage& each : recipe().stages) {
    if (counts && each.memory && each.memory->budget_bytes == budget && each.memory->start_bytes > 0)
      session_.set_start_bytes(each.memory->start_bytes);
  }
  const bool is_divisible = session_.batch_layout().fixed_size == 0 && can_cut(objective);
  const int64_t rows = is_divisible && mixing_.kind != Mixing::Range ? batch.rows : 1;
  if (std::optional<MemoryChoice> earlier = stage().memory; earlier && earlier->budget_bytes == budget) {
    const bool was_counted = std::exchange(earlier->start_bytes, 0) > 0;
    earlier->skips_cache = false;
    if (rows == 1 && !earlier->is_ample) earlier->micro_batch = 0;
    const bool still_fits = count(*earlier).least_bytes <= budget || !was_counted;
    if (still_fits && session_.measures_within_budget()) return was_counted ? with_start(*earlier) : *earlier;
  }

  // Layers that train have no copies, and two passes over few rows at a time are slow.
  const bool copies_pay = !objective.compares_views() || !recipe().edits.trains_body;
  // An app may have taken memory of its own since the start. Only then does a measure exceed its count.
  for (;; session_.set_start_bytes(session_.start_bytes() * 3 / 2)) {
    const MemoryChoice choice = fastest_choice(ample, rows, copies_pay, count);
    count(choice);
    if (!counts || choice.arena_target_bytes == 0 || session_.measures_within_budget()) return with_start(choice);
  }
}

std::string TrainStep::shortfall(const MemoryForecast& least, const Objective& objective) const {
  const std::string why = model_mixes_examples() ? text(", since {} mixes their examples", mixing_.origin) : "";
  return least.shortfall(options_.memory_budget_bytes, "TrainOptions::memory_budget_bytes") +
         (!can_cut(objective) ? text(", lower TrainOptions::batch_size (these batches cannot be cut{})", why) : "") +
         ", train fewer weights (Lora::rank, Trainables::head) or choose SGD with TrainOptions::optimizer";
}

void TrainStep::prepare(const Objective& objective, const Minibatch& batch, const Workload& workload) {
  const int64_t budget = options_.memory_budget_bytes;
  const int64_t batch_bytes = budget > 0 ? total_bytes(batch.inputs) : 0;
  const bool has_changed =
      update_facts(objective, batch) || workload.pads || (!can_cut(objective) && accumulates(batch));
  if (std::exchange(in_groups_, workload.in_groups) != workload.in_groups) prepared_bytes_ = -1;
  if (prepared_bytes_ >= batch_bytes && !has_changed) return;
  if (budget > 0) {
    prepared_bytes_ = -1;  // should it fail
    MemoryChoice choice = fit_budget(objective, batch, workload);
    const MemoryForecast need = session_.measure();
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
  // Before the arena fills, so that neither compiling nor what it has freed adds to the peak.
  gradient_plan(objective, batch);
  if (accumulates(batch)) update_plan(objective);
  trim_heap();
  prepared_bytes_ = batch_bytes;
  const bool is_forced = (budget > 0 && !stage().memory.value().is_ample) || session_.batch_layout().fixed_size > 0;
  const bool has_parts = micro_batching_.size > 0 && micro_batching_.size < batch.rows;
  if (!is_forced || !has_parts || micro_batching_.singly || micro_batching_.size == noted_size_) return;
  noted_size_ = micro_batching_.size;
  note(text("{}, so each batch of {} is computed {} at a time; the gradients add up to the same.",
            always_accumulates_ ? "The memory budget is tight" : "The file's batch size is fixed", batch.rows,
            micro_batching_.size));
}

StepCost TrainStep::dry_run(const Objective& objective, const Minibatch& batch, const Workload& workload) {
  const int64_t budget = options_.memory_budget_bytes;
  update_facts(objective, batch);
  stage().memory = fit_budget(objective, batch, workload);
  trim_heap();  // as `prepare` does
  const MemoryForecast need = session_.measure();
  const int64_t roomy_bytes = need.roomy_bytes + (session_.backend().threads() - 1) * need.worker_bytes;
  const std::vector<MicroBatch> parts = micro_batching_.cut(batch.rows);
  StepCost cost{.peak_bytes = roomy_bytes, .micro_batch = parts[0].rows};
  cost.peak_bytes -= untouched_moment_bytes(*this, gradient_plan(objective, batch).plan(), std::ssize(parts));
  if (budget > 0) cost.peak_bytes = std::max(need.least_bytes, std::min(budget, roomy_bytes));
  if (budget > 0 && need.least_bytes > budget) cost.blockers = {shortfall(need, objective)};
  cost.flops = flops_of(gradient_plan(objective, batch).plan()) * std::ssize(parts);
  if (takes_two_passes(objective, batch))
    cost.flops += cost.flops * (4 * views_ - 3) / 3;  // as if all views were alike
  if (accumulates(batch)) cost.flops += flops_of(update_plan(objective).plan());
  return cost;
}

}  // namespace regio
