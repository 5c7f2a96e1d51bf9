#include "tools/libregio/loss/counted_positions.hpp"

#include <algorithm>
#include <bit>

#include "core/arithmetic.hpp"
#include "core/built.hpp"
#include "geometry/builder/ops.hpp"
#include "geometry/grad/chunked_loss.hpp"

namespace regio {
namespace {

constexpr int64_t kLeastManyClasses = 256;
constexpr int64_t kChunkScores = 4 << 20;
/// With fewer rows, reading the head's weights would take longer than multiplying by them.
constexpr int64_t kLeastChunkRows = 32;

}  // namespace

Tensor counted_first(const Tensor& weights, int64_t width) {
  const int64_t examples = weights.shape()[0];
  Tensor counted(DType::Int64, {examples, width});
  for (int64_t example = 0; example < examples; ++example) {
    const std::span<float> own = weights.rows(example, example + 1).values<float>();
    int64_t filled = 0;
    for (const bool counts : {true, false}) {
      for (int64_t at = 0; at < std::ssize(own) && filled < width; ++at) {
        if ((own[at] != 0) == counts) counted.values<int64_t>()[example * width + filled++] = at;
      }
    }
  }
  return counted;
}

std::optional<Tensor> counted_positions(const LossTerm& term, const Tensor& weights) {
  const int64_t examples = weights.shape()[0];
  const int64_t positions = weights.shape()[1];
  const bool picks_among_many =
      !term.dense && term.kind == Loss::CrossEntropy && term.scores.classes >= kLeastManyClasses;
  if (!kBuildsGeneration || !picks_among_many || term.scores.class_axis >= 0 || positions == 1) return std::nullopt;

  int64_t most = 0;
  for (int64_t example = 0; example < examples; ++example) {
    most = std::max(most, positions - std::ranges::count(weights.rows(example, example + 1).values<float>(), 0.0F));
  }
  int64_t width = positions;  // each width takes a plan of its own
  for (const int64_t share : {2, 4}) width = most <= ceil_div(positions, share) ? ceil_div(positions, share) : width;
  return counted_first(weights, width);
}

std::optional<LoweredLoss> loss_at_counted_positions(const LossTerm& term, Value scores, Value labels, Value weights,
                                                     Value counted) {
  if (!kBuildsGeneration) return std::nullopt;
  const RowTail head(scores);
  if (!head.found() || scores.extent(-1) != term.scores.classes ||
      scores.size() != labels.size() * term.scores.classes) {
    return std::nullopt;
  }
  const Value starts = iota(scores.builder(), counted.extent(0)) * static_cast<double>(labels.extent(1));
  const Value picks = reshape(counted + reshape(starts, {starts.size(), 1}), {counted.size()});
  const auto column_at = [](Value all, Value rows) { return gather(reshape(all, {all.size(), 1}), rows, 0); };

  std::vector<Piece> winners;
  const auto loss_of = [&](Value rows, Value numbers) {
    const Value own_labels = column_at(labels, numbers);
    const Indices row = indices(numbers.shape());
    winners.push_back(Piece{picked_classes(term, rows, own_labels)[0](row), row}.indexed(0, numbers(row)));
    return summed_loss(term, rows, own_labels, column_at(weights, numbers));
  };
  // A power of two divides most buckets of length.
  const auto chunk_rows = std::bit_floor<uint64_t>(std::max(kChunkScores / term.scores.classes, kLeastChunkRows));
  const Value sum = chunked_loss(head, picks, static_cast<int64_t>(chunk_rows), loss_of);
  return LoweredLoss{.sum = sum, .figures = {assemble({labels.size()}, winners), labels}};
}

}  // namespace regio
