// Losses inside a model.
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

Value likelihood_loss(const Rule& r, Value log_probabilities) {
  Shape shape = log_probabilities.shape();
  shape.erase(shape.begin() + 1);
  r.integer_input(1);
  const Value given = cast(r.shaped_input(1, shape), DType::Int64);
  const Value ignored = r.has_attr("ignore_index")
                            ? equal(given, r.builder().constant(Tensor::of<int64_t>({}, {r.int_attr("ignore_index")})))
                            : full(r.builder(), shape, 0, DType::Bool);
  const Value labels = select(ignored, 0, given);
  const Value weights = r.has_input(2) ? gather(r.shaped_input(2, {log_probabilities.extent(1)}), labels, 0)
                                       : r.builder().scalar(1, log_probabilities.dtype());
  const Value picked = reshape(take_along(log_probabilities, unsqueeze(labels, 1), 1), shape);
  const Value losses = -select(ignored, 0, picked) * weights;

  const std::string_view reduction = r.choice_attr("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Axes all = axis_range(0, losses.rank());
  const Value total = sum(losses, all, false);
  return reduction == "sum" ? total : total / sum(select(ignored, 0, weights), all, false);
}

Outputs negative_log_likelihood_rule(Rule& r) { return likelihood_loss(r, r.float_input(0, 2)); }

Outputs softmax_cross_entropy_rule(Rule& r) {
  const Value log_probabilities = log_softmax(r.float_input(0, 2), 1);
  return {likelihood_loss(r, log_probabilities), log_probabilities};
}

}  // namespace

RuleRows loss_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"NegativeLogLikelihoodLoss", 12, 3, Yes, negative_log_likelihood_rule},
      {"SoftmaxCrossEntropyLoss", 12, 3, Yes, softmax_cross_entropy_rule},
  };
  return kRows;
}

}  // namespace regio::rules
