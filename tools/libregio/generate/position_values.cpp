#include "tools/libregio/generate/position_values.hpp"

#include "schema/tensor_stream.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

Tensors evaluated(const Session& session, const Tensors& feeds, const std::vector<std::string>& names) {
  Tensors found;
  session.trace(feeds, [&](Trace& trace) {
    const Values values = trace.lower(names);
    for (size_t k = 0; k < names.size(); ++k) found[names[k]] = trace.builder.evaluate(values[k]);
  });
  return found;
}

/// Whether the last entries of each axis of `whole` are `part`.
bool ends_with(Tensor whole, const Tensor& part) {
  if (whole.rank() != part.rank()) return false;
  for (int64_t axis = 0; axis < part.rank(); ++axis) {
    const int64_t extra = whole.shape()[axis] - part.shape()[axis];
    if (extra < 0) return false;
    if (extra > 0) whole = take_rows(whole, std::span<const int64_t>(iota(whole.shape()[axis])).subspan(extra), axis);
  }
  return bytes_of(whole) == bytes_of(part);
}

}  // namespace

bool PositionValues::study(const Session& session, const FeedsOf& feeds_of, const std::string& shapes) {
  if (std::exchange(shapes_, shapes) != shapes) known_.clear();
  if (can_pad_) return *can_pad_;
  const Tensors early = evaluated(session, feeds_of(2), candidates_);
  const Tensors late = evaluated(session, feeds_of(7), candidates_);
  can_pad_ = true;
  for (const auto& [name, value] : early) {
    if (ends_with(late.at(name), value)) continue;
    fed_.push_back(name);
    if (late.at(name).shape() != value.shape()) can_pad_ = false;
  }
  return *can_pad_;
}

Tensors PositionValues::at(const Session& session, const FeedsOf& feeds_of, int64_t position) {
  if (fed_.empty()) return {};
  if (position >= std::ssize(known_)) known_.resize(position + 1);
  if (known_[position].empty()) known_[position] = evaluated(session, feeds_of(position), fed_);
  return known_[position];
}

}  // namespace regio
