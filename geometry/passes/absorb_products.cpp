#include <algorithm>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

namespace regio {

void absorb_products(Program& program) {
  const std::vector<int64_t> producers = producers_of(program);
  const std::vector<int> readers = reader_counts(program);
  for (Command& command : program.commands) {
    auto* reduce = command.as<Reduce>();
    if (reduce == nullptr || reduce->combine != Combine::Sum || reduce->factors.size() != 1) continue;
    const Access summed = reduce->factors.front();
    const Map* map = producers[summed.value] < 0 ? nullptr : program.commands[producers[summed.value]].as<Map>();
    if (map == nullptr || map->op != Op::Mul || readers[summed.value] > 1) continue;
    const Indices& out = map->target.at;
    const auto is_full_size = [&](const Access& operand) {
      return element_count(program.values[operand.value].shape) == element_count(program.values[summed.value].shape);
    };
    const auto is_one_loop = [](const Index& axis) { return axis.terms().size() <= 1; };
    if (!std::ranges::all_of(map->operands, is_full_size) || !std::ranges::all_of(out, is_one_loop)) continue;
    reduce->factors = map->operands;
    for (Access& factor : reduce->factors) {
      for (Index& coordinate : factor.at) {
        coordinate = coordinate.mapped(
            [&](const Loop& loop) { return summed.at[std::ranges::find(out, Index(loop)) - out.begin()]; });
      }
    }
  }
}

}  // namespace regio
