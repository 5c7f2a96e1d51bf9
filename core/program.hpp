// A computation as a list of primitive commands over tensors that are each written once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/function.hpp"
#include "core/index.hpp"
#include "core/variable.hpp"

namespace regio {

using ValueId = int32_t;
constexpr ValueId kNoValue = -1;

/// Adds an element of an integer tensor to one coordinate. A negative element counts from the end of the axis.
struct Lookup {
  int64_t axis = 0;
  ValueId table = kNoValue;
  Indices at;
};

/// Which element of a tensor each point of a command's loops touches.
struct Access {
  ValueId value = kNoValue;
  Indices at;
  std::vector<Lookup> lookups;  ///< Only in rasters.
};

/// Holds where an element of an integer tensor equals an index.
struct Condition {
  Access operand;
  Index equals;
};

/// One strided copy. Its loops are those that its accesses name.
struct Copy {
  Access source;
  Access target;
  Combine combine = Combine::Assign;
  std::optional<Condition> condition;
};

/// Copies into one tensor, in order.
struct Raster {
  std::vector<Copy> copies;
  bool starts_at_zero = false;  ///< Otherwise the copies assign every element.
  bool disjoint = false;        ///< No element is written twice.
};

/// The unary and binary primitives: one function at every element of the target.
struct Map {
  Op op = Op::Cast;
  std::vector<Access> operands;
  Access target;
};

/// Combines one factor, or sums the product of two, over the loops `over`. Points that fail a guard are skipped.
/// A guard names at most one loop of `over`.
struct Reduce {
  Combine combine = Combine::Sum;
  std::vector<Access> factors;
  Access target;
  Loops over;
  Guards guards;
  ValueId winner = kNoValue;  ///< For max and min: receives `position` at the first extreme, where NaN wins.
  Index position;
};

/// Reads row-major inputs and fills row-major outputs.
using HostFunction = std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs)>;

/// What the primitives cannot say, such as sorting. It has no gradient.
struct Host {
  std::string name;
  HostFunction function;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

/// Commands fuse within a phase. A value that a later phase needs may be computed again there.
enum class Phase : uint8_t { Forward, Backward, Update };

struct Command {
  std::variant<Raster, Map, Reduce, Host> body;
  int32_t origin = 0;  ///< Indexes Program::origins.
  Phase phase = Phase::Forward;

  template <class Body>
  const Body* as() const {
    return std::get_if<Body>(&body);
  }
  template <class Body>
  Body* as() {
    return std::get_if<Body>(&body);
  }
};

enum class Role : uint8_t { Computed, Input, Constant, Variable };

struct ValueInfo {
  DType type = DType::Float32;
  Shape shape;
  Role role = Role::Computed;
  std::string name;
  Tensor constant;
  std::shared_ptr<Variable> variable;
  ValueId layout_like = kNoValue;  ///< A gradient lies in memory as its value does.
  Axes layout;                     ///< Chosen by the layout pass.
};

struct Update {
  ValueId variable = kNoValue;
  ValueId value = kNoValue;
};

struct Program {
  std::vector<ValueInfo> values;
  std::vector<Command> commands;         ///< Each comes after those that write what it reads.
  std::vector<std::string> origins{""};  ///< Where commands come from, such as `node "fc" (Gemm)`.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Update> updates;  ///< Take effect after the run: every command sees the old contents.
};

/// Every value that the command reads, with repeats.
std::vector<ValueId> reads_of(const Command& command);
std::vector<ValueId> writes_of(const Command& command);
/// Visits the name of every value that the command reads.
void for_each_read(Command& command, const std::function<void(ValueId&)>& visit);
/// Visits the name of every value that the command writes.
void for_each_write(Command& command, const std::function<void(ValueId&)>& visit);
/// Visits every index of a copy, the target's first.
void for_each_index(Copy& copy, const std::function<void(Index&)>& visit);
/// Visits every index of a command, the target's first.
void for_each_index(Command& command, const std::function<void(Index&)>& visit);
Loops loops_of(const Copy& copy);
/// The one copy of a raster that only shows its source under other coordinates, or null.
const Copy* view_of(const Command& command);

/// One line for each command, and for each copy of a raster.
std::string to_string(const Program& program);
/// The command without its origin. Equal commands over the same operands give equal texts.
std::string describe(const Command& command);

}  // namespace regio
