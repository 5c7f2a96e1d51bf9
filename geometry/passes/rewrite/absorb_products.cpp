// A multiplication that only a sum reads becomes that sum's two factors, and is never stored.
//
//   p[i, j] = a[i, j] * b[i, j]
//   y[i] = sum(p[i, j]) over j      ->      y[i] = sum(a[i, j] * b[i, j]) over j
#include <algorithm>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// One that broadcasts is left to fuse with the sum as it is.
bool is_plain_multiplication(const Program& program, const Map& map) {
  const int64_t size = element_count(program.values[map.target.value].shape);
  const auto is_full_size = [&](const Access& operand) {
    return element_count(program.values[operand.value].shape) == size;
  };
  const auto is_one_loop = [](const Index& axis) { return axis.terms().size() <= 1; };
  return map.op == Op::Mul && std::ranges::all_of(map.operands, is_full_size) &&
         std::ranges::all_of(map.target.at, is_one_loop);
}

/// The operands of `map` for the element `at` of its result.
std::vector<Access> operands_at(const Map& map, const Indices& at) {
  const Indices& out = map.target.at;
  const auto coordinate_for = [&](const Loop& loop) { return at[std::ranges::find(out, Index(loop)) - out.begin()]; };
  std::vector<Access> operands = map.operands;
  for (Access& operand : operands) {
    for (Index& coordinate : operand.at) coordinate = coordinate.mapped(coordinate_for);
  }
  return operands;
}

}  // namespace

void absorb_products(Program& program) {
  const std::vector<int64_t> producers = producers_of(program);
  const std::vector<int> readers = reader_counts(program);
  for (Command& command : program.commands) {
    auto* reduce = command.as<Reduce>();
    if (reduce == nullptr || reduce->combine != Combine::Sum || reduce->factors.size() != 1) continue;
    const Access& summed = reduce->factors.front();
    if (producers[summed.value] < 0 || readers[summed.value] > 1) continue;
    // A product of bytes wraps around before a wider sum takes it.
    if (program.values[summed.value].type != program.values[reduce->target.value].type) continue;
    const Map* map = program.commands[producers[summed.value]].as<Map>();
    if (map != nullptr && is_plain_multiplication(program, *map)) reduce->factors = operands_at(*map, summed.at);
  }
}

}  // namespace regio
