// Sums whose points meet in one element of the result, restated so that each element has one writer.
#include <algorithm>

#include "core/arithmetic.hpp"
#include "geometry/builder/element.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// Beyond this many offsets a window stays one region, which the executor then walks on one thread.
constexpr int64_t kMostOffsets = 4096;

void substitute(Indices& list, const Loop& loop, const Index& replacement) {
  for (Index& index : list) index = index.substituted(loop, replacement);
}

void substitute(Element& element, const Loop& loop, const Index& replacement) {
  substitute(element.at, loop, replacement);
  for (Lookup& lookup : element.lookups) substitute(lookup.at, loop, replacement);
  for (Guard& guard : element.guards) guard.index = guard.index.substituted(loop, replacement);
}

Piece at_offset(Piece piece, const Loop& loop, int64_t offset) {
  substitute(piece.source, loop, offset);
  substitute(piece.at, loop, offset);
  for (Lookup& lookup : piece.lookups) substitute(lookup.at, loop, offset);
  if (piece.condition) {
    substitute(piece.condition->operand.at, loop, offset);
    piece.condition->equals = piece.condition->equals.substituted(loop, offset);
  }
  return piece;
}

Loops loops_with(const std::vector<Element>& factors, const Loops& repeated) {
  Indices all = as_indices(repeated);
  for (const Element& factor : factors) all = join(all, as_indices(loops_of(factor)));
  return loops_of(all);
}

Guards guards_inside(const Indices& at, const Shape& shape) {
  Guards guards;
  for (size_t axis = 0; axis < at.size(); ++axis) guards.push_back({at[axis], 0, shape[axis]});
  return effective(guards);
}

/// Turns a scattering product into a gathering one, by solving each coordinate for one of its loops.
class Gatherer {
 public:
  Gatherer(std::vector<Element> factors, Loops loops) : factors_(std::move(factors)), loops_(std::move(loops)) {}

  /// Whether the axis could be solved. It may come out longer than `extent`, by less than one stride.
  bool solve(const Index& coordinate, int64_t extent) {
    for (Element& factor : factors_) std::erase(factor.guards, Guard{coordinate, 0, extent});
    if (coordinate.is_dense() && coordinate.extent() == extent) {
      out_.push_back(coordinate);
      return true;
    }
    const std::span<const Index::Term> terms = coordinate.terms();
    if (terms.empty() || terms.size() > 2 || (terms.size() == 2 && coordinate.is_injective())) return false;
    const auto [loop, stride] = *std::ranges::max_element(
        terms, {}, [](const Index::Term& term) { return std::pair(term.loop.extent, std::abs(term.factor)); });
    const Index rest = (coordinate - stride * Index(loop)).simplified();
    if (std::abs(stride) == 1) {
      replace(loop, stride * (out_.emplace_back(index(extent)) - rest));
      return true;
    }
    if (stride < 0 || (!rest.terms().empty() && std::abs(rest.terms().front().factor) != 1)) return false;

    // Position stride * q + r receives loop = q + j, for each j at which rest = r - stride * j is in range.
    const Index q = index(ceil_div(extent, stride));
    const Index r = index(stride);
    const int64_t first = ceil_div(-rest.max(), stride);
    const Index j = index(floor_div(stride - 1 - rest.min(), stride) - first + 1) + first;
    collect_loops(j, loops_);
    out_.push_back(merge({q, r}));
    const Index tap = r - stride * j - rest.constant();
    if (rest.terms().empty()) {
      factors_.front().guards.push_back({tap, 0, 1});
    } else {
      replace(rest.terms().front().loop, rest.terms().front().factor * tap);
    }
    replace(loop, q + j);
    return true;
  }

  Value result(const Shape& shape) const {
    const Value sums = contract(out_, as_indices(without(loops_, loops_of(out_))), factors_[0], factors_[1]);
    const Indices i = indices(shape);
    return raster(i, sums(i));
  }

 private:
  void replace(const Loop& loop, const Index& replacement) {
    for (Element& factor : factors_) substitute(factor, loop, replacement);
    factors_.front().guards.push_back({replacement, 0, loop.extent});
    std::erase(loops_, loop);
  }

  std::vector<Element> factors_;
  Loops loops_;
  Indices out_;
};

}  // namespace

std::vector<Piece> scatter_pieces(const Shape& shape, Piece piece, const Loops& repeated, const Loops& offsets) {
  piece.combine = Combine::Sum;
  const Element target{{}, piece.at, piece.lookups};
  const Loops ignored = without(loops_with({piece.source}, repeated), loops_of(target));
  if (!ignored.empty() && !piece.condition) {
    const Indices out = covers(piece.at, shape) && piece.lookups.empty() ? piece.at : as_indices(loops_of(target));
    Guards of_target = piece.source.guards;
    std::erase_if(of_target,
                  [&](const Guard& guard) { return !without(loops_of({guard.index}), loops_of(out)).empty(); });
    piece.source = reduce(Combine::Sum, out, as_indices(ignored), piece.source)(out).guard(of_target);
  }
  if (piece.lookups.empty()) piece.source = piece.source.guard(guards_inside(piece.at, shape));

  Loops unrolled = offsets;
  for (const Index& coordinate : piece.at) {
    Index rest = coordinate.simplified();
    for (const Loop& loop : unrolled) rest = rest.substituted(loop, 0);
    while (!rest.is_injective()) {
      const auto extent = [](const Index::Term& term) { return term.loop.extent; };
      unrolled.push_back(std::ranges::min_element(rest.terms(), {}, extent)->loop);
      rest = rest.substituted(unrolled.back(), 0);
    }
  }
  std::vector<Piece> pieces{piece};
  if (element_count(extents_of(unrolled)) > kMostOffsets) return pieces;
  for (const Loop& loop : unrolled) {
    std::vector<Piece> expanded;
    for (const Piece& each : pieces) {
      for (int64_t offset = 0; offset < loop.extent; ++offset) expanded.push_back(at_offset(each, loop, offset));
    }
    pieces = std::move(expanded);
  }
  return pieces;
}

Value scatter_sum(const Shape& shape, const Indices& at, const std::vector<Element>& factors, const Loops& repeated) {
  ensure(factors.size() == 1 || factors.size() == 2, "a sum has one or two factors");
  if (at.size() != shape.size()) fail("{} coordinates do not fit shape {}", at.size(), to_string(shape));
  const Value first = factors.front().value;
  const Loops placed = loops_of(at);
  const Loops loops = loops_with(factors, loops_of(join(at, as_indices(repeated))));
  if (element_count(extents_of(loops)) == 0 || element_count(shape) == 0) {
    return full(first.builder(), shape, 0, first.dtype());
  }
  if (factors.size() == 1) return assemble(shape, scatter_pieces(shape, {factors.front(), at}, repeated));

  size_t mentions = 0;
  for (const Index& coordinate : at) mentions += coordinate.simplified().terms().size();
  bool solved = mentions == placed.size();
  Gatherer gatherer(factors, loops);
  for (size_t axis = 0; solved && axis < at.size(); ++axis) solved = gatherer.solve(at[axis].simplified(), shape[axis]);
  if (solved) return gatherer.result(shape);

  // Always valid: store the product for each point that the target names, then add those up offset by offset.
  const Indices box = as_indices(placed);
  const Value products = contract(box, as_indices(without(loops, placed)), factors[0], factors[1]);
  return assemble(shape, scatter_pieces(shape, {products(box), at}));
}

}  // namespace regio
