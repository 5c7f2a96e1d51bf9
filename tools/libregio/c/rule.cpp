// The handles of custom.h, over those of custom.hpp.
#include <atomic>
#include <deque>

#include "core/parts.hpp"
#include "regio/custom.h"
#include "regio/custom.hpp"
#include "tools/libregio/c/boundary.hpp"

using namespace regio::capi;
namespace custom = regio::custom;

struct regio_rule {
  explicit regio_rule(const custom::Node& given) : node(given) {}

  /// Keeps `made` until the call ends.
  template <class Kind>
  const Kind& keep(Kind made) {
    return std::get<Kind>(kept_.emplace_back(std::move(made)));
  }

  regio_index handle(custom::Index index) { return {id_of(std::move(index))}; }
  regio_element handle(custom::Element element) { return {id_of(std::move(element))}; }
  regio_value handle(custom::Operand operand) { return {id_of(std::move(operand))}; }

  const custom::Index& of(regio_index index) const { return found<custom::Index>(index.id); }
  const custom::Element& of(regio_element element) const { return found<custom::Element>(element.id); }
  const custom::Operand& operand(regio_value value) const { return found<custom::Operand>(value.id); }
  const custom::Value& of(regio_value value) const {
    const auto* tensor = std::get_if<custom::Value>(&operand(value));
    if (tensor == nullptr) refuse("a scalar serves only regio_rule_apply; regio_rule_constant makes a value");
    return *tensor;
  }
  template <class Handle>
  auto of(const Handle* handles, size_t count) const {
    std::vector<std::decay_t<decltype(of(*handles))>> all;
    for (const Handle handle : listed(handles, count, "a list of handles")) all.push_back(of(handle));
    return all;
  }

  const custom::Node& node;
  custom::Values outputs;
  std::exception_ptr fault;

 private:
  template <class Kind>
  uint64_t id_of(Kind made) {
    keep(std::move(made));
    return first_id_ + kept_.size() - 1;
  }

  template <class Kind>
  const Kind& found(uint64_t id) const {
    const Kind* kept = id - first_id_ < kept_.size() ? std::get_if<Kind>(&kept_[id - first_id_]) : nullptr;
    if (kept == nullptr) refuse("a handle is not set, or was kept from another call of a rule");
    return *kept;
  }

  static inline std::atomic<uint32_t> calls_ = 0;
  const uint64_t first_id_ = uint64_t{++calls_} << 32 | 1;  // so that no call takes another's handles for its own
  std::deque<std::variant<custom::Index, custom::Element, custom::Operand, std::string, std::vector<int64_t>,
                          std::vector<double>>>
      kept_;
};

namespace {

/// The body of every function that a rule calls. It gives zeros from the first fault on.
template <class Body>
auto in_rule(regio_rule* rule, const Body& body) noexcept -> decltype(body()) {
  try {
    if (regio::kCustomPart.is_built && rule != nullptr && !rule->fault) return body();
  } catch (...) {
    rule->fault = std::current_exception();
  }
  return decltype(body())();
}

/// Likewise, for one that gives a handle of what `body` makes.
template <class Body>
auto made(regio_rule* rule, const Body& body) noexcept {
  return in_rule(rule, [&] { return rule->handle(body()); });
}

template <class Number>
const Number* list_attribute(regio_rule* rule, std::vector<Number> (custom::Node::*read)(const std::string&) const,
                             const char* name, size_t* count) {
  return given_out(in_rule(rule, [&] { return &rule->keep((rule->node.*read)(required(name, "name"))); }), count);
}

custom::Rule rule_of(regio_rule_callback callback, void* user) {
  regio::require_built<regio::kCustomPart>();
  return [callback = required(callback, "the rule"), user](const custom::Node& node) {
    regio_rule rule(node);
    regio_error error{};
    const regio_status status = callback(user, &rule, &error);
    if (rule.fault) std::rethrow_exception(rule.fault);
    throw_if_failed(status, error, "its rule refuses it");
    if (rule.outputs.empty()) refuse("its rule did not call regio_rule_output");
    return rule.outputs;
  };
}

}  // namespace

regio_status regio_model_with_operator(const regio_model* base, const char* domain, const char* op,
                                       regio_rule_callback callback, void* user, regio_model** model,
                                       regio_error* error) {
  return create(model, error, [&] {
    const custom::Rule rule = rule_of(callback, user);
    return new regio_model(
        custom::with_operator(required(base, "base")->model, required(domain, "domain"), required(op, "op"), rule),
        base->budget_bytes);
  });
}

regio_status regio_check_gradients(regio_rule_callback callback, void* user, const regio_tensor* inputs,
                                   size_t input_count, double tolerance, regio_error* error) {
  return guarded(error, [&] {
    const custom::Rule rule = rule_of(callback, user);
    std::vector<regio::Tensor> tensors;
    for (const regio_tensor& input : listed(inputs, input_count, "inputs")) tensors.push_back(borrowed(input));
    custom::check_gradients(rule, tensors, {}, tolerance);
  });
}

size_t regio_rule_input_count(regio_rule* rule) {
  return in_rule(rule, [&] { return rule->node.input_count(); });
}

int regio_rule_has_input(regio_rule* rule, size_t number) {
  return in_rule(rule, [&] { return rule->node.has_input(number); });
}

regio_value regio_rule_input(regio_rule* rule, size_t number) {
  return made(rule, [&] { return rule->node.input(number); });
}

void regio_rule_output(regio_rule* rule, regio_value value) {
  in_rule(rule, [&] { rule->outputs.push_back(rule->of(value)); });
}

int regio_rule_has_attribute(regio_rule* rule, const char* name) {
  return in_rule(rule, [&] { return rule->node.has_attribute(required(name, "name")); });
}

int64_t regio_rule_integer(regio_rule* rule, const char* name) {
  return in_rule(rule, [&] { return rule->node.integer(required(name, "name")); });
}

double regio_rule_number(regio_rule* rule, const char* name) {
  return in_rule(rule, [&] { return rule->node.number(required(name, "name")); });
}

const char* regio_rule_text(regio_rule* rule, const char* name) {
  const char* text = in_rule(rule, [&] { return rule->keep(rule->node.text(required(name, "name"))).c_str(); });
  return text != nullptr ? text : "";
}

const int64_t* regio_rule_integers(regio_rule* rule, const char* name, size_t* count) {
  return list_attribute(rule, &custom::Node::integers, name, count);
}

const double* regio_rule_numbers(regio_rule* rule, const char* name, size_t* count) {
  return list_attribute(rule, &custom::Node::numbers, name, count);
}

regio_index regio_rule_loop(regio_rule* rule, int64_t extent) {
  return made(rule, [&] { return custom::loop(extent); });
}

regio_index regio_rule_affine(regio_rule* rule, int64_t constant, const regio_term* terms, size_t count) {
  return made(rule, [&] {
    custom::Index sum = constant;
    for (const regio_term& term : listed(terms, count, "terms")) sum = sum + rule->of(term.index) * term.factor;
    return sum;
  });
}

regio_index regio_rule_merge(regio_rule* rule, const regio_index* digits, size_t count) {
  return made(rule, [&] { return custom::merge(rule->of(digits, count)); });
}

regio_element regio_rule_at(regio_rule* rule, regio_value x, const regio_index* at, size_t count) {
  return made(rule, [&] { return rule->of(x)(rule->of(at, count)); });
}

regio_element regio_rule_padded(regio_rule* rule, regio_value x, const regio_index* at, size_t count) {
  return made(rule, [&] { return rule->of(x).padded(rule->of(at, count)); });
}

regio_element regio_rule_where(regio_rule* rule, regio_element x, regio_index index, int64_t low, int64_t high) {
  return made(rule, [&] { return rule->of(x).where(rule->of(index), low, high); });
}

regio_element regio_rule_indexed(regio_rule* rule, regio_element x, int64_t axis, regio_element position) {
  return made(rule, [&] { return rule->of(x).indexed(axis, rule->of(position)); });
}

int32_t regio_rule_type(regio_rule* rule, regio_value x) {
  return in_rule(rule, [&] { return static_cast<int32_t>(rule->of(x).dtype()); });
}

int32_t regio_rule_rank(regio_rule* rule, regio_value x) {
  return in_rule(rule, [&] { return static_cast<int32_t>(rule->of(x).shape().size()); });
}

int64_t regio_rule_extent(regio_rule* rule, regio_value x, int32_t axis) {
  return in_rule(rule, [&] {
    const regio::Shape shape = rule->of(x).shape();
    if (axis < 0 || axis >= std::ssize(shape)) regio::fail("shape {} has no axis {}", regio::to_string(shape), axis);
    return shape[axis];
  });
}

regio_value regio_rule_constant(regio_rule* rule, const regio_tensor* tensor) {
  return made(rule, [&] { return rule->node.constant(borrowed(*required(tensor, "tensor"))); });
}

regio_value regio_rule_scalar(regio_rule* rule, double number) {
  return made(rule, [&] { return custom::Operand(number); });
}

regio_value regio_rule_apply(regio_rule* rule, const char* function, const regio_value* operands, size_t count) {
  return made(rule, [&] {
    std::vector<custom::Operand> all;
    for (const regio_value operand : listed(operands, count, "operands")) all.push_back(rule->operand(operand));
    return custom::apply(required(function, "function"), all);
  });
}

regio_value regio_rule_raster(regio_rule* rule, const regio_index* out, size_t out_count, regio_element source) {
  return made(rule, [&] { return custom::raster(rule->of(out, out_count), rule->of(source)); });
}

regio_value regio_rule_reduce(regio_rule* rule, const char* function, const regio_index* out, size_t out_count,
                              const regio_index* over, size_t over_count, regio_element x) {
  using Reduction = custom::Value (*)(const custom::Indices&, const custom::Indices&, const custom::Element&);
  static constexpr std::pair<std::string_view, Reduction> kReductions[] = {
      {"sum", static_cast<Reduction>(custom::sum)}, {"max", custom::max}, {"min", custom::min}};
  return made(rule, [&] {
    for (const auto& [name, reduce] : kReductions) {
      if (name == required(function, "function"))
        return reduce(rule->of(out, out_count), rule->of(over, over_count), rule->of(x));
    }
    regio::fail("there is no reduction \"{}\"; these are known: sum max min", function);
  });
}

regio_value regio_rule_contract(regio_rule* rule, const regio_index* out, size_t out_count, const regio_index* over,
                                size_t over_count, regio_element a, regio_element b) {
  return made(rule, [&] {
    return custom::sum(rule->of(out, out_count), rule->of(over, over_count), rule->of(a), rule->of(b));
  });
}

regio_value regio_rule_cast(regio_rule* rule, regio_value x, int32_t type) {
  return made(rule, [&] { return custom::cast(rule->of(x), type_of({.type = type})); });
}

regio_value regio_rule_reshape(regio_rule* rule, regio_value x, const int64_t* shape, size_t rank) {
  return made(rule, [&] {
    const std::span extents = listed(shape, rank, "shape");
    return custom::reshape(rule->of(x), {extents.begin(), extents.end()});
  });
}

regio_value regio_rule_concat(regio_rule* rule, const regio_value* parts, size_t count, int64_t axis) {
  return made(rule, [&] { return custom::concat(rule->of(parts, count), axis); });
}

regio_value regio_rule_stop_gradient(regio_rule* rule, regio_value x) {
  return made(rule, [&] { return custom::stop_gradient(rule->of(x)); });
}
