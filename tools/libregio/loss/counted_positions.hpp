// The loss of many positions over many classes, as of tokens over a vocabulary. The model's head is computed only for
// the positions that count, and a chunk at a time.
#pragma once

#include "tools/libregio/loss/formulas.hpp"
#include "tools/libregio/loss/terms.hpp"

namespace regio {

/// The positions of each example at which the loss is computed. It follows from the labels.
constexpr const char* kCountedFeed = "regio.counted";

/// For weights of [examples, positions]: `width` positions of each example, first those that count, then others. All
/// examples may also be given as one.
Tensor counted_first(const Tensor& weights, int64_t width);
/// That feed, for a quarter, a half or all of the positions. Nothing if such labels gain nothing by it.
std::optional<Tensor> counted_positions(const LossTerm& term, const Tensor& weights);

/// As `summed_loss` and `picked_classes`. Nothing if the scores do not come from a product that treats rows alone.
std::optional<LoweredLoss> loss_at_counted_positions(const LossTerm& term, Value scores, Value labels, Value weights,
                                                     Value counted);

}  // namespace regio
