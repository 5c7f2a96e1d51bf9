// From a model's nodes to primitive commands.
#pragma once

#include "geometry/rules/handlers.hpp"
#include "geometry/rules/run_context.hpp"

namespace regio {

/// Lowers the nodes that the values named `wanted` need, and returns those values. `given` binds the inputs, and may
/// bind any other name of the main graph, such as a weight to a variable or an inner value to a cached one; what only
/// that name needs is skipped. Other initializers become constants. float16 and bfloat16 are computed in float32, and
/// returned so. Errors name their node. `before_body` is called before each turn of a loop, branch and function call,
/// and may throw to end the work. Without a `context`, the model acts as exported.
Values lower(Builder& builder, const Network& network, const Bindings& given, const std::vector<std::string>& wanted,
             const CustomRules& custom = {}, const std::function<void()>& before_body = {},
             RunContext* context = nullptr);

}  // namespace regio
