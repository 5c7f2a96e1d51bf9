// Identities that save a pass over memory or over a tile.
//
//   y = sum((0.5 * q) * k)      ->      y = 0.5 * sum(q * k), where q is stored anyway
//   y = 2 * (3 * x)             ->      y = 6 * x
//   y = select(not c, a, b)     ->      y = select(c, b, a)
//   y = v + (rows added to zeros)   ->      y = the rows added to v, where v is a variable, which that edits in place
#include <cmath>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A number is moved only if it is too near 1 to have kept anything from overflowing.
constexpr float kLargestScale = 1024;

/// A value as a number times another.
struct Scaled {
  Copy plain;  ///< The other, as if the value were a view of it.
  float scale;
};

class Simplifier {
 public:
  explicit Simplifier(Program& program) : program_(program), readers_(reader_counts(program)) {}

  bool run() {
    commands_.reserve(program_.commands.size());
    for (Command& command : program_.commands) {
      if (auto* map = command.as<Map>()) {
        if (map->op == Op::Select) drop_negation(*map);
        merge_scales(*map);
        if (std::optional<Raster> edit = as_edit(*map)) command.body = std::move(*edit);
      }
      const float scale = command.as<Reduce>() != nullptr ? take_scales(command) : 1;
      if (scale != 1) {
        append_scaled(std::move(command), scale);
      } else {
        append(std::move(command));
      }
    }
    program_.commands = std::move(commands_);
    return changed_;
  }

 private:
  void append(Command command) {
    for (const ValueId written : writes_of(command)) writers_[written] = commands_.size();
    commands_.push_back(std::move(command));
  }

  template <class Kind>
  const Kind* writer_of(ValueId value) const {
    const auto found = writers_.find(value);
    return found == writers_.end() ? nullptr : commands_[found->second].template as<Kind>();
  }

  std::optional<Scaled> as_scaled(const Map* map) const {
    for (size_t i = 0; map != nullptr && map->op == Op::Mul && i < 2; ++i) {
      const ValueInfo& number = program_.values[map->operands[i].value];
      if (number.role != Role::Constant || number.type != DType::Float32 || number.constant.size() != 1) continue;
      const float scale = number.constant.values<const float>().front();
      if (std::abs(scale) <= kLargestScale && std::abs(scale) * kLargestScale >= 1)
        return Scaled{Copy{map->operands[1 - i], map->target}, scale};
    }
    return std::nullopt;
  }

  Access constant(float number) { return {add_constant(program_, Tensor::of<float>({}, {number}))}; }

  /// The operand of `map` that is read at its own coordinates, so that a reader of the result can read it instead.
  bool is_aligned(const Access& operand, const Access& target) const {
    return operand.at == target.at && program_.values[operand.value].shape == program_.values[target.value].shape;
  }

  void drop_negation(Map& select) {
    const Map* negation = writer_of<Map>(select.operands[0].value);
    if (negation == nullptr || negation->op != Op::Not || !is_aligned(negation->operands[0], negation->target)) return;
    select.operands[0].value = negation->operands[0].value;
    std::swap(select.operands[1], select.operands[2]);
    changed_ = true;
  }

  void merge_scales(Map& map) {
    const std::optional<Scaled> outer = as_scaled(&map);
    const std::optional<Scaled> inner = outer ? as_scaled(writer_of<Map>(outer->plain.source.value)) : std::nullopt;
    if (!outer || !inner || !is_aligned(inner->plain.source, inner->plain.target)) return;
    if (const ValueId between = outer->plain.source.value; between >= std::ssize(readers_) || readers_[between] > 1)
      return;
    map.operands = {Access{inner->plain.source.value, outer->plain.source.at}, constant(inner->scale * outer->scale)};
    changed_ = true;
  }

  /// The gradient of a table is zero but for the rows that were looked up. A sum of such gradients needs only those.
  std::optional<Raster> as_edit(const Map& sum) {
    if (sum.op != Op::Add || program_.values[sum.operands[0].value].role != Role::Variable) return std::nullopt;
    const auto* rows = writer_of<Raster>(sum.operands[1].value);
    if (rows == nullptr || !rows->starts_at_zero || readers_[sum.operands[1].value] > 1) return std::nullopt;
    if (!is_aligned(sum.operands[0], sum.target) || !is_aligned(sum.operands[1], sum.target)) return std::nullopt;
    Raster edit{{Copy{sum.operands[0], sum.target}}};
    for (const Copy& copy : rows->copies) {
      if (copy.combine != Combine::Sum || copy.target.lookups.empty()) return std::nullopt;
      edit.copies.emplace_back(copy).target.value = sum.target.value;
    }
    changed_ = true;
    return edit;
  }

  /// Lets a product read what is stored anyway in place of a scaled copy. Returns what its result then lacks.
  float take_scales(Command& command) {
    float scale = 1;
    for (size_t i = 0; command.as<Reduce>()->factors.size() == 2 && i < 2; ++i) {
      const ValueId factor = command.as<Reduce>()->factors[i].value;
      const std::optional<Scaled> scaled = as_scaled(writer_of<Map>(factor));
      if (!scaled || !is_stored_anyway(scaled->plain)) continue;
      read_factor_through(scaled->plain, command, i);
      if (command.as<Reduce>()->factors[i].value == factor) continue;
      scale *= scaled->scale;
      changed_ = true;
    }
    return scale;
  }

  /// Also lies in the same order, so that the product keeps the strides that the layouts were chosen for.
  bool is_stored_anyway(const Copy& plain) const {
    const Loops loops = in_memory_order(program_, plain.target, loops_of(plain.target.at));
    return plain.source.value < std::ssize(readers_) && readers_[plain.source.value] > 1 && !loops.empty() &&
           stride_along(program_, plain.source, loops.back()) == 1;
  }

  void append_scaled(Command product, float scale) {
    Access& target = product.as<Reduce>()->target;
    const ValueInfo& info = program_.values[target.value];
    const Access result{target.value, varying_indices(info.shape)};
    target.value = add_value(program_, info.type, info.shape, info.layout);
    Command scaling{Map{Op::Mul, {Access{target.value, result.at}, constant(scale)}, result}, product.origin,
                    product.phase};
    append(std::move(product));
    append(std::move(scaling));
  }

  Program& program_;
  std::vector<int> readers_;
  std::vector<Command> commands_;
  std::unordered_map<ValueId, size_t> writers_;  ///< Where in `commands_` a value is computed.
  bool changed_ = false;
};

}  // namespace

void simplify(Program& program) {
  if (Simplifier(program).run()) prune(program);
}

}  // namespace regio
