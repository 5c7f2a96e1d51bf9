#include "geometry/rules/lower.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "geometry/rules/rule_table.hpp"

namespace regio {
namespace lowering {
namespace {

using NodeList = std::vector<const Node*>;

/// Before IR version 4, a subgraph lists its initializers as further inputs.
size_t required_inputs(const Graph& graph) {
  size_t count = graph.inputs.size();
  while (count > 0 && graph.initializers.contains(graph.inputs[count - 1].name)) --count;
  return count;
}

/// One visit to a graph: the main one, a function's body, a branch or an iteration.
struct Scope {
  const Graph& graph;
  const Opsets& opsets;
  Scope* outer = nullptr;                 ///< Whose names it may read.
  const Attributes* arguments = nullptr;  ///< Of the function call that it lies in.
  int64_t subgraph_depth = 0;
  int64_t call_depth = 0;
  std::unordered_map<std::string_view, Slot> slots;
};

/// Brings float16 and bfloat16 to float32.
Slot widened(Slot slot) {
  if (!slot.value || !is_half(slot.value.dtype())) return slot;
  return {cast(slot.value, DType::Float32), slot.value.dtype()};
}

/// The node, with references to a function's attributes replaced by their values.
Node with_arguments(Node node, const Attributes& arguments) {
  for (auto entry = node.attributes.begin(); entry != node.attributes.end();) {
    if (const auto* reference = std::get_if<AttributeReference>(&entry->second)) {
      const auto found = arguments.find(reference->name);
      if (found == arguments.end() || std::holds_alternative<AttributeReference>(found->second)) {
        entry = node.attributes.erase(entry);
        continue;
      }
      entry->second = found->second;
    }
    ++entry;
  }
  return node;
}

class Lowering {
 public:
  Lowering(Builder& builder, const Network& network, const CustomRules& custom,
           const std::function<void()>& before_body, RunContext& context)
      : builder_(builder), context_(context), handlers_(network, custom), before_body_(before_body) {}

  void lower_nodes(Scope& scope, const NodeList& nodes) {
    for (const Node* node : nodes) {
      try {
        if (scope.arguments != nullptr) {
          bind_outputs(scope, *node, lower_node(scope, with_arguments(*node, *scope.arguments)));
        } else {
          bind_outputs(scope, *node, lower_node(scope, *node));
        }
      } catch (const Error& error) {
        fail(error.kind(), "{}: {}", node_label(*node), error.what());
      }
    }
  }

  Slot look_up(Scope& innermost, const std::string& name) {
    if (name.empty()) return {};
    for (Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->slots.find(name); found != scope->slots.end()) return found->second;
      const auto stored = scope->graph.initializers.find(name);
      if (stored == scope->graph.initializers.end()) continue;
      Slot& constant = constants_[&stored->second];
      if (!constant) constant = widened(builder_.constant(stored->second, name));
      return constant;
    }
    fail("\"{}\" has no value: it is no given input, no initializer and no output of an earlier node", name);
  }

 private:
  Slots lower_node(Scope& scope, const Node& node) {
    if (++node_count_ > builder_.limits().nodes) {
      fail(ErrorKind::Limit,
           "with functions inlined and loops unrolled, the model exceeds the limit of {} nodes; raise Limits::nodes",
           builder_.limits().nodes);
    }
    const Handler handler = handlers_.find(node, scope.opsets);
    if (!handler.refusal.empty()) fail(ErrorKind::Unsupported, "{}", handler.refusal);
    const std::string origin = node_label(node);
    builder_.set_origin(origin);
    Slots inputs;
    for (const std::string& name : node.inputs) inputs.push_back(look_up(scope, name));
    if (handler.function != nullptr) return call(scope, node, *handler.function, inputs);

    const auto inliner = [&](const Graph& graph, const Slots& operands) {
      Scope inner{graph, scope.opsets, &scope, scope.arguments, scope.subgraph_depth + 1, scope.call_depth};
      if (operands.size() < required_inputs(graph) || operands.size() > graph.inputs.size()) {
        fail("its subgraph must have {} inputs, but has {}", operands.size(), graph.inputs.size());
      }
      Slots results = lower_graph(inner, operands);
      builder_.set_origin(origin);
      return results;
    };
    const auto run = [&](const Slots& operands) {
      Rule rule(builder_, context_, node, handler.opset, operands, inliner);
      return (handler.custom != nullptr ? Outputs((*handler.custom)(rule)) : handler.rule->function(rule)).slots;
    };
    if (handler.rule == nullptr) return typed_like(run(inputs), inputs);
    const size_t most = handler.rule->operands.most();
    if (most != Operands::kVariadic && inputs.size() > most) fail("has {} inputs, but takes {}", inputs.size(), most);
    Slots outputs = typed_like(run(inputs), inputs);
    if (take_float_twins(*handler.rule, inputs)) {
      const Slots reals = run(inputs);
      for (size_t k = 0; k < outputs.size(); ++k) {
        if (reals[k].value && is_float(reals[k].value.dtype())) outputs[k].real = reals[k].value;
      }
    }
    return outputs;
  }

  /// Quantised integers keep their twin through copies, and the sums of an integer product through the addition of a
  /// bias. Returns whether the rule is to run again, on the floats that this has put among its inputs.
  static bool take_float_twins(const RuleInfo& rule, Slots& inputs) {
    if (inputs.empty() || !inputs[0].real) return false;
    const bool adds_to_sums = rule.operands[0] == OperandRole::Added && inputs[0].value.dtype() == DType::Int32;
    if (!adds_to_sums && rule.gradient != Gradient::Copy) return false;
    const DType type = inputs[0].real.dtype();
    for (Slot& input : std::span(inputs).first(adds_to_sums ? inputs.size() : 1))
      input = Slot(cast(input.real ? input.real : input.value, type));
    return true;
  }

  /// Gives float32 results the stated type of the first float input.
  static Slots typed_like(Slots outputs, const Slots& inputs) {
    const auto is_single = [](const Slot& slot) { return slot.value && slot.value.dtype() == DType::Float32; };
    const auto model = std::find_if(inputs.begin(), inputs.end(), is_single);
    for (Slot& output : outputs) {
      output = widened(output);
      if (model != inputs.end() && is_single(output) && !output.stated_type) {
        output.stated_type = model->stated_type.value_or(DType::Float32);
      }
    }
    return outputs;
  }

  static void bind_outputs(Scope& scope, const Node& node, const Slots& outputs) {
    for (size_t k = 0; k < node.outputs.size(); ++k) {
      if (node.outputs[k].empty()) continue;
      if (k >= outputs.size()) fail("names {} outputs, but gives {}", node.outputs.size(), outputs.size());
      scope.slots.emplace(node.outputs[k], outputs[k]);  // a name that the caller gave keeps its value
    }
  }

  Slots call(const Scope& caller, const Node& node, const Function& function, const Slots& inputs) {
    calls_.resize(caller.call_depth);  // a failed attempt to roll a loop may have left more
    if (std::count(calls_.begin(), calls_.end(), &function) != 0) fail("function {} calls itself", function.name);
    const size_t most = function.body.inputs.size();
    if (inputs.size() > most) fail("has {} inputs, but takes {}", inputs.size(), most);
    Attributes arguments = node.attributes;
    arguments.insert(function.defaults.begin(), function.defaults.end());
    Scope body{function.body, function.opsets, nullptr, &arguments, caller.subgraph_depth, caller.call_depth + 1};
    calls_.push_back(&function);
    return lower_graph(body, inputs);
  }

  Slots lower_graph(Scope& scope, const Slots& inputs) {
    if (before_body_) before_body_();
    const Limits& limits = builder_.limits();
    if (scope.subgraph_depth > limits.subgraph_depth) {
      fail(ErrorKind::Limit, "subgraphs nest deeper than the limit of {}; raise Limits::subgraph_depth",
           limits.subgraph_depth);
    }
    if (scope.call_depth > limits.call_depth) {
      fail(ErrorKind::Limit, "function calls nest deeper than the limit of {}; raise Limits::call_depth",
           limits.call_depth);
    }
    const Graph& graph = scope.graph;
    for (size_t k = 0; k < graph.inputs.size(); ++k) {
      const std::string& name = graph.inputs[k].name;
      if (k < inputs.size()) scope.slots[name] = inputs[k];
      if (k >= inputs.size() && !graph.initializers.contains(name)) scope.slots[name] = Slot();
    }
    const auto [schedule, is_new] = schedules_.try_emplace(&graph);
    if (is_new) schedule->second = needed_nodes(graph, output_names(graph));
    lower_nodes(scope, schedule->second);
    Slots outputs;
    for (const Port& output : graph.outputs) outputs.push_back(look_up(scope, output.name));
    return outputs;
  }

  Builder& builder_;
  RunContext& context_;
  Handlers handlers_;
  const std::function<void()>& before_body_;
  std::map<const Graph*, NodeList> schedules_;
  std::map<const Tensor*, Slot> constants_;
  std::vector<const Function*> calls_;
  int64_t node_count_ = 0;
};

Scope main_scope(const Network& network, const Bindings& given) {
  Scope scope{network.graph, network.opsets};
  for (const auto& [name, value] : given) scope.slots[name] = widened(value);
  // The caller may have widened a value already.
  const auto state = [&](const std::string& name, DType type) {
    if (is_half(type) && given.contains(name) && given.at(name).dtype() == DType::Float32) {
      scope.slots[given.find(name)->first].stated_type = type;
    }
  };
  for (const Port& input : network.graph.inputs) state(input.name, input.type.value_or(DType::Float32));
  for (const auto& [name, tensor] : network.graph.initializers) state(name, tensor.dtype());
  return scope;
}

}  // namespace
}  // namespace lowering

Values lower(Builder& builder, const Network& network, const Bindings& given, const std::vector<std::string>& wanted,
             const CustomRules& custom, const std::function<void()>& before_body, RunContext* context) {
  RunContext as_exported;
  lowering::Lowering lowering(builder, network, custom, before_body, context != nullptr ? *context : as_exported);
  lowering::Scope scope = lowering::main_scope(network, given);
  lowering.lower_nodes(scope, needed_nodes(network.graph, wanted, given));
  builder.set_origin("");
  Values values;
  for (const std::string& name : wanted) {
    values.push_back(lowering.look_up(scope, name).value);
    if (!values.back()) fail(ErrorKind::Unsupported, "\"{}\" is no tensor, and only tensors can leave a model", name);
  }
  return values;
}

}  // namespace regio
