// Keeping the classes that the data lacks, beside any other term.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/parts.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/terms.hpp"

namespace regio {
namespace {

/// The record treats features as independent, which understates how much a score varies. On six pretrained models, 1
/// cost the old classes most, and 2 the new one.
constexpr float kVarianceFactor = 1.5;
/// On six pretrained models, this kept a group of four classes as well as an entry for each did.
constexpr float kOddsInGroup = 5;

class ReplayTerm final : public Term {
 public:
  ReplayTerm(const LossTerm& term, const Tuning& tuning, KeptClasses kept)
      : Term(term), head_(tuning.head.value()), kept_(std::move(kept)) {
    present_ = iota(head_.classes);
    std::erase_if(present_, [&](int64_t number) { return std::ranges::binary_search(kept_.absent, number); });
    for (const LoraSite& site : tuning.network->tuned().adapters) {
      if (site.weight.name == head_.weight) adapter_ = site;
    }
  }

  std::vector<std::string> values() const override { return {}; }
  Targets targets(const Batch& /*batch*/, const Describe& /*describe*/) const override { return {}; }

  void hold(Trace& trace) const override {
    hold_absent_rows(trace, head_.weight, head_.classes_first);
    if (!head_.bias.empty()) hold_absent_rows(trace, head_.bias, true);
  }

  LoweredLoss lower(const Trace& trace) const override {
    if (!kept_.are_recorded) return {trace.builder.scalar(0)};
    Value weight = as_matrix(trace.bindings.at(head_.weight), head_.classes_first);
    if (!head_.classes_first) weight = transpose(weight, {1, 0});
    if (adapter_) {
      const Values factors = trace.lower({adapter_->up(), adapter_->down()});
      weight = weight + matmul(factors[0], factors[1]) * adapter_->scale;
    }
    const Value bias = head_.bias.empty() ? full(trace.builder, {head_.classes}, 0, weight.dtype())
                                          : reshape(trace.bindings.at(head_.bias), {head_.classes});
    // Each absent class weighs as much as a present one. Only the gradient counts: the loss stays that of the data.
    const Value share = cast(trace.bindings.at(kCountBinding), weight.dtype()) / std::ssize(present_);
    // Read here, where a plan is made: a step from the caller's gradients makes the term anew.
    const ClassRecord record = read_class_record(trace.shared.network().metadata, head_.width);
    const Value replayed = replayed_loss(record, weight, bias) * share;
    LoweredLoss loss{trace.builder.scalar(0)};
    loss.minimise_instead(replayed);
    return loss;
  }

 private:
  Value as_matrix(Value stored, bool classes_first) const {
    const int64_t rest = stored.size() / head_.classes;
    return reshape(stored, classes_first ? Shape{head_.classes, rest} : Shape{rest, head_.classes});
  }

  /// Binds `name` so that only the rows of the present classes get a gradient.
  void hold_absent_rows(Trace& trace, const std::string& name, bool classes_first) const {
    const Value stored = trace.lower({name})[0];
    const Value matrix = as_matrix(stored, classes_first);
    Tensor is_present(DType::Bool, classes_first ? Shape{head_.classes, 1} : Shape{head_.classes});
    for (const int64_t number : present_) is_present.values<bool>()[number] = true;
    const Value held = select(trace.builder.constant(is_present), matrix, stop_gradient(matrix));
    trace.bindings[name] = reshape(held, stored.shape());
  }

  /// The loss that the absent classes' examples would have against each present class, if their features were normal.
  /// For a normal margin m, the mean of softplus(m) is near s softplus(mean / s), with s^2 = 1 + pi variance / 8.
  Value replayed_loss(const ClassRecord& record, Value weight, Value bias) const {
    Builder& builder = weight.builder();
    const auto rows = [&](Value x, const std::vector<int64_t>& numbers) {
      return gather(x, builder.constant(Tensor::of({std::ssize(numbers)}, numbers)), 0);
    };
    const ClassFeatures anyone = pooled(record);
    std::vector<float> means;
    std::vector<float> variances;
    std::vector<float> leads;
    for (const int64_t number : kept_.absent) {
      const ClassFeatures* entry = features_of(record, number);
      const ClassFeatures& features = entry != nullptr ? *entry : anyone;
      means.insert(means.end(), features.mean.begin(), features.mean.end());
      const auto shared_by = static_cast<float>(features.classes.size() + (entry != nullptr ? 0 : 1));
      // That of a group holds the distances between its classes already.
      for (const float spread : features.spread)
        variances.push_back(spread * spread * (shared_by > 1 ? 1 : kVarianceFactor));
      leads.push_back(shared_by > 1 ? std::log(kOddsInGroup * shared_by) : 0);
    }
    const auto by_class = [&](const std::vector<float>& values) {
      const int64_t count = std::ssize(kept_.absent);
      return builder.constant(Tensor::of({count, std::ssize(values) / count}, values).cast(weight.dtype()));
    };
    const Value variance = by_class(variances);
    const Value own = rows(weight, kept_.absent);
    // A class without an entry of its own lies where its score leads, by the likeliest way from the mean of its group.
    const Value way = variance * own;
    const Value mean = by_class(means) + way * (by_class(leads) / maximum(sum(way * own, {1}, true), 1e-12));
    const Value rivals = transpose(rows(weight, present_), {1, 0});

    const Value own_score = sum(mean * own, {1}, true) + reshape(rows(bias, kept_.absent), {mean.extent(0), 1});
    const Value margin = matmul(mean, rivals) + rows(bias, present_) - own_score;
    const Value margin_variance =
        matmul(variance, rivals * rivals) - 2 * matmul(variance * own, rivals) + sum(variance * own * own, {1}, true);
    const Value scale = sqrt(1 + relu(margin_variance) * (std::numbers::pi / 8));
    const Value scaled = margin / scale;
    return sum(scale * (relu(scaled) + apply(Op::Log1p, {exp(-abs(scaled))})), {0, 1}, false);
  }

  LinearHead head_;
  KeptClasses kept_;
  std::optional<LoraSite> adapter_;
  std::vector<int64_t> present_;
};

}  // namespace

std::unique_ptr<Term> replay_term(const LossTerm& term, const Tuning& tuning, const KeptClasses& kept) {
  require_built<kKeepingPart>();
  return std::make_unique<ReplayTerm>(term, tuning, kept);
}

}  // namespace regio
