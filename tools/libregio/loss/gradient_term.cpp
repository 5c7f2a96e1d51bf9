// A loss that the caller computes, of which only the gradient is known.
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/session/output_gradients.hpp"

namespace regio {
namespace {

constexpr const char* kExampleSharesFeed = "regio.example_shares";

class GradientTerm final : public Term {
 public:
  explicit GradientTerm(std::vector<std::string> outputs)
      : Term({.source = LossTerm::Source::Gradients}), outputs_(std::move(outputs)) {}

  std::vector<std::string> values() const override { return outputs_; }

  /// The gradients are taken to be those of a mean, so the examples count as one in all.
  Targets targets(const Batch& batch, const Describe& /*describe*/) const override {
    const int64_t rows = batch.labels.shape()[0];
    return {{{kExampleSharesFeed, Tensor::of({rows}, std::vector<float>(rows, 1 / static_cast<float>(rows)))}}};
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value count = sum(trace.bindings.at(kExampleSharesFeed), {0}, false);
    return {.sum = trace.builder.scalar(0), .count = count, .seeds = fed_seeds(trace, outputs_)};
  }

 private:
  std::vector<std::string> outputs_;
};

}  // namespace

std::unique_ptr<Term> gradient_term(std::vector<std::string> outputs) {
  return std::make_unique<GradientTerm>(std::move(outputs));
}

}  // namespace regio
