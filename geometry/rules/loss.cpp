// Losses inside a model.
#include "geometry/builder/cross_entropy.hpp"
#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// `loss_at` gives the loss of each position, for labels that have a class axis of extent 1.
Value labelled_loss(const Rule& r, Value scores, Value (*loss_at)(Value scores, Value labels, int64_t axis)) {
  Shape shape = scores.shape();
  shape.erase(shape.begin() + 1);
  r.integer_input(1);
  const Value given = cast(r.shaped_input(1, shape), DType::Int64);
  const Value ignored = r.has_attr("ignore_index")
                            ? equal(given, r.builder().constant(Tensor::of<int64_t>({}, {r.int_attr("ignore_index")})))
                            : full(r.builder(), shape, 0, DType::Bool);
  const Value labels = select(ignored, 0, given);
  const Value weights =
      r.has_input(2) ? gather(r.shaped_input(2, {scores.extent(1)}), labels, 0) : r.builder().scalar(1, scores.dtype());
  const Value losses = select(ignored, 0, reshape(loss_at(scores, unsqueeze(labels, 1), 1), shape)) * weights;

  const std::string_view reduction = r.choice_attr("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return losses;
  const Axes all = axis_range(0, losses.rank());
  const Value total = sum(losses, all, false);
  return reduction == "sum" ? total : total / sum(select(ignored, 0, weights), all, false);
}

Outputs negative_log_likelihood_rule(Rule& r) {
  return labelled_loss(r, r.float_input(0, 2),
                       [](Value x, Value labels, int64_t axis) { return -take_along(x, labels, axis); });
}

Outputs softmax_cross_entropy_rule(Rule& r) {
  const Value scores = r.float_input(0, 2);
  return {labelled_loss(r, scores, cross_entropy), log_softmax(scores, 1)};
}

}  // namespace

RuleRows loss_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"NegativeLogLikelihoodLoss", 12, 3, Yes, negative_log_likelihood_rule, "ignore_index reduction"},
      {"SoftmaxCrossEntropyLoss", 12, 3, Yes, softmax_cross_entropy_rule, "ignore_index reduction"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
