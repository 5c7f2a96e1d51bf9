#include "tests/engine/interpreter.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <stdexcept>

namespace regio::test {
namespace {

class Interpreter {
 public:
  Interpreter(const Program& program, const std::vector<Numbers>& inputs, double noise)
      : program_(program), noise_(noise) {
    for (const ValueInfo& value : program.values) {
      if (value.role == Role::Constant) {
        values_.push_back(WeightStore().borrow(*weight_of(value)).to_vector<double>());
      } else {
        values_.push_back(value.variable ? value.variable->read().to_vector<double>()
                                         : Numbers(element_count(value.shape)));
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) values_[program.inputs[i]] = inputs[i];
  }

  Interpretation run() {
    for (const Command& command : program_.commands) std::visit(*this, command.body);
    for (const ValueId output : program_.outputs) result_.outputs.push_back(values_[output]);
    for (const Update& update : program_.updates) result_.outputs.push_back(values_[update.value]);
    return result_;
  }

  void operator()(const Raster& raster) {
    for (double& element : values_[raster.copies.front().target.value]) element = raster.starts_at_zero ? 0 : NAN;
    for (const Copy& copy : raster.copies) {
      each_point(loops_of(copy), [&] {
        if (copy.condition && at(copy.condition->operand) != static_cast<double>(of(copy.condition->equals))) return;
        at(copy.target) = join(copy.combine, at(copy.target), at(copy.source));
      });
    }
  }

  void operator()(const Map& map) {
    each_point(loops_of(map.target.at), [&] {
      double x[3] = {};
      for (size_t i = 0; i < map.operands.size(); ++i) x[i] = at(map.operands[i]);
      const double y = function(map.op, x[0], x[1], x[2]);
      const bool rounds = (map.op >= Op::Sqrt && map.op <= Op::Pow && map.op != Op::Relu && map.op != Op::Not);
      at(map.target) = rounds && is_float(program_.values[map.target.value].type) ? rounded(y) : y;
    });
  }

  void operator()(const Reduce& reduce) {
    const double starts[] = {0, 0, 1, -HUGE_VAL, HUGE_VAL};
    each_point(loops_of(reduce.target.at), [&] {
      double total = starts[static_cast<int>(reduce.combine)];
      bool first = true;
      each_point(reduce.over, [&] {
        for (const Guard& guard : reduce.guards) {
          if (of(guard.index) < guard.low || of(guard.index) >= guard.high) return;
        }
        const double before = total;
        total = join(reduce.combine, total,
                     at(reduce.factors[0]) * (reduce.factors.size() == 2 ? at(reduce.factors[1]) : 1));
        if (reduce.winner != kNoValue && (first || total != before)) {
          at({reduce.winner, reduce.target.at}) = static_cast<double>(of(reduce.position));
        }
        first = false;
      });
      at(reduce.target) = total;
    });
  }

  void operator()(const Host& /*host*/) { throw std::logic_error("a host step is no primitive"); }

  void operator()(const Scan& scan) {
    for (const Scan::State& state : scan.states) values_[state.last] = values_[state.initial];
    for (int64_t done = 0; done < scan.length; ++done) {
      const int64_t t = scan.reversed ? scan.length - 1 - done : done;
      for (const Scan::State& state : scan.states) values_[state.current] = values_[state.last];
      for (const auto& [whole, entry] : scan.inputs)
        std::copy_n(values_[whole].begin() + t * std::ssize(values_[entry]), values_[entry].size(),
                    values_[entry].begin());
      for (const Command& command : scan.body) std::visit(*this, command.body);
      for (const auto& [whole, entry] : scan.outputs)
        std::ranges::copy(values_[entry], values_[whole].begin() + t * std::ssize(values_[entry]));
      for (const Scan::State& state : scan.states) values_[state.last] = values_[state.next];
    }
  }

 private:
  template <class Visit>
  void each_point(const Loops& loops, const Visit& visit) {
    for (const Loop& loop : loops) point_[loop.id] = 0;
    for (size_t moving = 1; moving > 0;) {
      visit();
      for (moving = loops.size(); moving > 0 && ++point_[loops[moving - 1].id] == loops[moving - 1].extent; --moving) {
        point_[loops[moving - 1].id] = 0;
      }
    }
  }

  int64_t of(const Index& index) const {
    int64_t value = index.constant();
    for (const Index::Term& term : index.terms()) value += term.factor * point_[term.loop.id];
    return value;
  }

  double& at(const Access& access) {
    const Shape& shape = program_.values[access.value].shape;
    int64_t offset = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t coordinate = of(access.at[axis]);
      for (const Lookup& lookup : access.lookups) {
        if (lookup.axis != static_cast<int64_t>(axis)) continue;
        const auto position = static_cast<int64_t>(at({lookup.table, lookup.at}));
        coordinate += position < 0 ? position + shape[axis] : position;
      }
      if (coordinate < 0 || coordinate >= shape[axis]) throw std::logic_error("an access leaves its tensor");
      offset = offset * shape[axis] + coordinate;
    }
    return values_[access.value][offset];
  }

  /// Equal numbers stay equal.
  double rounded(double x) const {
    const auto hash = static_cast<int64_t>(std::bit_cast<uint64_t>(x) % 1000003);
    return x * (1 + noise_ * static_cast<double>(hash % 2001 - 1000) / 1000);
  }

  bool less(double a, double b) {
    if (a != b) result_.closest_call = std::min(result_.closest_call, std::abs(a - b));
    return a < b;
  }

  double join(Combine combine, double old, double x) {
    if (combine == Combine::Max) return less(old, x) ? x : old;
    if (combine == Combine::Min) return less(x, old) ? x : old;
    return combine == Combine::Sum ? old + rounded(x) : combine == Combine::Product ? rounded(old * x) : x;
  }

  double function(Op op, double a, double b, double c) {
    const auto normal = [&] { return (1 + std::erf(a / std::numbers::sqrt2)) / 2; };
    // clang-format off
    switch (op) {
      case Op::Cast:       return a;
      case Op::Neg:        return -a;
      case Op::Abs:        return less(a, 0) ? -a : a;
      case Op::Sign:       return less(a, 0) ? -1 : a > 0;
      case Op::Round:      return std::nearbyint(a);
      case Op::Sqrt:       return std::sqrt(a);
      case Op::Exp:        return std::exp(a);
      case Op::Expm1:      return std::expm1(a);
      case Op::Log:        return std::log(a);
      case Op::Log1p:      return std::log1p(a);
      case Op::Sin:        return std::sin(a);
      case Op::Cos:        return std::cos(a);
      case Op::Tanh:       return std::tanh(a);
      case Op::Erf:        return std::erf(a);
      case Op::Sigmoid:    return 1 / (1 + std::exp(-a));
      case Op::Relu:       return less(a, 0) ? 0 : a;
      case Op::Gelu:       return a * normal();
      case Op::GeluSlope:  return normal() + a * std::exp(-a * a / 2) / std::sqrt(2 * std::numbers::pi);
      case Op::Swish:      return a / (1 + std::exp(-a));
      case Op::SwishSlope: return 0.5 + std::tanh(a / 2) / 2 + a / (2 + 2 * std::cosh(a));
      case Op::HardSwish:  return a <= -3 ? 0 : a >= 3 ? a : a * (a + 3) / 6;
      case Op::HardSwishSlope: return a <= -3 ? 0 : a >= 3 ? 1 : (2 * a + 3) / 6;
      case Op::Add:        return a + b;
      case Op::Sub:        return a - b;
      case Op::Mul:        return a * b;
      case Op::Div:        return a / b;
      case Op::Pow:        return std::pow(a, b);
      case Op::Max:        return join(Combine::Max, a, b);
      case Op::Min:        return join(Combine::Min, a, b);
      case Op::And:        return a != 0 && b != 0;
      case Op::Equal:      return !less(a, b) && !less(b, a);
      case Op::Less:       return less(a, b);
      case Op::LessEqual:  return !less(b, a);
      case Op::Not:        return a == 0 ? 1 : 0;
      case Op::Select:     return a != 0 ? b : c;
      case Op::Clamp:      return join(Combine::Min, join(Combine::Max, a, b), c);
      case Op::KeepIfLess: return less(b, c) ? a : 0;
      default:             throw std::logic_error(std::string("the interpreter lacks ") + name_of(op));
    }
    // clang-format on
  }

  const Program& program_;
  double noise_;
  std::vector<Numbers> values_;
  int64_t point_[64] = {};
  Interpretation result_;
};

}  // namespace

Interpretation interpret(const Program& program, const std::vector<Numbers>& inputs, double noise) {
  return Interpreter(program, inputs, noise).run();
}

}  // namespace regio::test
