#include "tools/libregio/generate/length_switches.hpp"

#include <algorithm>
#include <cmath>

#include "geometry/builder/ops.hpp"

namespace regio {
namespace {

/// A node that asks whether one operand exceeds the other.
struct Comparison {
  const Node* node;
  Shape shape;
  std::vector<double> margins;  ///< By how much it does, in each trial.
};

bool is_ordering(const Node& node) {
  const bool compares = node.op.starts_with("Greater") || node.op.starts_with("Less");
  return compares && node.domain.empty() && node.inputs.size() == 2 && node.outputs.size() == 1;
}

std::vector<Comparison> comparisons_of(const Graph& graph) {
  std::vector<Comparison> comparisons;
  for (const Node* node : needed_nodes(graph, output_names(graph))) {
    if (is_ordering(*node)) comparisons.push_back({node});
  }
  return comparisons;
}

/// Adds each comparison's margin for these inputs, and drops those that compare more than two numbers.
void add_margins(const Session& session, const Tensors& feeds, std::vector<Comparison>& comparisons) {
  if (comparisons.empty()) return;
  std::vector<std::string> operands;
  for (const Comparison& each : comparisons) {
    operands.insert(operands.end(), each.node->inputs.begin(), each.node->inputs.end());
  }
  std::vector<Comparison> kept;
  session.trace(feeds, [&](Trace& trace) {
    const Values values = trace.lower(operands);
    for (size_t k = 0; k < comparisons.size(); ++k) {
      const Value a = values[2 * k];
      const Value b = values[2 * k + 1];
      if (a.size() != 1 || b.size() != 1) continue;
      const Tensor difference = trace.builder.evaluate(cast(a, DType::Float64) - cast(b, DType::Float64));
      Comparison& each = kept.emplace_back(comparisons[k]);
      each.shape = difference.shape();
      each.margins.push_back(difference.values<double>()[0] * (each.node->op.starts_with("Less") ? -1 : 1));
    }
  });
  comparisons = std::move(kept);
}

}  // namespace

LengthSwitches::LengthSwitches(const Session& session, const FeedsOf& feeds_of) {
  constexpr int64_t kTrial = 5;
  std::vector<Comparison> comparisons = comparisons_of(session.network().graph());
  add_margins(session, feeds_of(kTrial, 0), comparisons);
  add_margins(session, feeds_of(kTrial, kTrial - 2), comparisons);
  add_margins(session, feeds_of(kTrial + 1, kTrial - 2), comparisons);
  for (const auto& [node, shape, margins] : comparisons) {
    // It counts the text if it moves by one with each token, whether that is cached or new.
    const double slope = margins[2] - margins[1];
    if (margins[0] != margins[1] || std::abs(slope) != 1) continue;
    const Switch found{node->outputs[0], shape, node->op.ends_with("OrEqual"), margins[0] - slope * kTrial, slope};
    // One that only tells a lone token from several is about shapes, and must see them as they are.
    if (found.at(1) == found.at(kTrial) && found.at(1) != found.at(INT32_MAX)) switches_.push_back(found);
  }
}

bool LengthSwitches::Switch::at(int64_t length) const {
  const double margin = base + slope * static_cast<double>(length);
  return includes_zero ? margin >= 0 : margin > 0;
}

bool LengthSwitches::agree(int64_t length, int64_t other) const {
  return std::ranges::all_of(switches_, [&](const Switch& each) { return each.at(length) == each.at(other); });
}

int64_t LengthSwitches::padded_length(int64_t length, int64_t most) const {
  while (most > length && !agree(length, most)) --most;
  return most;
}

Tensors LengthSwitches::feeds(int64_t length) const {
  Tensors answers;
  for (const Switch& each : switches_) answers[each.name] = Tensor::of<bool>(each.shape, {each.at(length)});
  return answers;
}

bool compares_alike(const Session& session, const Tensors& inputs, const Tensors& others) {
  std::vector<Comparison> comparisons = comparisons_of(session.network().graph());
  add_margins(session, inputs, comparisons);
  add_margins(session, others, comparisons);
  return std::ranges::all_of(comparisons,
                             [](const Comparison& each) { return (each.margins[0] <=> 0) == (each.margins[1] <=> 0); });
}

}  // namespace regio
