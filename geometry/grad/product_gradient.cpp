#include "geometry/grad/product_gradient.hpp"

#include <algorithm>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

Value stacked(const Values& parts) {
  Shape shape = parts.front().shape();
  shape.insert(shape.begin(), std::ssize(parts));
  std::vector<Piece> pieces;
  for (const Value& part : parts) {
    Piece piece = whole(part);
    piece.at.insert(piece.at.begin(), std::ssize(pieces));
    pieces.push_back(std::move(piece));
  }
  return assemble(shape, pieces);
}

}  // namespace

ProductGradient::ProductGradient(Shape shape, Indices at, const std::vector<Element>& factors, Loops repeated)
    : shape_(std::move(shape)),
      at_(std::move(at)),
      factors_(factors),
      repeated_(std::move(repeated)),
      terms_{{factors.front().value}, {factors.back().value}} {}

bool ProductGradient::gains_by_waiting() const {
  const auto has_room = [](const Element& factor) {
    return factor.value.rank() < factor.value.builder().limits().rank;
  };
  return element_count(shape_) > factors_[0].value.size() + factors_[1].value.size() &&
         std::ranges::all_of(factors_, has_room);
}

bool ProductGradient::absorb(const ProductGradient& other) {
  const auto alike = [](const Element& a, const Element& b) {
    return a.at == b.at && a.guards == b.guards && a.value.shape() == b.value.shape();
  };
  if (at_ != other.at_ || repeated_ != other.repeated_ || !std::ranges::equal(factors_, other.factors_, alike))
    return false;
  for (size_t i = 0; i < 2; ++i) terms_[i].insert(terms_[i].end(), other.terms_[i].begin(), other.terms_[i].end());
  return true;
}

Value ProductGradient::sum() const {
  std::vector<Element> factors = factors_;
  const Index term = index(std::ssize(terms_[0]));
  for (size_t i = 0; terms_[0].size() > 1 && i < 2; ++i) {
    factors[i].value = stacked(terms_[i]);
    factors[i].at.insert(factors[i].at.begin(), term);
  }
  return scatter_sum(shape_, at_, factors, repeated_);
}

}  // namespace regio
