#include "core/index.hpp"

#include <algorithm>
#include <atomic>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

/// The terms that can vary, the least significant first.
std::vector<Index::Term> by_significance(const Index& index) {
  std::vector<Index::Term> terms;
  for (const Index::Term& term : index.terms()) {
    if (term.loop.extent == 1) continue;
    auto place = terms.begin();
    while (place != terms.end() && std::abs(place->factor) < std::abs(term.factor)) ++place;
    terms.insert(place, term);
  }
  return terms;
}

}  // namespace

int64_t Index::factor_of(const Loop& loop) const {
  for (const Term& term : terms_) {
    if (term.loop == loop) return term.factor;
  }
  return 0;
}

int64_t Index::min() const {
  int64_t least = constant_;
  for (const Term& term : terms_) {
    if (term.factor < 0) least = checked_add(least, checked_mul(term.factor, term.loop.extent - 1));
  }
  return least;
}

int64_t Index::max() const {
  int64_t most = constant_;
  for (const Term& term : terms_) {
    if (term.factor > 0) most = checked_add(most, checked_mul(term.factor, term.loop.extent - 1));
  }
  return most;
}

int64_t Index::extent() const {
  int64_t points = 1;
  for (const Term& term : terms_) points = checked_mul(points, term.loop.extent);
  return points;
}

bool Index::is_dense() const {
  int64_t step = 1;
  for (const Term& term : by_significance(*this)) {
    if (term.factor != step) return false;
    step = checked_mul(step, term.loop.extent);
  }
  return constant_ == 0;
}

bool Index::is_injective() const {
  int64_t reach = 0;
  for (const Term& term : by_significance(*this)) {
    if (std::abs(term.factor) <= reach) return false;
    reach = checked_add(reach, checked_mul(std::abs(term.factor), term.loop.extent - 1));
  }
  return true;
}

Index Index::mapped(const std::function<Index(const Loop&)>& replacement) const {
  Index result = constant_;
  for (const Term& term : terms_) result = result + replacement(term.loop) * term.factor;
  return result;
}

Index Index::substituted(const Loop& loop, const Index& replacement) const {
  if (factor_of(loop) == 0) return *this;
  return mapped([&](const Loop& each) { return each == loop ? replacement : Index(each); }).simplified();
}

Index Index::simplified() const {
  Index result = *this;
  std::erase_if(result.terms_, [](const Term& term) { return term.factor == 0 || term.loop.extent == 1; });
  return result;
}

Index operator+(const Index& a, const Index& b) {
  Index result = a;
  result.constant_ = checked_add(a.constant_, b.constant_);
  for (const Index::Term& term : b.terms_) {
    auto place = result.terms_.begin();
    while (place != result.terms_.end() && place->loop < term.loop) ++place;
    if (place != result.terms_.end() && place->loop == term.loop) {
      place->factor = checked_add(place->factor, term.factor);
    } else {
      result.terms_.insert(place, term);
    }
  }
  return result;
}

Index operator*(const Index& a, int64_t factor) {
  Index result = a;
  result.constant_ = checked_mul(a.constant_, factor);
  for (Index::Term& term : result.terms_) term.factor = term.loop.extent > 1 ? checked_mul(term.factor, factor) : 1;
  return result;
}

Loop new_loop(int64_t extent) {
  // Commands number their own loops from 0, so these start far above.
  static std::atomic<int64_t> next_id{int64_t{1} << 20};
  if (extent < 0) fail("an axis would have the negative extent {}", extent);
  return {next_id++, extent};
}

Indices indices(const Shape& shape) {
  Indices result;
  for (const int64_t extent : shape) result.push_back(index(extent));
  return result;
}

Index merge(const Indices& digits) {
  Index position;
  for (const Index& digit : digits) position = position * digit.extent() + digit;
  return position;
}

Shape extents_of(const Indices& list) {
  Shape shape;
  for (const Index& each : list) shape.push_back(each.extent());
  return shape;
}

Shape extents_of(const Loops& loops) {
  Shape shape;
  for (const Loop& loop : loops) shape.push_back(loop.extent);
  return shape;
}

bool contains(const Loops& loops, const Loop& loop) { return std::ranges::find(loops, loop) != loops.end(); }

void collect_loops(const Index& index, Loops& loops) {
  const std::vector<Index::Term> terms = by_significance(index);
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    const bool matters = term->factor != 0 || term->loop.extent == 0;
    if (matters && !contains(loops, term->loop)) loops.push_back(term->loop);
  }
}

Loops loops_of(const Indices& list) {
  Loops loops;
  for (const Index& each : list) collect_loops(each, loops);
  return loops;
}

Loops without(const Loops& loops, const Loops& others) {
  Loops rest = loops;
  std::erase_if(rest, [&](const Loop& loop) { return contains(others, loop); });
  return rest;
}

bool covers(const Indices& at, const Shape& shape) {
  return extents_of(at) == shape && std::ranges::all_of(at, &Index::is_dense) &&
         element_count(extents_of(loops_of(at))) == element_count(shape);
}

bool is_injective(const Indices& at, const Loops& loops) {
  Loops told_apart;
  for (const Index& coordinate : at) {
    if (coordinate.is_injective()) collect_loops(coordinate, told_apart);
  }
  return without(loops, told_apart).empty();
}

std::string to_string(const Index& index) {
  std::string sum;
  for (const Index::Term& term : index.terms()) {
    sum += term.factor < 0 ? "-" : sum.empty() ? "" : "+";
    if (std::abs(term.factor) != 1) sum += std::to_string(std::abs(term.factor)) + "*";
    sum += "i" + std::to_string(term.loop.id);
  }
  if (index.constant() > 0 && !sum.empty()) sum += "+";
  if (index.constant() != 0 || sum.empty()) sum += std::to_string(index.constant());
  return sum;
}

}  // namespace regio
