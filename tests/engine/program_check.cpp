#include "tests/engine/program_check.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/builder/element.hpp"

namespace regio::test {
namespace {

void require_that(bool holds, const char* rule) {
  if (!holds) fail("expected that {}", rule);
}

class ProgramChecker {
 public:
  explicit ProgramChecker(const Program& program) : program_(program) {
    for (const ValueInfo& value : program.values) {
      defined_.push_back(value.role != Role::Computed);
      require_that(value.layout.empty() || std::ranges::is_permutation(value.layout, iota(std::ssize(value.shape))),
                   "a layout lists each axis once");
    }
  }

  void run() {
    check_commands(program_.commands);
    for (const ValueId output : program_.outputs) require_that(defined_.at(output), "each output is written");
    for (const Update& update : program_.updates) {
      require_that(defined_.at(update.value) && info(update.variable).role == Role::Variable &&
                       are_alike(update.variable, update.value),
                   "an update fits its variable");
    }
  }

  void operator()(const Raster& raster) const {
    require_that(!raster.copies.empty(), "a raster has a copy");
    const ValueId target = raster.copies.front().target.value;
    int64_t assigned = 0;
    for (const Copy& copy : raster.copies) {
      require_that(copy.target.value == target, "a raster has one target");
      require_that(info(copy.source.value).type == info(target).type, "a copy keeps its type");
      const Loops loops = loops_of(copy);
      check_access(copy.source, loops);
      check_access(copy.target, loops);
      if (copy.condition) check_access(copy.condition->operand, loops);
      if (copy.combine == Combine::Assign) assigned += element_count(extents_of(loops));
    }
    require_that(raster.starts_at_zero || assigned >= element_count(info(target).shape), "a raster fills its target");
  }

  void operator()(const Map& map) const {
    require_that(std::ssize(map.operands) == arity(map.op), "a function has all its operands");
    check_result(map.target);
    for (const Access& operand : map.operands) check_access(operand, loops_of(map.target.at));
  }

  void operator()(const Reduce& reduce) const {
    const bool is_product = reduce.factors.size() == 2 && reduce.combine == Combine::Sum;
    require_that(reduce.factors.size() == 1 || is_product, "only a sum has two factors");
    check_result(reduce.target);
    Loops loops = loops_of(reduce.target.at);
    require_that(without(reduce.over, loops) == reduce.over, "no loop of the result is reduced");
    loops.insert(loops.end(), reduce.over.begin(), reduce.over.end());
    for (const Access& factor : reduce.factors) check_access(factor, loops, reduce.guards);
  }

  void operator()(const Host& host) const { require_that(!host.outputs.empty(), "a host step has a result"); }

  void operator()(const Scan& scan) {
    for (const ValueId parameter : parameters_of(scan)) define(parameter);
    check_commands(scan.body);
    for (const Scan::State& state : scan.states) {
      for (const ValueId value : {state.initial, state.next, state.last})
        require_that(are_alike(value, state.current), "a state keeps its type and shape");
    }
    for (const auto* stacks : {&scan.inputs, &scan.outputs}) {
      for (const Scan::Stack& stack : *stacks) {
        Shape shape = info(stack.entry).shape;
        shape.insert(shape.begin(), scan.length);
        require_that(info(stack.whole).shape == shape, "a stack has an entry for each turn");
      }
    }
    for (const ValueId result : results_of(scan)) require_that(defined_.at(result), "each result of a turn is written");
    for (const ValueId parameter : parameters_of(scan)) defined_[parameter] = false;
    for (const Command& command : scan.body) {
      for (const ValueId written : writes_of(command)) defined_[written] = false;
    }
  }

 private:
  const ValueInfo& info(ValueId value) const { return program_.values.at(value); }
  bool are_alike(ValueId a, ValueId b) const { return info(a).type == info(b).type && info(a).shape == info(b).shape; }

  void define(ValueId value) {
    require_that(!defined_.at(value), "each value is written once");
    defined_[value] = true;
  }

  void check_commands(const std::vector<Command>& commands) {
    for (const Command& command : commands) {
      try {
        for (const ValueId read : reads_of(command)) require_that(defined_.at(read), "a value is written first");
        std::visit(*this, command.body);
        for (const ValueId written : writes_of(command)) define(written);
      } catch (const Error& error) {
        fail("{}: {}", describe(command), error.what());
      }
    }
  }

  void check_result(const Access& target) const {
    require_that(covers(target.at, info(target.value).shape), "each element of a result is written once");
  }

  void check_access(const Access& access, const Loops& loops, const Guards& guards = {}) const {
    Shape shape = info(access.value).shape;
    for (const Lookup& lookup : access.lookups) {
      require_inside(lookup.at, info(lookup.table).shape, loops, guards);
      shape.at(lookup.axis) = 1;
    }
    require_inside(access.at, shape, loops, guards);
  }

  const Program& program_;
  std::vector<bool> defined_;
};

}  // namespace

void check_program(std::string_view pass, const Program& program) {
  try {
    ProgramChecker(program).run();
  } catch (const Error& error) {
    fail(ErrorKind::Internal, "after pass {}: {}", pass, error.what());
  }
}

}  // namespace regio::test
