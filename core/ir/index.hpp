// Affine coordinates over the loops of a command.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "regio/tensor.hpp"

namespace regio {

/// A variable that runs over [0, extent).
struct Loop {
  int64_t id = 0;
  int64_t extent = 0;
  auto operator<=>(const Loop&) const = default;
};
using Loops = std::vector<Loop>;

/// A constant plus multiples of loops.
class Index {
 public:
  struct Term {
    Loop loop;
    int64_t factor = 0;
    bool operator==(const Term&) const = default;
  };

  Index(int64_t constant = 0) : constant_(constant) {}
  Index(Loop loop) : only_{loop, 1}, count_(1) {}

  /// Ordered by loop id.
  std::span<const Term> terms() const { return {count_ > 1 ? several_.data() : &only_, count_}; }
  int64_t constant() const { return constant_; }
  int64_t factor_of(const Loop& loop) const;
  int64_t min() const;
  int64_t max() const;
  /// The number of points of its loops: the length of an axis that it walks densely.
  int64_t extent() const;
  /// Whether it takes each value of [0, extent()) once, as one loop or a `merge` of loops does.
  bool is_dense() const;
  /// Whether different points of its loops give different values.
  bool is_injective() const;
  Index substituted(const Loop& loop, const Index& replacement) const;
  /// With every loop replaced at once.
  Index mapped(const std::function<Index(const Loop&)>& replacement) const;
  /// Without the terms that cannot vary.
  Index simplified() const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, int64_t factor);
  friend Index operator*(int64_t factor, const Index& a) { return a * factor; }
  friend Index operator-(const Index& a) { return a * -1; }
  friend Index operator-(const Index& a, const Index& b) { return a + -b; }
  bool operator==(const Index& other) const;

 private:
  /// Its loop must come after those of the other terms.
  void append(const Term& term);

  // Most indices have one term, and planning would spend half its time allocating for it.
  Term only_;
  std::vector<Term> several_;
  size_t count_ = 0;
  int64_t constant_ = 0;
};
using Indices = std::vector<Index>;

/// Keeps the points where low <= index < high.
struct Guard {
  Index index;
  int64_t low = 0;
  int64_t high = 0;
  bool operator==(const Guard&) const = default;
};
using Guards = std::vector<Guard>;

/// A loop that differs from every other.
Loop new_loop(int64_t extent);
inline Index index(int64_t extent) { return new_loop(extent); }
/// One new loop for each axis.
Indices indices(const Shape& shape);
/// The row-major position of `digits`, the first being the most significant.
Index merge(const Indices& digits);
/// The extent of each.
Shape extents_of(const Indices& list);
/// Appends the loops of `index` that `loops` lacks, the most significant first.
void collect_loops(const Index& index, Loops& loops);
Loops loops_of(const Indices& list);
bool contains(const Loops& loops, const Loop& loop);
/// The loops of `loops` that `others` lacks.
Loops without(const Loops& loops, const Loops& others);
Shape extents_of(const Loops& loops);
inline Indices as_indices(const Loops& loops) { return {loops.begin(), loops.end()}; }
/// Whether the points of the indices' loops are the elements of `shape`, one each, in row-major digits.
bool covers(const Indices& at, const Shape& shape);
/// Whether different points of `loops` give different coordinates.
bool is_injective(const Indices& at, const Loops& loops);

/// Such as "2*i1+i4-1".
std::string to_string(const Index& index);

}  // namespace regio
