// Builds the raster primitive, and the commands that only carry a gradient's replacement.
#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/clip.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// Checks an access, leaving the axes that are looked up to the run.
void require_access_inside(const Builder& builder, const Access& access, Shape shape, const Loops& loops) {
  for (const Lookup& lookup : access.lookups) {
    if (lookup.axis < 0 || lookup.axis >= std::ssize(access.at) || access.at.size() != shape.size()) {
      fail("axis {} is outside shape {}", lookup.axis, to_string(shape));
    }
    require_inside(lookup.at, builder.program().values[lookup.table].shape, loops, {});
    shape[lookup.axis] = 1;
  }
  require_inside(access.at, shape, loops, {});
}

/// The piece as copies without guards.
void append_copies(const Shape& shape, const Piece& piece, std::vector<Copy>& copies) {
  const Builder& builder = piece.source.value.builder();
  const Copy entire{Access{piece.source.value.id(), piece.source.at, piece.source.lookups},
                    Access{kNoValue, piece.at, piece.lookups}, piece.combine, piece.condition};
  Loops loops = loops_of(entire);
  for (const Guard& guard : piece.source.guards) collect_loops(guard.index, loops);
  for (const Box& box : clip(loops, effective(piece.source.guards))) {
    Copy copy = entire;
    for_each_index(copy, [&](Index& index) {
      index = index.simplified().mapped([&](const Loop& loop) {
        const size_t k = std::ranges::find(loops, loop) - loops.begin();
        return Index(Loop{loop.id, box.end[k] - box.begin[k]}).simplified() + box.begin[k];
      });
    });
    const Loops clipped = loops_of(copy);
    require_access_inside(builder, copy.source, piece.source.value.shape(), clipped);
    require_access_inside(builder, copy.target, shape, clipped);
    if (copy.condition) {
      const Access& tested = copy.condition->operand;
      require_access_inside(builder, tested, builder.program().values[tested.value].shape, clipped);
    }
    copies.push_back(std::move(copy));
  }
}

bool writes_once(const Copy& copy) {
  return copy.target.lookups.empty() && is_injective(copy.target.at, loops_of(copy));
}

/// Whether the targets' bounding boxes are apart. Many copies are only recognised as a row along one axis.
bool lie_apart(const std::vector<Copy>& copies) {
  constexpr size_t kMostPairwise = 32;
  const size_t rank = copies.front().target.at.size();
  const auto before = [&](size_t a, size_t b, size_t axis) {
    return copies[a].target.at[axis].max() < copies[b].target.at[axis].min();
  };
  for (size_t axis = 0; axis < rank; ++axis) {
    bool rising = true;
    bool falling = true;
    for (size_t i = 1; i < copies.size(); ++i) {
      rising &= before(i - 1, i, axis);
      falling &= before(i, i - 1, axis);
    }
    if (rising || falling) return true;
  }
  if (copies.size() > kMostPairwise) return false;
  for (size_t a = 0; a < copies.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      bool apart = false;
      for (size_t axis = 0; axis < rank; ++axis) apart |= before(a, b, axis) || before(b, a, axis);
      if (!apart) return false;
    }
  }
  return true;
}

/// Works out whether the raster needs zeros first, and turns sums onto untouched zeros into assignments.
Raster classified(std::vector<Copy> copies, int64_t size) {
  const bool disjoint = std::ranges::all_of(copies, writes_once) && lie_apart(copies);
  const size_t untouched = disjoint ? copies.size() : writes_once(copies.front()) ? 1 : 0;
  int64_t assigned = 0;
  for (Copy& copy : std::span(copies).first(untouched)) {
    if (copy.combine == Combine::Sum && !copy.condition) copy.combine = Combine::Assign;
    if (copy.combine == Combine::Assign && !copy.condition) assigned += element_count(extents_of(loops_of(copy)));
  }
  return {std::move(copies), assigned != size, disjoint};
}

/// A value of its own that equals `y`, to hang a gradient's replacement on.
Value overridden(Value y, const Values& inputs, GradientFunction function, const std::string& obstacle) {
  if (y.size() == 0) return y;
  const Indices i = indices(y.shape());
  const Raster identity{{{Access{y.id(), i}, Access{kNoValue, i}}}, false, true};
  const Value alias = y.builder().emit({identity}, {{y.dtype(), y.shape()}}, false).front();
  GradientOverride replacement{{}, std::move(function), obstacle};
  for (const Value& input : inputs) replacement.inputs.push_back(input.id());
  y.builder().override_gradient(alias, std::move(replacement));
  return alias;
}

}  // namespace

Piece Piece::indexed(int64_t axis, const Element& position) const {
  Piece result = *this;
  axis = normalized_axis(axis, std::ssize(at));
  result.at[axis] = 0;
  result.lookups.push_back(lookup_of(axis, position));
  result.source = source.guard(position.guards);
  return result;
}

Piece whole(Value x) {
  const Indices i = indices(x.shape());
  return {x(i), i};
}

Value assemble(const Shape& shape, const std::vector<Piece>& pieces) {
  if (pieces.empty()) fail("there is nothing to put together");
  Builder& builder = pieces.front().source.value.builder();
  const DType type = pieces.front().source.value.dtype();
  const int64_t size = element_count(shape);
  std::vector<Copy> copies;
  for (const Piece& piece : pieces) {
    if (piece.source.value.dtype() != type) {
      fail("cannot join {} with {}", to_string(type), to_string(piece.source.value.dtype()));
    }
    if (size != 0) append_copies(shape, piece, copies);
  }
  if (size == 0) return empty_value(builder, type, shape);
  if (copies.empty()) return full(builder, shape, 0, type);

  const Command command{classified(std::move(copies), size)};
  if (const Copy* view = view_of(command)) {
    const Value source(&builder, view->source.value);
    if (source.shape() == shape && same_coordinates(view->source.at, view->target.at)) return source;
  }
  return builder.emit(command, {{type, shape}}).front();
}

Value raster(const Indices& out, const Element& source) {
  require_dense(out);
  if (element_count(extents_of(out)) != 0 && !without(loops_of(source), loops_of(out)).empty()) {
    fail("a copy's source uses a loop that its result does not have");
  }
  return assemble(extents_of(out), {{source, out}});
}

Values host(const std::string& name, const Values& inputs, const std::vector<Builder::Result>& outputs,
            HostFunction function) {
  ensure(!inputs.empty() && !outputs.empty(), "a host step has inputs and outputs");
  Host step{name, std::move(function), {}, std::vector<ValueId>(outputs.size())};
  for (const Value& input : inputs) step.inputs.push_back(input.id());
  return inputs.front().builder().emit({std::move(step)}, outputs, false);
}

Value with_gradient(Value y, const Values& inputs, GradientFunction function) {
  return overridden(y, inputs, std::move(function), "");
}

Value stop_gradient(Value x) { return overridden(x, {}, {}, ""); }

Value without_gradient(Value y, const Values& inputs, const std::string& obstacle) {
  return overridden(y, inputs, {}, obstacle);
}

}  // namespace regio
