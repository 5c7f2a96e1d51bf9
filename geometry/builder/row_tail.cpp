#include "geometry/builder/row_tail.hpp"

#include <algorithm>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

constexpr int kLongestTail = 10;

/// A map, a view or a plain matrix product.
struct TailCommand {
  Access target;
  std::vector<Access> operands;
  std::optional<Op> op;
  Loops over;
};

std::optional<TailCommand> tail_command_behind(Value value) {
  const Command* command = value.builder().command_behind(value.id());
  if (command == nullptr || value.builder().gradient_override(value.id()) != nullptr) return std::nullopt;
  if (const auto* map = command->as<Map>()) return TailCommand{map->target, map->operands, map->op};
  if (const Copy* view = view_of(*command)) return TailCommand{view->target, {view->source}};
  const auto* sum = command->as<Reduce>();
  if (sum == nullptr || sum->factors.size() != 2 || sum->over.empty() || !sum->guards.empty()) return std::nullopt;
  return TailCommand{sum->target, sum->factors, std::nullopt, sum->over};
}

/// The number of the row that an access touches.
Index row_at(const Access& access, const Shape& shape) {
  Index row;
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) row = row * shape[axis] + access.at[axis];
  return row.simplified();
}

bool moves_with(const Index& index, const Loops& loops) {
  return std::ranges::any_of(loops, [&](const Loop& loop) { return index.factor_of(loop) != 0; });
}

int64_t row_count(Value value) { return value.size() / value.extent(-1); }

enum class Reading { OwnRow, Shared, Other };

Reading reading_of(const Access& access, const TailCommand& command, Value result) {
  const Value operand(&result.builder(), access.value);
  const Index row = row_at(command.target, result.shape());
  const Loops row_loops = loops_of({row});
  const auto moves = [&](const Index& index) { return moves_with(index, row_loops); };
  if (std::ranges::none_of(access.at, moves)) return Reading::Shared;
  const bool same_rows = row_count(operand) == row_count(result) && row_at(access, operand.shape()) == row;
  return same_rows && !moves(access.at.back()) ? Reading::OwnRow : Reading::Other;
}

}  // namespace

RowTail::RowTail(Value y) : y_(y) {
  if (y.rank() < 2 || y.size() == 0 || !extend(y, 0)) computed_.clear();
}

bool RowTail::extend(Value wide, int depth) {
  const std::optional<TailCommand> command = tail_command_behind(wide);
  if (!command || depth > kLongestTail) return false;
  bool reads_rows = false;
  for (const Access& access : command->operands) {
    const Value operand(&wide.builder(), access.value);
    const Reading reading = reading_of(access, *command, wide);
    if (reading == Reading::Other) return false;
    reads_rows |= reading == Reading::OwnRow;
    const bool is_wide = reading == Reading::OwnRow && command->over.empty() && operand.extent(-1) > 1;
    if (is_wide && !extend(operand, depth + 1)) return false;
  }
  computed_.insert(wide.id());
  return reads_rows;
}

Value RowTail::rebuild(const Substitute& rows_of, const Substitute& shared) const {
  return rebuild(y_, rows_of, shared);
}

Value RowTail::rebuild(Value value, const Substitute& rows_of, const Substitute& shared) const {
  if (!computed_.contains(value.id())) return rows_of(reshape(value, {row_count(value), value.extent(-1)}));
  const TailCommand command = tail_command_behind(value).value();
  std::optional<Index> row;
  std::vector<Element> operands;
  for (const Access& access : command.operands) {
    const Value operand(&value.builder(), access.value);
    if (reading_of(access, command, value) == Reading::Shared) {
      operands.push_back((shared ? shared(operand) : operand)(access.at));
      continue;
    }
    const Value rows = rebuild(operand, rows_of, shared);
    if (!row) row = index(rows.extent(0));
    operands.push_back(rows({*row, access.at.back()}));
  }
  const Indices out{row.value(), command.target.at.back()};
  if (command.op == Op::Cast) return cast(raster(out, operands[0]), value.dtype());
  if (command.op) return apply(*command.op, out, operands);
  return command.over.empty() ? raster(out, operands[0])
                              : contract(out, as_indices(command.over), operands[0], operands[1]);
}

}  // namespace regio
