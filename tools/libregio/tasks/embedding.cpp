// Each anchor should find its positive among the other texts. The labels number the texts of each example's views:
// anchor, positive, negatives. The loss is that of Henderson et al. (arXiv 1705.00652), on scaled cosines.
#include <algorithm>
#include <numeric>

#include "core/parts.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/views.hpp"
#include "tools/libregio/tasks/task.hpp"

namespace regio {
namespace {

constexpr const char* kTextsFeed = "regio.texts";  ///< The labels. They are 0 for a view that an example lacks.
constexpr double kCosineScale = 20;                ///< As in sentence-transformers.
constexpr double kExcludedScore = -1e4;

class ContrastiveTerm final : public Term {
 public:
  using Term::Term;

  Targets targets(const Batch& batch, const Describe& describe) const override {
    const Tensor texts = batch.labels.cast(DType::Int64);
    const int64_t rows = texts.shape()[0];
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<int64_t> own = texts.rows(row, row + 1).values<int64_t>();
      if (own.size() < 2 || own[0] == 0 || own[1] == 0) fail("{}: it needs an anchor and a positive", describe(row));
    }
    return {{{kTextsFeed, texts}}, static_cast<double>(rows)};
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value texts = trace.bindings.at(kTextsFeed);
    const int64_t rows = texts.extent(0);
    const int64_t count = texts.size() - rows;  // of the candidates, which start with the positives
    const Value embeddings = lower_views(trace, stated, texts.extent(1));
    trace.builder.set_origin("the loss");
    const Value scores = matmul(slice(embeddings, 0, 0, rows), transpose(slice(embeddings, 0, rows, count), {1, 0}));

    // No negative of an anchor is its own text, or one that any row of the batch gives as that anchor's positive.
    const auto number = [](Value flags) { return cast(flags, DType::Float32); };
    const Value anchors = slice(texts, 1, 0, 1);
    const Value candidates = slice(reshape(transpose(texts, {1, 0}), {1, rows + count}), 1, rows, count);
    const Value answers =
        matmul(number(equal(anchors, reshape(anchors, {1, rows}))), number(equal(slice(texts, 1, 1, 1), candidates)));
    const Value is_excluded =
        logical_or(less(0, answers), logical_or(equal(anchors, candidates), equal(candidates, 0)));
    const Value is_own = equal(reshape(iota(trace.builder, rows), {rows, 1}), iota(trace.builder, count));
    const Value logits = select(logical_and(is_excluded, logical_not(is_own)), kExcludedScore, scores * kCosineScale);
    const Value weights = number(logical_and(is_own, logical_not(equal(anchors, 0))));
    return {-sum(log_softmax(logits, 1) * weights, {0, 1}, false), sum(weights, {0, 1}, false), {embeddings}};
  }
};

/// Separate sums, which the compiler may keep in vectors.
float dot_product(std::span<const float> a, const float* b) {
  constexpr size_t kLanes = 16;
  float sums[kLanes] = {};
  size_t at = 0;
  for (; at + kLanes <= a.size(); at += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += a[at + lane] * b[at + lane];
  }
  for (; at < a.size(); ++at) sums[0] += a[at] * b[at];
  return std::accumulate(sums, sums + kLanes, 0.0F);
}

/// Searches all the data's distinct positives and negatives for each anchor.
class RecallMetric final : public Metric {
 public:
  void add(const Tensors& feeds, std::span<const Tensor> figures) override {
    const Tensor& texts = feeds.at(kTextsFeed);
    const int64_t rows = texts.shape()[0];
    const Tensor& embeddings = batches_.emplace_back(figures[0]);
    const auto embedding = [&](int64_t place) { return embeddings.rows(place, place + 1).values<float>(); };
    for (int64_t row = 0; row < rows; ++row) {
      const std::span<int64_t> own = texts.rows(row, row + 1).values<int64_t>();
      anchors_.push_back({own[0], embedding(row)});
      answers_.emplace(own[0], own[1]);
      for (int64_t view = 1; view < std::ssize(own); ++view) {
        if (own[view] != 0) candidates_.emplace(own[view], embedding(view * rows + row).data());
      }
    }
  }

  void report(const ClassNames& /*names*/, Evaluation& evaluation) const override {
    double found = 0;
    for (const auto& [anchor, embedding] : anchors_) {
      float best = -1;
      for (auto at = answers_.lower_bound({anchor, INT64_MIN}); at != answers_.end() && at->first == anchor; ++at)
        best = std::max(best, dot_product(embedding, candidates_.at(at->second)));
      bool is_beaten = false;
      for (auto at = candidates_.begin(); at != candidates_.end() && !is_beaten; ++at) {
        is_beaten = dot_product(embedding, at->second) >= best && at->first != anchor &&
                    !answers_.contains({anchor, at->first});
      }
      found += is_beaten ? 0 : 1;
    }
    evaluation.recall = found / std::ssize(anchors_);
  }

 private:
  std::vector<Tensor> batches_;  ///< They own the embeddings.
  std::vector<std::pair<int64_t, std::span<const float>>> anchors_;
  std::map<int64_t, const float*> candidates_;
  std::set<std::pair<int64_t, int64_t>> answers_;
};

std::unique_ptr<Term> contrastive_term(const LossTerm& term) {
  require_built<kEmbeddingsPart>();
  return std::make_unique<ContrastiveTerm>(term);
}

std::unique_ptr<Metric> recall_metric(const LossTerm& /*term*/) {
  require_built<kEmbeddingsPart>();
  return std::make_unique<RecallMetric>();
}

Prediction predict_embedding(const Scores& scores) { return {.values = scores.values}; }

}  // namespace

const Task kEmbedding{contrastive_term, recall_metric, predict_embedding};

}  // namespace regio
