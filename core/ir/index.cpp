#include "core/ir/index.hpp"

#include <algorithm>
#include <atomic>

#include "core/arithmetic.hpp"

namespace regio {
namespace {

/// Visits the terms that can vary, the most significant first; of equals, the earlier loop first.
template <class Visit>
void by_significance(const Index& index, const Visit& visit) {
  const auto precedes = [](const Index::Term* a, const Index::Term* b) {
    return std::abs(a->factor) != std::abs(b->factor) ? std::abs(a->factor) > std::abs(b->factor) : a < b;
  };
  for (const Index::Term* last = nullptr;;) {
    const Index::Term* next = nullptr;
    for (const Index::Term& term : index.terms()) {
      const bool left = term.loop.extent != 1 && (last == nullptr || precedes(last, &term));
      if (left && (next == nullptr || precedes(&term, next))) next = &term;
    }
    if (next == nullptr) return;
    visit(*(last = next));
  }
}

std::vector<Index::Term> least_significant_first(const Index& index) {
  std::vector<Index::Term> terms;
  by_significance(index, [&](const Index::Term& term) { terms.insert(terms.begin(), term); });
  return terms;
}

}  // namespace

int64_t Index::factor_of(const Loop& loop) const {
  for (const Term& term : terms()) {
    if (term.loop == loop) return term.factor;
  }
  return 0;
}

int64_t Index::min() const {
  int64_t least = constant_;
  for (const Term& term : terms()) {
    if (term.factor < 0) least = checked_add(least, checked_mul(term.factor, term.loop.extent - 1));
  }
  return least;
}

int64_t Index::max() const {
  int64_t most = constant_;
  for (const Term& term : terms()) {
    if (term.factor > 0) most = checked_add(most, checked_mul(term.factor, term.loop.extent - 1));
  }
  return most;
}

int64_t Index::extent() const {
  int64_t points = 1;
  for (const Term& term : terms()) points = checked_mul(points, term.loop.extent);
  return points;
}

bool Index::is_dense() const {
  if (count_ == 1 && only_.factor == 1) return constant_ == 0;
  int64_t step = 1;
  for (const Term& term : least_significant_first(*this)) {
    if (term.factor != step) return false;
    step = checked_mul(step, term.loop.extent);
  }
  return constant_ == 0;
}

bool Index::is_injective() const {
  int64_t reach = 0;
  for (const Term& term : least_significant_first(*this)) {
    if (std::abs(term.factor) <= reach) return false;
    reach = checked_add(reach, checked_mul(std::abs(term.factor), term.loop.extent - 1));
  }
  return true;
}

Index Index::mapped(const std::function<Index(const Loop&)>& replacement) const {
  Index result = constant_;
  for (const Term& term : terms()) result = result + replacement(term.loop) * term.factor;
  return result;
}

Index Index::substituted(const Loop& loop, const Index& replacement) const {
  if (factor_of(loop) == 0) return *this;
  return mapped([&](const Loop& each) { return each == loop ? replacement : Index(each); }).simplified();
}

Index Index::simplified() const {
  Index result = constant_;
  for (const Term& term : terms()) {
    if (term.factor != 0 && term.loop.extent != 1) result.append(term);
  }
  return result;
}

void Index::append(const Term& term) {
  if (count_ == 1) several_ = {only_, term};
  if (count_ > 1) several_.push_back(term);
  only_ = term;
  ++count_;
}

bool Index::operator==(const Index& other) const {
  return constant_ == other.constant_ && std::ranges::equal(terms(), other.terms());
}

Index operator+(const Index& a, const Index& b) {
  Index result = checked_add(a.constant_, b.constant_);
  std::span<const Index::Term> rest = b.terms();
  for (Index::Term term : a.terms()) {
    for (; !rest.empty() && rest.front().loop <= term.loop; rest = rest.subspan(1)) {
      if (rest.front().loop == term.loop) {
        term.factor = checked_add(term.factor, rest.front().factor);
      } else {
        result.append(rest.front());
      }
    }
    result.append(term);
  }
  for (const Index::Term& term : rest) result.append(term);
  return result;
}

Index operator*(const Index& a, int64_t factor) {
  Index result = checked_mul(a.constant_, factor);
  for (const Index::Term& term : a.terms())
    result.append({term.loop, term.loop.extent > 1 ? checked_mul(term.factor, factor) : 1});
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
  result.reserve(shape.size());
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
  shape.reserve(list.size());
  for (const Index& each : list) shape.push_back(each.extent());
  return shape;
}

Shape extents_of(const Loops& loops) {
  Shape shape;
  shape.reserve(loops.size());
  for (const Loop& loop : loops) shape.push_back(loop.extent);
  return shape;
}

bool contains(const Loops& loops, const Loop& loop) { return std::ranges::find(loops, loop) != loops.end(); }

void collect_loops(const Index& index, Loops& loops) {
  by_significance(index, [&](const Index::Term& term) {
    const bool matters = term.factor != 0 || term.loop.extent == 0;
    if (matters && !contains(loops, term.loop)) loops.push_back(term.loop);
  });
}

Loops loops_of(const Indices& list) {
  Loops loops;
  loops.reserve(list.size());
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
    if (term.factor < 0 || !sum.empty()) sum += term.factor < 0 ? '-' : '+';
    if (std::abs(term.factor) != 1) sum += std::to_string(std::abs(term.factor)) + "*";
    sum += 'i';
    sum += std::to_string(term.loop.id);
  }
  if (index.constant() > 0 && !sum.empty()) sum += "+";
  if (index.constant() != 0 || sum.empty()) sum += std::to_string(index.constant());
  return sum;
}

}  // namespace regio
