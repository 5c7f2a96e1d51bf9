#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "core/backend.hpp"
#include "geometry/builder/value.hpp"
#include "regio/limits.hpp"

namespace regio {

/// Gives the gradient of each listed input from the result's. An empty Value adds nothing.
using GradientFunction = std::function<Values(Value dy)>;

/// Replaces the gradient that would be derived for a value.
struct GradientOverride {
  std::vector<ValueId> inputs;
  GradientFunction function;  ///< Empty where there is no gradient.
  std::string obstacle;       ///< Why there is none.
  /// If the value is a softmax of its input along the last axis: takes that of another, with a promise for its rows.
  Value (*softmax)(Value x, const LiveRange& live) = nullptr;
};

/// Numbers the loops of a command, or of each copy of a raster, from 0 in order of appearance, and drops those that
/// cannot vary.
void number_loops(Command& command);

/// Grows a Program. It shares equal commands, checks every access, and computes values when a shape depends on them.
/// Rules use the functions of primitives.hpp and ops.hpp, which find the builder through their operands.
class Builder {
 public:
  explicit Builder(Backend& backend, Limits limits = {});
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder() = default;

  /// The next input of the program. `sample` gives its type and shape, and its contents should a shape depend on them.
  Value input(const std::string& name, const Tensor& sample);
  /// The next input, where no contents are at hand.
  Value input(const std::string& name, DType type, const Shape& shape);
  /// The tensor must never change. Those of the model have names. Integers of four bits become those of eight.
  Value constant(const Tensor& tensor, const std::string& name = "");
  /// A float32 constant, in the shape of the codes, that stays encoded in memory.
  Value encoded(Encoding encoding, const std::string& name);
  /// The constant that `make` gives, which is called once for each `key`.
  Value shared_constant(const std::string& key, const std::function<Tensor()>& make);
  Value scalar(double number, DType type = DType::Float32);
  Value variable(const std::shared_ptr<Variable>& variable, const std::string& name);
  /// Stands for a state or an entry while the body of a scan is built.
  Value placeholder(DType type, const Shape& shape) { return add_value({.type = type, .shape = shape}, {}); }

  /// Whether the value depends on no input and no variable.
  bool is_constant(Value value) const;
  /// Whether `evaluate` knows the value without computing it: it is an input with a sample, or was evaluated.
  bool has_contents(Value value) const { return facts_[value.id()].contents.has_value(); }
  /// Computes the value now, from the inputs' samples. The program then holds only while the value comes out so.
  Tensor evaluate(Value value);
  /// Computes several at once. Later calls start from these results.
  std::vector<Tensor> evaluate(const Values& values);
  /// As `evaluate`, where nothing rests on the results: it only saves later calls work.
  void precompute(const Values& values);
  /// What `evaluate` has given for values that are not constant.
  const std::map<ValueId, Tensor>& assumed_values() const { return assumed_values_; }
  /// The samples that `evaluate` has read, by the number of their input.
  const std::map<size_t, Tensor>& assumed_inputs() const { return assumed_inputs_; }
  /// Whether `evaluate` has read a variable.
  bool assumes_variables() const { return assumes_variables_; }

  /// Labels the commands that follow, for errors and profiles.
  void set_origin(const std::string& origin);
  void set_phase(Phase phase) { phase_ = phase; }

  struct Result {
    DType type;
    Shape shape;
  };
  /// Appends a command, whose writes it names itself, or finds an equal one. Returns the values that it writes.
  Values emit(Command command, const std::vector<Result>& results, bool share = true);

  void override_gradient(Value value, GradientOverride replacement);
  const GradientOverride* gradient_override(ValueId value) const;
  /// Asks for `value` to lie in memory as `model` does.
  void lay_out_like(Value value, Value model);

  const Program& program() const { return program_; }
  /// The command that writes a value, or -1.
  int64_t producer(ValueId value) const { return facts_[value].producer; }
  /// That command, or null. Emitting another may move it.
  const Command* command_behind(ValueId value) const {
    return producer(value) < 0 ? nullptr : &program_.commands[producer(value)];
  }
  /// The function that computes a value, or null.
  const Map* map_behind(ValueId value) const {
    const Command* command = command_behind(value);
    return command == nullptr ? nullptr : command->as<Map>();
  }
  Backend& backend() const { return backend_; }
  const Limits& limits() const { return limits_; }

 private:
  struct Facts {
    int64_t producer = -1;
    bool constant = false;
    std::optional<Tensor> contents;  ///< An input's sample, or a result of `evaluate`.
  };

  Value add_value(ValueInfo info, Facts facts);
  Tensor contents_of_leaf(ValueId value);

  Backend& backend_;
  Limits limits_;
  Program program_;
  std::deque<Facts> facts_;
  std::unordered_map<std::string, std::vector<ValueId>> shared_;
  std::unordered_map<ValueId, GradientOverride> overrides_;
  std::map<ValueId, Tensor> assumed_values_;
  std::map<size_t, Tensor> assumed_inputs_;
  bool assumes_variables_ = false;
  int32_t origin_ = 0;
  Phase phase_ = Phase::Forward;
};

}  // namespace regio
