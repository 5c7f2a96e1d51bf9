#include "tools/libregio/train/encoder_cache.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "tools/libregio/edit/graph/joining.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/joined_names.hpp"
#include "tools/libregio/session/stopwatch.hpp"

namespace regio {

bool EncoderCache::suits(TrainStep& step) {
  const Session& session = step.session();
  if (!step.tuning().network->tuned().joining || step.mode() != Mode::Eval || session.batch_layout().fixed_size > 0)
    return false;
  const Names of_encoder = encoder_names(GraphIndex(session.network().graph()));
  return std::ranges::none_of(step.parameters(), [&](const Parameter& each) { return of_encoder.contains(each.name); });
}

void EncoderCache::set_keeps(bool keeps) {
  if (keeps && !file_) file_ = File::scratch(step_.options().scratch_directory);
  if (keeps && !validates_ && !keeps_)
    step_.note("The encoder is frozen, so it runs once for each example, and its results are cached on disk.");
  keeps_ = keeps;
}

void EncoderCache::add_blank_to(Tensors& inputs) const {
  inputs[kEncoded] = Tensor(DType::Float32, step_.session().shapes_of(inputs, {kEncoded})[0]);
}

void EncoderCache::add_to(Tensors& inputs, std::span<const int64_t> rows) {
  Tensor all;
  for (int64_t k = 0; k < std::ssize(rows); ++k) {
    Tensors source = MicroBatch{k, k + 1, 1}.of_inputs(step_.session().batch_layout(), inputs);
    source.erase(kDecoderIds);
    const Tensor one = result_for(source, rows[k]);
    if (k == 0) all = Tensor(DType::Float32, with_extent(one.shape(), 0, std::ssize(rows)));
    std::copy_n(one.data(), one.size_bytes(), all.data() + k * one.size_bytes());
  }
  inputs[kEncoded] = all;
}

Tensor EncoderCache::result_for(const Tensors& example, int64_t row) {
  std::string key = text("{}", row);
  for (const auto& [name, input] : example) key += to_string(input.shape());
  if (const auto found = records_.find(key); found != records_.end()) {
    Tensor kept(DType::Float32, found->second.shape);
    file_->read(found->second.offset_bytes, kept.data(), kept.size_bytes());
    return kept;
  }
  stop_if(cancelled_);
  const Stopwatch stopwatch;
  Session& session = step_.session();
  const Precision precision = validates_ ? Precision::Float32 : step_.precision();
  Tensor result = session.run(session.forward_plan(example, {kEncoded}, precision), example, cancelled_)[0];
  if (result.dtype() != DType::Float32 || result.rank() == 0 || result.shape()[0] != 1)
    fail("the encoder gives {} {} for one example", to_string(result.dtype()), to_string(result.shape()));
  forward_ms_ += stopwatch.elapsed_ms();
  // It takes at most a quarter of the room that there was.
  if (keeps_ && 3 * (file_->size_bytes() + result.size_bytes()) < file_->free_bytes()) {
    const int64_t offset_bytes = file_->size_bytes();
    file_->append(result.data(), result.size_bytes());
    records_[key] = {result.shape(), offset_bytes};
  }
  return result;
}

}  // namespace regio
