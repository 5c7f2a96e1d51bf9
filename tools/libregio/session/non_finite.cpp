#include "tools/libregio/session/non_finite.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// The commands in a row that come from one node, forward or backward.
struct NodeCommands {
  std::string place;
  std::vector<ValueId> operands;  ///< The floats that earlier nodes wrote, the latest first.
};

/// Watches each float that one node hands to another.
class FiniteProbes {
 public:
  FiniteProbes(Builder& builder, const Values& results) {
    const Program& program = builder.program();
    for (const Command& command : program.commands) {
      const std::string place =
          (command.phase == Phase::Forward ? "" : "the gradient of ") + program.origins[command.origin];
      if (nodes_.empty() || nodes_.back().place != place) nodes_.push_back({place});
      for (const ValueId value : reads_of(command)) {
        const auto writer = writers_.find(value);
        const bool is_handed_over = writer != writers_.end() && writer->second + 1 < nodes_.size();
        if (is_handed_over && is_float(program.values[value].type)) nodes_.back().operands.push_back(value);
      }
      for (const ValueId value : writes_of(command)) writers_[value] = nodes_.size() - 1;
    }
    for (const Value& result : results) results_.push_back(result.id());
    for (NodeCommands& node : nodes_) std::ranges::sort(node.operands, std::greater());
  }

  /// For each watched value that `results` need, a scalar that is NaN unless all of it is finite.
  Values lower(Builder& builder) {
    std::vector<ValueId> pending = results_;
    std::map<ValueId, Value> probes;
    while (!pending.empty()) {
      const Value value(&builder, pending.back());
      pending.pop_back();
      if (!writers_.contains(value.id()) || !probes.emplace(value.id(), value).second) continue;
      const std::vector<ValueId>& operands = nodes_[writers_.at(value.id())].operands;
      pending.insert(pending.end(), operands.begin(), operands.end());
    }
    Values lowered;
    for (const auto& [id, value] : probes) {
      numbers_[id] = lowered.size();
      lowered.push_back(sum(value - value, iota(value.rank()), false));
    }
    return lowered;
  }

  /// A mask may hold infinities by design, but it is made before the scores that it meets. So the latest operand that
  /// is not finite is followed.
  std::string first_place(const std::vector<Tensor>& probes) const {
    const auto is_not_finite = [&](ValueId value) {
      return numbers_.contains(value) && std::isnan(probes[numbers_.at(value)].to_vector<double>()[0]);
    };
    std::string place;
    for (const std::vector<ValueId>* suspects = &results_;;) {
      const auto culprit = std::ranges::find_if(*suspects, is_not_finite);
      if (culprit == suspects->end()) return place;
      const NodeCommands& node = nodes_[writers_.at(*culprit)];
      place = text(" (first at {})", node.place);
      suspects = &node.operands;
    }
  }

 private:
  std::vector<NodeCommands> nodes_;
  std::map<ValueId, size_t> writers_;  ///< Into `nodes_`.
  std::map<ValueId, size_t> numbers_;  ///< Of the probes.
  std::vector<ValueId> results_;
};

}  // namespace

std::string place_not_finite(Session& session, const Tensors& feeds, const Session::Define& define) {
  std::optional<FiniteProbes> probes;
  const auto probe = [&](Trace& trace) { return probes.emplace(trace.builder, define(trace)).lower(trace.builder); };
  session.forget_plans();  // so that `probe` is called
  try {
    const std::vector<Tensor> results = session.run("probes of ", feeds, probe, {});
    return probes.value().first_place(results);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Limit) throw;
    return {};
  }
}

}  // namespace regio
