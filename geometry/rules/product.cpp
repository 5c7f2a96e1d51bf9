// Matrix products, determinants and Einsum.
#include <algorithm>

#include "geometry/rules/common.hpp"
#include "geometry/rules/visible_keys.hpp"

namespace regio::rules {
namespace {

Outputs matmul_rule(Rule& r) {
  const Value a = r.input(0, 1);
  return matmul_over_visible_keys(r, a, r.input(1, 1));
}

Outputs gemm_rule(Rule& r) { return gemm(r); }

/// Gaussian elimination. With full pivoting, zero pivots come last, so the gradient is right for singular matrices too.
Outputs det_rule(Rule& r) {
  const Value x = r.float_input(0, 2);
  const int64_t size = x.extent(-1);
  if (x.extent(-2) != size) fail("the matrices of shape {} must be square", to_string(x.shape()));
  if (size > r.builder().limits().loop_iterations)
    fail(ErrorKind::Limit, "{} rows exceed the limit on iterations", size);
  const Shape batch = part(x.shape(), 0, x.rank() - 2);
  Value a = reshape(x, {element_count(batch), size, size});
  Value product = full(r.builder(), {a.extent(0), 1, 1}, 1, x.dtype());
  for (int64_t n = size; n > 0; --n) {
    const Indices i = indices(a.shape());
    const Value best =
        cast(extreme(Combine::Max, {i[0], index(1), index(1)}, {i[1], i[2]}, abs(a)(i)).winner, DType::Int64);
    for (const int64_t axis : {1, 2}) {
      const Value chosen = apply(axis == 1 ? Op::Div : Op::Rem, {best, static_cast<double>(n)});
      const Value at = coordinate(r.builder(), a.shape(), axis);
      a = take_along(a, expand(select(equal(at, 0), chosen, select(equal(at, chosen), 0, at)), a.shape()), axis);
      product = select(equal(chosen, 0), product, -product);
    }
    const Values rows = split(a, 1, {1, n - 1});
    const Values top = split(rows[0], 2, {1, n - 1});
    const Values rest = split(rows[1], 2, {1, n - 1});
    product = product * top[0];
    a = rest[1] - rest[0] * top[1] / select(equal(top[0], 0), 1, top[0]);
  }
  return reshape(product, batch);
}

/// A tensor with one label for each axis. Those that an ellipsis covers are labelled 1, 2, ... from the right.
struct EinsumTerm {
  Value value;
  std::string labels;
};

bool is_ellipsis_label(char label) { return label < 'A'; }

std::string einsum_labels(const std::string& term, int64_t ellipsis_rank) {
  std::string labels;
  const size_t ellipsis = term.find("...");
  for (size_t k = 0; k < term.size(); ++k) {
    if (k == ellipsis) {
      for (int64_t axis = ellipsis_rank; axis > 0; --axis) labels += static_cast<char>(axis);
      k += 2;
    } else if ((term[k] >= 'a' && term[k] <= 'z') || (term[k] >= 'A' && term[k] <= 'Z')) {
      labels += term[k];
    } else {
      fail("the equation's term \"{}\" may hold only letters and one ellipsis", term);
    }
  }
  return labels;
}

/// Multiplies one or two terms, and sums over every label that `kept` lacks.
EinsumTerm einsum_step(const std::vector<EinsumTerm>& terms, const std::string& kept) {
  std::map<char, Index> loops;
  for (const EinsumTerm& term : terms) {
    for (size_t axis = 0; axis < term.labels.size(); ++axis) {
      const int64_t extent = term.value.shape()[axis];
      Index& loop = loops.try_emplace(term.labels[axis], index(extent)).first->second;
      if (loop.extent() == 1) loop = index(extent);
      if (extent != 1 && extent != loop.extent()) {
        fail("axes with the same label have the extents {} and {}", loop.extent(), extent);
      }
    }
  }
  std::vector<Element> factors;
  for (const EinsumTerm& term : terms) {
    Indices at;
    for (const char label : term.labels) {
      at.push_back(term.value.shape()[at.size()] == loops[label].extent() ? loops[label] : Index(0));
    }
    factors.push_back(term.value(at));
  }
  EinsumTerm result;
  Indices out;
  for (const char label : kept) {
    const auto found = loops.find(label);
    if (found == loops.end()) continue;
    result.labels += label;
    out.push_back(found->second);
    loops.erase(found);
  }
  Indices over;
  for (const auto& [label, loop] : loops) over.push_back(loop);
  if (terms.size() == 1) {
    result.value = over.empty() ? raster(out, factors[0]) : reduce(Combine::Sum, out, over, factors[0]);
  } else {
    result.value = over.empty() ? apply(Op::Mul, out, factors) : contract(out, over, factors[0], factors[1]);
  }
  return result;
}

Outputs einsum_rule(Rule& r) {
  std::string equation = r.string_attr("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ',';
  require_count("the equation's left side", std::count(left.begin(), left.end(), ','), r.input_count());

  std::vector<EinsumTerm> terms;
  std::string all;
  int64_t ellipsis_rank = 0;
  for (size_t begin = 0; begin < left.size(); begin = left.find(',', begin) + 1) {
    const std::string term = left.substr(begin, left.find(',', begin) - begin);
    const Value x = r.input(terms.size(), 0, 'A' - 1);
    const int64_t covered = x.rank() - std::ssize(einsum_labels(term, 0));
    terms.push_back({x, einsum_labels(term, covered)});
    if (std::ssize(terms.back().labels) != x.rank())
      fail("term \"{}\" does not fit shape {}", term, to_string(x.shape()));
    ellipsis_rank = std::max(ellipsis_rank, covered);
    all += terms.back().labels;
  }

  std::string output = einsum_labels(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), ellipsis_rank);
  for (char label = 'A'; arrow == std::string::npos && label <= 'z'; ++label) {
    if (std::count(all.begin(), all.end(), label) == 1) output += label;
  }
  for (const char label : output) {
    if (!is_ellipsis_label(label) &&
        (all.find(label) == std::string::npos || output.find(label) != output.rfind(label))) {
      fail("output label {} must appear once in the output, and in an input", label);
    }
  }

  if (terms.size() == 1) return einsum_step(terms, output).value;
  EinsumTerm product = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    std::string kept = output;
    for (size_t later = next + 1; later < terms.size(); ++later) kept += terms[later].labels;
    product = einsum_step({product, terms[next]}, kept);
  }
  return product.value;
}

}  // namespace

Value gemm(const Rule& r) {
  const Value a = r.input(0, 2, 2);
  const Value b = r.input(1, 2, 2);
  const bool turn_a = r.bool_attr("transA");
  const bool turn_b = r.bool_attr("transB");
  const Index m = index(a.extent(turn_a ? 1 : 0));
  const Index k = index(a.extent(turn_a ? 0 : 1));
  const Index n = index(b.extent(turn_b ? 0 : 1));
  if (b.extent(turn_b ? 1 : 0) != k.extent()) {
    fail("cannot multiply {}{} by {}{}", to_string(a.shape()), turn_a ? " transposed" : "", to_string(b.shape()),
         turn_b ? " transposed" : "");
  }
  const auto scaled = [&](Value x, const char* name) {
    const double factor = r.float_attr(name, 1);
    if (factor == 1) return x;
    return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::Float64) * factor, x.dtype());
  };
  const Value y =
      scaled(contract({m, n}, {k}, turn_a ? a({k, m}) : a({m, k}), turn_b ? b({n, k}) : b({k, n})), "alpha");
  if (!r.has_input(2) || r.float_attr("beta", 1) == 0) return y;
  fitted(r.input(2), y.shape(), "C");
  return y + scaled(r.input(2), "beta");
}

RuleRows product_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Det", 11, 1, Yes, det_rule},
      {"Einsum", 12, "w~", Yes, einsum_rule, "equation", "Operands are multiplied from left to right."},
      {"Gemm", 1, "xwb Gemm", Yes, gemm_rule, "alpha beta broadcast transA transB"},
      {"MatMul", 1, "xw MatMul", Yes, matmul_rule},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
