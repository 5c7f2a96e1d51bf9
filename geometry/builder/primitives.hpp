// The primitives, as rules state them: which element goes where.
//
// An `out` list gives the result's coordinates. Each entry is one loop, or a `merge` of loops, and its extent is that
// of the axis. An access that can leave its tensor, and has no guard against it, is refused.
#pragma once

#include "geometry/builder/builder.hpp"

namespace regio {

/// result(out) = source, or 0 where a guard fails.
Value raster(const Indices& out, const Element& source);

/// A piece of a raster: result(at) is combined with `source`, at each point that passes the source's guards.
struct Piece {
  Element source;
  Indices at;
  Combine combine = Combine::Assign;
  std::vector<Lookup> lookups;
  std::optional<Condition> condition;

  /// With the target's coordinate of `axis` taken from an integer element, as in Element::indexed.
  Piece indexed(int64_t axis, const Element& position) const;
};

/// Takes the coordinate of `axis` from an integer element.
Lookup lookup_of(int64_t axis, const Element& position);

/// All of `x`, at its own coordinates: the first piece of a raster that edits a tensor.
Piece whole(Value x);
/// Starts from zeros and applies the pieces in order. Only assignments and sums have a gradient.
Value assemble(const Shape& shape, const std::vector<Piece>& pieces);

/// Applies a function, broadcasting the operands as NumPy does. Their types must agree.
Value apply(Op op, const std::vector<Operand>& operands);
/// result(out) = op(operands).
Value apply(Op op, const Indices& out, const std::vector<Element>& operands);
Value cast(Value x, DType type);

/// result(out) = the combination of `x` over the loops of `over`, skipping guarded points. With no point left it is
/// the combination's identity. Tied extremes share the gradient evenly.
Value reduce(Combine combine, const Indices& out, const Indices& over, const Element& x);
/// result(out) = the sum of a * b over the loops of `over`: every matrix product and convolution.
Value contract(const Indices& out, const Indices& over, const Element& a, const Element& b);
/// The result of a reduction over one loop, with the promise of Reduce::live.
Value with_live_range(Value reduced, const LiveRange& live);

struct Extreme {
  Value value;   ///< Its gradient goes to the winner alone.
  Value winner;  ///< merge(over) at the first extreme, where NaN wins, in the smallest integer type that holds it.
};
/// A reduction by Combine::Max or Combine::Min that also says where the extreme is.
Extreme extreme(Combine combine, const Indices& out, const Indices& over, const Element& x);

/// Starts from zeros and, at every point of the factors' loops, adds their product (of one or two) to result(at).
/// Points may meet in one element; those outside `shape` are dropped. This is a transposed convolution.
Value scatter_sum(const Shape& shape, const Indices& at, const std::vector<Element>& factors,
                  const Loops& repeated = {});

/// Restates an adding piece whose points may meet as pieces in which they do not: loops that the target ignores are
/// summed first, and a sliding window becomes one piece for each of its offsets. The loops of `repeated` count as
/// points even where nothing names them; those of `offsets` become separate pieces in any case.
std::vector<Piece> scatter_pieces(const Shape& shape, Piece piece, const Loops& repeated = {},
                                  const Loops& offsets = {});

/// A step that the primitives cannot say. `function` fills outputs of the given types and shapes.
Values host(const std::string& name, const Values& inputs, const std::vector<Builder::Result>& outputs,
            HostFunction function);

/// `y`, with the gradient that `function` gives for `inputs` in place of the derived one.
Value with_gradient(Value y, const Values& inputs, GradientFunction function);
/// `x`, as a constant for differentiation. Only where the true derivative through it is zero or cancels.
Value stop_gradient(Value x);
/// `y`, which depends on `inputs` in a way that has no gradient. Training through it is refused with `obstacle`.
Value without_gradient(Value y, const Values& inputs, const std::string& obstacle);

}  // namespace regio
