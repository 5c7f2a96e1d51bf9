#include <cmath>

#include "geometry/passes/editing.hpp"
#include "geometry/passes/passes.hpp"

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
    if (const auto* map = command.as<Map>()) maps_[map->target.value] = commands_.size();
    commands_.push_back(std::move(command));
  }

  const Map* map_behind(ValueId value) const {
    const auto found = maps_.find(value);
    return found == maps_.end() ? nullptr : commands_[found->second].as<Map>();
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
    const Map* negation = map_behind(select.operands[0].value);
    if (negation == nullptr || negation->op != Op::Not || !is_aligned(negation->operands[0], negation->target)) return;
    select.operands[0].value = negation->operands[0].value;
    std::swap(select.operands[1], select.operands[2]);
    changed_ = true;
  }

  void merge_scales(Map& map) {
    const std::optional<Scaled> outer = as_scaled(&map);
    const std::optional<Scaled> inner = outer ? as_scaled(map_behind(outer->plain.source.value)) : std::nullopt;
    if (!outer || !inner || !is_aligned(inner->plain.source, inner->plain.target)) return;
    if (const ValueId between = outer->plain.source.value; between >= std::ssize(readers_) || readers_[between] > 1)
      return;
    map.operands = {Access{inner->plain.source.value, outer->plain.source.at}, constant(inner->scale * outer->scale)};
    changed_ = true;
  }

  /// Lets a product read what is stored anyway in place of a scaled copy. Returns what its result then lacks.
  float take_scales(Command& command) {
    float scale = 1;
    for (size_t i = 0; command.as<Reduce>()->factors.size() == 2 && i < 2; ++i) {
      const ValueId factor = command.as<Reduce>()->factors[i].value;
      const std::optional<Scaled> scaled = as_scaled(map_behind(factor));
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
  std::unordered_map<ValueId, size_t> maps_;  ///< Where in `commands_` a value is computed elementwise.
  bool changed_ = false;
};

}  // namespace

void simplify(Program& program) {
  if (Simplifier(program).run()) prune(program);
}

}  // namespace regio
