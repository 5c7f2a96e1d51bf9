// The passes in their order.
#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {
namespace {

struct Compilation {
  Program& program;
  Backend& backend;
  const CompileOptions& options;
};

struct Pass {
  std::string_view name;
  bool CompileOptions::*enabled;  ///< Null for a pass that always runs.
  void (*run)(const Compilation& c);
};

/// The transforms of constant filters are folded, and the views that cut off overhanging tiles composed away.
void winograd_and_fold(const Compilation& c) {
  if (c.options.weights.is_low_memory() || !apply_winograd(c.program, c.backend.target())) return;
  CompileOptions as_laid_out = c.options;  // the pass has ordered the axes of constant filters
  as_laid_out.choose_layouts = false;
  if (c.options.fold_constants) fold_constants(c.program, c.backend, as_laid_out);
  if (c.options.compose_views) compose_views(c.program);
}

void prune_pass(const Compilation& c) { prune(c.program); }

constexpr Pass kPasses[] = {
    // Nothing is spent on what no result needs.
    {"prune", nullptr, prune_pass},
    // Before folding turns the weights' bytes into floats.
    {"integers", nullptr,
     [](const Compilation& c) {
       if constexpr (kBuildsIntegerProducts) find_integer_products(c.program, !c.options.weights.is_low_memory());
     }},
    // Early, so that every other pass finds plain constants, and no chains that compute them.
    {"fold", &CompileOptions::fold_constants,
     [](const Compilation& c) {
       fold_constants(c.program, c.backend, c.options);
       prune(c.program);
     }},
    // While accesses are still as simple as the rules wrote them, which keeps their boxes tight.
    {"narrow", &CompileOptions::narrow,
     [](const Compilation& c) {
       narrow(c.program);
       prune(c.program);
     }},
    // Before views are composed, which splits the loops that it matches.
    {"absorb", &CompileOptions::fuse,
     [](const Compilation& c) {
       rewrite_with_bodies(c.program, absorb_products);
       prune(c.program);
     }},
    // Before layouts, so that each reader sees where its elements really lie. The views that nothing reads any more
    // stay for now: gradients take their layouts from them.
    {"compose", &CompileOptions::compose_views, [](const Compilation& c) { compose_views(c.program); }},
    // All that follows decides by strides.
    {"layout", nullptr,
     [](const Compilation& c) {
       choose_layouts(c.program, c.options, c.backend.target());
       prune(c.program);
     }},
    // It moves a scale only where the product keeps its strides.
    {"simplify", &CompileOptions::simplify, [](const Compilation& c) { rewrite_with_bodies(c.program, simplify); }},
    // While each gradient is still one command.
    {"defer", nullptr,
     [](const Compilation& c) {
       if constexpr (kFastPathsPart.is_built) defer_gradients(c.program);
     }},
    // Before Winograd, which saves less of a rounded product. One that is computed again is then rounded alike.
    {"round", nullptr,
     [](const Compilation& c) {
       if constexpr (kMixedPart.is_built) {
         if (c.options.precision == Precision::Mixed) round_products(c.program, c.backend.target());
       }
     }},
    // It takes the window that is outermost in memory.
    {"winograd", &CompileOptions::winograd,
     [](const Compilation& c) {
       if (kFastPathsPart.is_built) winograd_and_fold(c);
       prune(c.program);
     }},
    // After all that changes which values the backward pass reads.
    {"recompute", &CompileOptions::recompute, [](const Compilation& c) { recompute(c.program); }},
    // After that, which decides what is kept.
    {"keep", nullptr,
     [](const Compilation& c) {
       if constexpr (kMixedPart.is_built) {
         if (c.options.precision == Precision::Mixed) round_kept_values(c.program);
       }
     }},
    // Last, since its partial sums would hide a product from the others.
    {"split", nullptr, [](const Compilation& c) { rewrite_with_bodies(c.program, split_long_sums); }},
};

void rewrite_through(const Pass& last, const Compilation& c) {
  for (const Pass& pass : std::span(std::begin(kPasses), &last + 1)) {
    if (pass.enabled != nullptr && !(c.options.*pass.enabled)) continue;
    pass.run(c);
    if (c.options.after_pass) c.options.after_pass(pass.name, c.program);
  }
}

Plan scheduled(const Program& program, const CompileOptions& options, const Target& target) {
  std::vector<Step> steps = schedule(program, options.fuse, target);
  if constexpr (kBuildsAttention) spread_live_ranges(program, steps);
  const int64_t band_bytes = options.band_bytes.value_or(target.band_bytes);
  if (band_bytes > 0) steps = form_bands(program, std::move(steps), band_bytes);
  Plan plan = place(program, std::move(steps));
  plan.spared_flops = program.spared_flops;
  return plan;
}

/// Only a finished plan shows what fusion, bands and packing leave of a saving. So each try asks for what the one
/// before fell short of, and the last for all there is.
Plan within_arena_target(const Program& program, const CompileOptions& options, const Target& target) {
  constexpr int kTries = 3;
  Plan best = scheduled(program, options, target);
  const int64_t target_bytes = options.arena_target_bytes.value_or(best.arena_bytes);
  int64_t saved_bytes = 0;
  for (int attempt = 1; attempt <= kTries && best.arena_bytes > target_bytes; ++attempt) {
    const bool asks_for_all = attempt == kTries || target_bytes <= 0;
    saved_bytes = asks_for_all ? INT64_MAX : saved_bytes + attempt * (best.arena_bytes - target_bytes);
    Program lean = program;
    if (!checkpoint(lean, saved_bytes)) break;
    if (options.after_pass) options.after_pass("checkpoint", lean);
    Plan plan = scheduled(lean, options, target);
    if (plan.arena_bytes < best.arena_bytes) best = std::move(plan);
    if (asks_for_all) break;
  }
  return best;
}

}  // namespace

Plan plan_for(Program& program, Backend& backend, const CompileOptions& options) {
  rewrite_through(std::span(kPasses).back(), {program, backend, options});
  Plan plan = within_arena_target(program, options, backend.target());
  verify(plan);
  return plan;
}

Program program_after(std::string_view pass, Program program, Backend& backend, const CompileOptions& options) {
  const Pass* last = std::ranges::find(kPasses, pass, &Pass::name);
  if (last == std::end(kPasses)) {
    std::string names;
    for (const Pass& each : kPasses) names += text("{}{}", names.empty() ? "" : ", ", each.name);
    fail("there is no pass \"{}\". Choose one of {}", pass, names);
  }
  rewrite_through(*last, {program, backend, options});
  return program;
}

}  // namespace regio
