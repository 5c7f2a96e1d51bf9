// The passes. pipeline.cpp has their order.
#pragma once

#include "geometry/passes/compile.hpp"

namespace regio {

/// Runs them all.
Plan plan_for(Program& program, Backend& backend, const CompileOptions& options);

/// Lets products and pools of dequantised bytes read the bytes. Products of floats stay unless the backend
/// `packs_weights`.
void find_integer_products(Program& program, bool packs_weights);

/// Keeps large integer weights that are dequantised as encoded constants. Folding starts with this.
void encode_constants(Program& program);

/// Makes a constant of what depends on constants alone, unless the result would be much larger than they are.
void fold_constants(Program& program, Backend& backend, const CompileOptions& options);

/// Leaves out the parts of values that nothing reads, and those of gradients that are zero.
void narrow(Program& program);

/// Applies identities that save a pass over memory or over a tile.
void simplify(Program& program);

/// Makes a sum take the two factors of a multiplication that nothing else reads, so that it is never stored.
void absorb_products(Program& program);

/// Lets the readers of a view read its source, so that most copies vanish.
void compose_views(Program& program);
/// Does so for one factor of a reduction, if its coordinates allow.
void read_factor_through(const Copy& view, Command& command, size_t factor);

/// Gives every value an order of axes in memory, and adds copies where a boundary or a kernel needs another.
void choose_layouts(Program& program, const CompileOptions& options, const Target& target);

/// Drops the commands that no output and no update needs.
void prune(Program& program);

/// Applies a pass to the program, and to the body of each scan as if that were a program. The pass must keep the names
/// of the outputs.
void rewrite_with_bodies(Program& program, void (*pass)(Program&));

/// Computes the gradients of weights last where they take far more room than their factors.
void defer_gradients(Program& program);

/// Halves the products of a three-tap window along each of two axes, where that outweighs the transforms. Returns
/// whether it did anywhere.
bool apply_winograd(Program& program, const Target& target);

/// Lets the products round their factors where that saves time.
void round_products(Program& program, const Target& target);
/// The time of a product with rounded factors, as a share of that in float32.
double rounded_share(const Program& program, const Reduce& reduce, const Target& target);

/// Keeps activations for the backward pass in 16 bits, where all that reads them there bears the rounding.
void round_kept_values(Program& program);

/// Computes cheap values again in the backward pass where their operands are kept anyway.
void recompute(Program& program);

/// Runs segments of the forward pass again in the backward pass, so that about `saved_bytes` less are held at the peak,
/// or as much less as can be. Returns whether that changed anything.
bool checkpoint(Program& program, int64_t saved_bytes);

/// Cuts long sums with few results into a fixed number of parts, which threads can share.
void split_long_sums(Program& program);

/// Flattens commands into steps, fusing those that walk memory alike.
std::vector<Step> schedule(const Program& program, bool fuse, const Target& target);

/// Confines the steps that lead to a sum over a live range to that range, where nothing reads more of their results.
void spread_live_ranges(const Program& program, std::vector<Step>& steps);

/// Joins steps that pass large tensors to each other into steps that run band by band.
std::vector<Step> form_bands(const Program& program, std::vector<Step> steps, int64_t band_bytes);

/// Gives every buffer that the steps touch its storage.
Plan place(const Program& program, std::vector<Step> steps);

/// Proves that each step stays inside its buffers, and that no element of a parallel step has two writers.
void verify(const Plan& plan);

}  // namespace regio
