// The module regio.custom, whose types regio/custom.pyi states.
#include "regio/custom.hpp"

#include <nanobind/stl/variant.h>

#include "bindings.hpp"

namespace regio::python {
namespace {

using custom::Element;
using custom::Index;
using custom::Indices;
using custom::Node;
using custom::Value;

nb::object call_rule(const nb::object& function, const Node& node) {
  try {
    return function(nb::cast(node, nb::rv_policy::copy));
  } catch (const nb::python_error& error) {
    // As an Error again, a refusal of the builder gets the name of its node.
    if (!error.matches(nb::module_::import_("regio._errors").attr("InvalidError"))) throw;
    throw Error(ErrorKind::Invalid, nb::str(error.value()).c_str());
  }
}

Indices coordinates_of(nb::handle key) {
  Indices at;
  if (nb::try_cast(nb::isinstance<nb::tuple>(key) ? nb::borrow(key) : nb::object(nb::make_tuple(key)), at)) return at;
  throw nb::type_error("each coordinate must be an Index or an int");
}

std::vector<Tensor> tensor_list(const nb::iterable& arrays) {
  std::vector<Tensor> tensors;
  for (const nb::handle array : arrays) tensors.push_back(tensor_of(array));
  return tensors;
}

custom::Operand operand_of(nb::handle operand) {
  if (nb::isinstance<Value>(operand)) return nb::cast<Value>(operand);
  return static_cast<double>(nb::float_(operand));
}

void bind_index(nb::module_& module) {
  nb::class_<Index>(module, "Index", "A coordinate: a constant plus multiples of loops.")
      .def(nb::init_implicit<int64_t>())
      .def_prop_ro("extent", &Index::extent)
      .def("__add__", [](const Index& a, const Index& b) { return a + b; })
      .def("__radd__", [](const Index& a, const Index& b) { return b + a; })
      .def("__sub__", [](const Index& a, const Index& b) { return a - b; })
      .def("__rsub__", [](const Index& a, const Index& b) { return b - a; })
      .def("__mul__", [](const Index& a, int64_t factor) { return a * factor; })
      .def("__rmul__", [](const Index& a, int64_t factor) { return a * factor; })
      .def("__neg__", [](const Index& a) { return a * -1; });
  module.def("loop", &custom::loop, "extent"_a);
  module.def("loops", &custom::loops, "shape"_a);
  module.def("merge", &custom::merge, "digits"_a);
}

void bind_value(nb::module_& module) {
  nb::class_<Element>(module, "Element", "One element of a value for each point of some loops.")
      .def("where", &Element::where, "index"_a, "low"_a, "high"_a)
      .def("indexed", &Element::indexed, "axis"_a, "position"_a);

  nb::class_<Value> value(module, "Value", "A tensor that the plan will compute.");
  value.def_prop_ro("dtype", [](const Value& x) { return numpy_type(x.dtype()); })
      .def_prop_ro("shape", &Value::shape)
      .def("__getitem__", [](const Value& x, nb::handle key) { return x(coordinates_of(key)); })
      .def("padded", [](const Value& x, const nb::args& at) { return x.padded(coordinates_of(at)); })
      .def("__neg__", [](const Value& x) { return -x; });
  for (const std::string name : {"add", "sub", "mul", "truediv", "pow"}) {
    const std::string function = name == "truediv" ? "div" : name;
    value.def(("__" + name + "__").c_str(), [function](const Value& a, nb::handle b) {
      return custom::apply(function, {a, operand_of(b)});
    });
    value.def(("__r" + name + "__").c_str(), [function](const Value& b, nb::handle a) {
      return custom::apply(function, {operand_of(a), b});
    });
  }
  value.attr("__array_ufunc__") = nb::none();  // a NumPy scalar on the left then defers to the operators above
}

void bind_functions(nb::module_& module) {
  module.def("raster", &custom::raster, "out"_a, "source"_a);
  module.def(
      "sum",
      [](const Indices& out, const Indices& over, const Element& a, const Element* b) {
        return b != nullptr ? custom::sum(out, over, a, *b) : custom::sum(out, over, a);
      },
      "out"_a, "over"_a, "a"_a, "b"_a = nb::none());
  module.def("max", &custom::max, "out"_a, "over"_a, "x"_a);
  module.def("min", &custom::min, "out"_a, "over"_a, "x"_a);
  module.def("apply", [](const std::string& function, const nb::args& given) {
    std::vector<custom::Operand> operands;
    for (const nb::handle operand : given) operands.push_back(operand_of(operand));
    return custom::apply(function, operands);
  });
  module.def(
      "cast",
      [](const Value& x, nb::handle dtype) {
        return custom::cast(x, tensor_of(nb::module_::import_("numpy").attr("empty")(0, dtype)).dtype());
      },
      "x"_a, "dtype"_a);
  module.def("reshape", &custom::reshape, "x"_a, "shape"_a);
  module.def("concat", &custom::concat, "parts"_a, "axis"_a);
  module.def("stop_gradient", &custom::stop_gradient, "x"_a);
}

}  // namespace

custom::Rule rule_of(const nb::callable& function) {
  return [kept = shared(function)](const Node& node) {
    const WithGil gil;
    const nb::object result = call_rule(*kept, node);
    if (nb::isinstance<Value>(result)) return custom::Values{nb::cast<Value>(result)};
    if (custom::Values values; nb::try_cast(result, values)) return values;
    throw Error(ErrorKind::Invalid,
                std::string("a rule must return a Value or a list of them, not ") + nb::inst_name(result).c_str());
  };
}

void bind_custom(nb::module_& module) {
  bind_index(module);
  bind_value(module);
  bind_functions(module);
  nb::class_<Node>(module, "Node", "What a rule sees of its node.")
      .def_prop_ro("input_count", &Node::input_count)
      .def("has_input", &Node::has_input, "number"_a)
      .def("input", &Node::input, "number"_a)
      .def(
          "constant", [](const Node& node, nb::handle array) { return node.constant(tensor_of(array)); }, "array"_a)
      .def("has_attribute", &Node::has_attribute, "name"_a)
      .def("integer", &Node::integer, "name"_a, "fallback"_a = nb::none())
      .def("number", &Node::number, "name"_a, "fallback"_a = nb::none())
      .def("text", &Node::text, "name"_a)
      .def("integers", &Node::integers, "name"_a)
      .def("numbers", &Node::numbers, "name"_a);

  module.def(
      "with_operator",
      [](const Model& model, const std::string& domain, const std::string& op, const nb::callable& rule) {
        return custom::with_operator(model, domain, op, rule_of(rule));
      },
      "model"_a, "domain"_a, "op"_a, "rule"_a);
  module.def(
      "run",
      [](const nb::callable& rule, const nb::iterable& inputs, const custom::Attributes& attributes) {
        nb::list arrays;
        for (const Tensor& output : custom::run(rule_of(rule), tensor_list(inputs), attributes)) {
          arrays.append(array_of(output));
        }
        return arrays;
      },
      "rule"_a, "inputs"_a, "attributes"_a = nb::dict());
  module.def(
      "check_gradients",
      [](const nb::callable& rule, const nb::iterable& inputs, const custom::Attributes& attributes, double tolerance) {
        return custom::check_gradients(rule_of(rule), tensor_list(inputs), attributes, tolerance);
      },
      "rule"_a, "inputs"_a, "attributes"_a = nb::dict(), "tolerance"_a = 1e-3);
}

}  // namespace regio::python
