// The loops of a tile program or a reduction.
#include <algorithm>

#include "core/ir/plan.hpp"

namespace regio {
namespace {

/// Every list of sizes, the cells' ends among them, and the cells' beginnings.
std::pair<std::vector<Shape*>, std::vector<Shape*>> bounds_of(Step& step) {
  auto* reduce = std::get_if<ReduceStep>(&step.body);
  if (reduce == nullptr) return {{&std::get<TileProgram>(step.body).sizes}, {}};
  std::pair<std::vector<Shape*>, std::vector<Shape*>> bounds{{&reduce->sizes}, {}};
  if (reduce->epilogue) bounds.first.push_back(&reduce->epilogue->sizes);
  for (Box& cell : reduce->cells) {
    bounds.first.push_back(&cell.end);
    bounds.second.push_back(&cell.begin);
  }
  return bounds;
}

}  // namespace

bool is_whole_in_cells(const ReduceStep& step, size_t loop) {
  return std::ranges::all_of(step.cells, [&](const Box& cell) {
    return cell.end[loop] == 0 || cell.end[loop] - cell.begin[loop] == step.sizes[loop];
  });
}

bool has_all_points(const ReduceStep& step) {
  return step.cells.size() == 1 && lengths_of(step.cells.front()) == step.sizes;
}

std::vector<Strided*> operands_of(ReduceStep& step) {
  std::vector<Strided*> operands{&step.target, &step.position};
  for (Strided& factor : step.factors) operands.push_back(&factor);
  for (Strided& zero_point : step.zero_points) operands.push_back(&zero_point);
  if (step.winner) operands.push_back(&*step.winner);
  if (step.epilogue) {
    for (Strided& operand : step.epilogue->operands) operands.push_back(&operand);
  }
  return operands;
}

std::vector<Strided*> operands_of(Step& step) {
  if (auto* reduce = std::get_if<ReduceStep>(&step.body)) return operands_of(*reduce);
  std::vector<Strided*> operands;
  for (Strided& operand : std::get<TileProgram>(step.body).operands) operands.push_back(&operand);
  return operands;
}

void split_loop(Step& step, int loop, int64_t inner) {
  const auto [ends, beginnings] = bounds_of(step);
  for (Shape* sizes : ends) {
    (*sizes)[loop] /= inner;
    sizes->insert(sizes->begin() + loop + 1, inner);
  }
  for (Shape* begin : beginnings) begin->insert(begin->begin() + loop, 0);
  for (Strided* operand : operands_of(step))
    operand->strides.insert(operand->strides.begin() + loop, operand->strides[loop] * inner);
  if (auto* reduce = std::get_if<ReduceStep>(&step.body)) ++reduce->target_loops;
}

void drop_loop(Step& step, int loop) {
  auto [lists, beginnings] = bounds_of(step);
  lists.insert(lists.end(), beginnings.begin(), beginnings.end());
  for (Strided* operand : operands_of(step)) lists.push_back(&operand->strides);
  for (Shape* list : lists) list->erase(list->begin() + loop);
  if (auto* reduce = std::get_if<ReduceStep>(&step.body)) --reduce->target_loops;
}

int live_loop_of(const Step& step) {
  const auto* reduce = std::get_if<ReduceStep>(&step.body);
  if (reduce == nullptr) return static_cast<int>(std::get<TileProgram>(step.body).sizes.size()) - 1;
  return (step.sums_live ? static_cast<int>(reduce->sizes.size()) : reduce->target_loops) - 1;
}

void confine_live_loop(Step& step, int64_t begin, int64_t end) {
  const int loop = live_loop_of(step);
  // An epilogue lacks the summed loops.
  for (Shape* sizes : bounds_of(step).first) {
    if (loop < std::ssize(*sizes)) (*sizes)[loop] = end - begin;
  }
  for (Strided* operand : operands_of(step)) {
    if (loop < std::ssize(operand->strides)) operand->offset += begin * operand->strides[loop];
  }
  step.live = {};
}

}  // namespace regio
