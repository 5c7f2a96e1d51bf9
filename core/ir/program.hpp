// A computation as a list of primitive commands over tensors that are each written once.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "core/built.hpp"
#include "core/ir/index.hpp"
#include "core/ir/match.hpp"
#include "core/ir/op.hpp"
#include "core/variable.hpp"
#include "core/weight_store.hpp"
#include "regio/precision.hpp"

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

/// The part of a loop that matters, which only a run knows.
struct LiveRange {
  ValueId bounds = kNoValue;  ///< Two int64: its first point, and the one after its last.
  int64_t extent = 0;         ///< Of the whole loop.

  explicit operator bool() const { return kBuildsAttention && bounds != kNoValue; }
  bool operator==(const LiveRange&) const = default;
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
  /// If any, one for each of two factors, which are bytes and count from these. The sum is taken exactly, in int32, and
  /// the target is int32 or float32. Only a pass makes such a product, so it has no gradient.
  std::vector<Access> zero_points;
  Precision precision = Precision::Float32;  ///< Under Mixed, the backend may round the two factors.
  /// A promise that the points of its one summed loop outside this range change nothing. Whoever cuts that loop
  /// leaves it void.
  LiveRange live;
};

/// So many products of two differences of bytes cannot overflow an int32.
constexpr int64_t kMostIntegerTaps = 32768;
/// A build that has no quantised operator leaves out the pass and the kernels for products of bytes.
#ifdef REGIO_NO_INTEGER_PRODUCTS
constexpr bool kBuildsIntegerProducts = false;
#else
constexpr bool kBuildsIntegerProducts = true;
#endif

constexpr bool is_byte(DType type) { return type == DType::UInt8 || type == DType::Int8; }

/// Reads row-major inputs and fills row-major outputs.
using HostFunction = std::function<void(std::span<const Tensor> inputs, std::span<Tensor> outputs)>;

/// What the primitives cannot say, such as sorting. It has no gradient.
struct Host {
  std::string name;
  HostFunction function;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
};

struct Command;

/// Runs its body once for each position of the first axis of some tensors. Nothing outside reads a value of the body,
/// but the body may read any earlier value.
struct Scan {
  /// `current` is `initial` in the first turn, and then the `next` of the turn before. `last` is the final `next`.
  struct State {
    ValueId initial = kNoValue;
    ValueId current = kNoValue;
    ValueId next = kNoValue;
    ValueId last = kNoValue;
  };
  /// In the turn for position t, `entry` is `whole[t]`.
  struct Stack {
    ValueId whole = kNoValue;
    ValueId entry = kNoValue;
  };

  int64_t length = 0;
  bool reversed = false;  ///< The turns go from the last position to the first.
  std::vector<State> states;
  std::vector<Stack> inputs;
  std::vector<Stack> outputs;
  std::vector<Command> body;
};

template <>
inline constexpr bool kBuildsKind<Scan> = kBuildsScans;

/// Commands fuse within a phase. A value that a later phase needs may be computed again there.
enum class Phase : uint8_t { Forward, Backward, Update };

struct Command {
  std::variant<Raster, Map, Reduce, Host, Scan> body;
  int32_t origin = 0;  ///< Indexes Program::origins.
  Phase phase = Phase::Forward;

  /// For finding a pattern, where every other kind is rightly left alone. To handle each kind, `match` the body.
  template <class Body>
  const Body* as() const {
    return kBuildsKind<Body> ? std::get_if<Body>(&body) : nullptr;
  }
  template <class Body>
  Body* as() {
    return kBuildsKind<Body> ? std::get_if<Body>(&body) : nullptr;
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
  /// In place of `constant`, where the contents are encoded, or are not made before a plan is prepared.
  SharedWeight weight;
};

/// A constant, as the weight store knows it.
inline SharedWeight weight_of(const ValueInfo& value) {
  return value.weight ? value.weight : stored_weight(value.constant);
}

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
  int64_t spared_flops = 0;     ///< What Winograd's algorithm has taken off the products.
};

/// Every value that the command reads, with repeats.
std::vector<ValueId> reads_of(const Command& command);
std::vector<ValueId> writes_of(const Command& command);
/// Visits the name of every value that the command reads.
void for_each_read(Command& command, const std::function<void(ValueId&)>& visit);
/// Visits the name of every value that the command writes.
void for_each_write(Command& command, const std::function<void(ValueId&)>& visit);
/// Visits every name in the command, those within a scan too, as a use or as a definition. Definitions come first.
void for_each_name(Command& command, const std::function<void(ValueId&)>& use,
                   const std::function<void(ValueId&)>& define);
/// What a turn starts with: the current states and the entries of the inputs.
std::vector<ValueId> parameters_of(const Scan& scan);
/// What a turn gives: the next states and the entries of the outputs.
std::vector<ValueId> results_of(const Scan& scan);
/// Visits every index of a copy, the target's first.
void for_each_index(Copy& copy, const std::function<void(Index&)>& visit);
/// Visits every index of a command, the target's first. A scan has none of its own.
void for_each_index(Command& command, const std::function<void(Index&)>& visit);
Loops loops_of(const Copy& copy);
/// The one copy of a raster that only shows its source under other coordinates, or null.
const Copy* view_of(const Command& command);

/// One line for each command, and for each copy of a raster.
std::string to_string(const Program& program);
/// The command without its origin. Equal commands over the same operands give equal texts.
std::string describe(const Command& command);

}  // namespace regio
