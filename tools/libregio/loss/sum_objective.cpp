// Several losses, over one forward pass.
#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// For each example: what turns the term's sum into its weighted mean, times the number of examples.
constexpr const char* kTermFactorFeed = "regio.term_factor";

/// Starts the names of a term's feeds.
std::string term_prefix(size_t term) { return text("regio.term{}/", term); }

/// Adds the term's entries again, under the names that the term knows them by.
template <class Map>
Map with_own_names(Map entries, size_t term) {
  const std::string prefix = term_prefix(term);
  for (const auto& [name, entry] : Map(entries)) {
    if (name.starts_with(prefix)) entries[name.substr(prefix.size())] = entry;
  }
  return entries;
}

class TermMetric final : public Metric {
 public:
  TermMetric(std::unique_ptr<Metric> tally, size_t term) : tally_(std::move(tally)), term_(term) {}

  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    tally_->add(with_own_names(feeds, term_), figures);
  }
  void report(const ClassNames& names, Evaluation& evaluation) const override { tally_->report(names, evaluation); }

 private:
  std::unique_ptr<Metric> tally_;
  size_t term_;
};

class SumObjective final : public Objective {
 public:
  explicit SumObjective(std::vector<WeightedObjective> terms) : terms_(std::move(terms)) {
    while (tallied_ < terms_.size() && !terms_[tallied_].objective->tally()) ++tallied_;
  }

  std::vector<std::string> values() const override {
    std::set<std::string> all;
    for (const WeightedObjective& term : terms_) {
      for (const std::string& name : term.objective->values()) all.insert(name);
      if (term.labels != kLabelsArray) all.insert(array_feed(term.labels));
    }
    return {all.begin(), all.end()};
  }

  Targets targets(const Batch& batch, const Describe& describe) const override {
    const int64_t rows = batch.labels.shape()[0];
    Targets all{.total = static_cast<double>(rows)};
    for (size_t k = 0; k < terms_.size(); ++k) {
      const WeightedObjective& term = terms_[k];
      Targets own = term.objective->targets({batch.inputs, data_array(batch, term.labels)}, describe);
      const double factor = own.total > 0 ? term.weight * all.total / own.total : 0;
      own.feeds[kTermFactorFeed] = Tensor::of({rows}, std::vector<double>(rows, factor));
      for (const auto& [name, feed] : own.feeds) all.feeds[term_prefix(k) + name] = feed;
    }
    return all;
  }

  LoweredLoss lower(const Trace& trace) const override {
    // Once they are bound, the terms find their values without lowering the model again.
    const std::vector<std::string> names = values();
    const Values lowered = trace.lower(names);
    Bindings bound = trace.bindings;
    for (size_t k = 0; k < names.size(); ++k) bound[names[k]] = lowered[k];

    LoweredLoss total{trace.builder.scalar(0)};
    for (size_t k = 0; k < terms_.size(); ++k) {
      Trace own = trace;
      own.bindings = with_own_names(bound, k);
      const LoweredLoss loss = terms_[k].objective->lower(own);
      if (k == tallied_) total.figures = loss.figures;
      if (terms_[k].weight == 0) continue;
      const Value factor = raster({}, own.bindings.at(kTermFactorFeed)({0}));
      total.sum = total.sum + cast(loss.sum, DType::Float32) * cast(factor, DType::Float32);
    }
    return total;
  }

  bool mixes_examples() const override {
    return std::ranges::any_of(terms_, [](const WeightedObjective& term) { return term.objective->mixes_examples(); });
  }

  int64_t class_count() const override {
    return tallied_ < terms_.size() ? terms_[tallied_].objective->class_count() : 0;
  }

  std::unique_ptr<Metric> tally() const override {
    if (tallied_ == terms_.size()) return nullptr;
    return std::make_unique<TermMetric>(terms_[tallied_].objective->tally(), tallied_);
  }

  std::string note() const override {
    std::string sentences;
    for (const WeightedObjective& term : terms_) {
      const std::string own = term.objective->note();
      if (own.empty() || term.weight == 0) continue;
      sentences += text("{}For \"{}\": {}", sentences.empty() ? "" : " ", term.labels, own);
    }
    return sentences;
  }

 private:
  std::vector<WeightedObjective> terms_;
  size_t tallied_ = 0;
};

}  // namespace

std::unique_ptr<Objective> sum_objective(std::vector<WeightedObjective> terms) {
  return std::make_unique<SumObjective>(std::move(terms));
}

}  // namespace regio
