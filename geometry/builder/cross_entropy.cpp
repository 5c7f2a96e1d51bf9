#include "geometry/builder/cross_entropy.hpp"

#include "geometry/builder/ops.hpp"

namespace regio {

Value cross_entropy(Value scores, Value labels, int64_t axis) {
  const Indices position = indices(labels.shape());
  Indices at_label = position;
  at_label[axis] = 0;
  const Value picked = raster(position, scores(at_label).indexed(axis, labels(position)));
  const Value highest = reduce(Combine::Max, scores, {axis}, true);
  const Value log_partition = log(sum(exp(scores - highest), {axis}, true));

  // The gradient of the gather would be a tensor of zeros and ones. Comparing class numbers fuses with the softmax.
  const auto gradient = [=](Value dy) {
    const int64_t count = scores.extent(axis);
    const Value classes = iota(scores.builder(), count, count <= 1 << 24 ? DType::Float32 : DType::Int64);
    Shape along_axis(scores.rank(), 1);
    along_axis[axis] = count;
    const Value is_label = equal(reshape(classes, along_axis), gather(classes, labels, 0));
    const Value probability = exp(scores - highest - log_partition);
    return Values{dy * select(is_label, probability - 1.0, probability)};
  };
  return with_gradient(highest - picked + log_partition, {scores}, gradient);
}

}  // namespace regio
