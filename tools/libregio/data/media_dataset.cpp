#include "media_dataset.hpp"

#include "fail.hpp"

namespace regio::data {

const MediaFile& MediaDataset::file_at(int64_t row) const {
  if (row < 0 || row >= size()) fail("row {} is outside the {} examples", row, size());
  return media_.files[row];
}

Tensor MediaDataset::read_labels(std::span<const int64_t> rows) {
  std::vector<int64_t> labels;
  for (const int64_t row : rows) labels.push_back(file_at(row).label);
  return Tensor::of<int64_t>({std::ssize(rows)}, labels);
}

Batch MediaDataset::batch_of_labels(std::span<const int64_t> rows) {
  const Tensor labels = read_labels(rows);
  return {{}, is_labelled() ? labels : Tensor()};
}

Tensor MediaDataset::decoded(int64_t row) const {
  const Decoded& stored = decoded_.at(row);
  Tensor example(stored.type, stored.shape);
  store_->read(stored.offset_bytes, example.data(), example.size_bytes());
  return example;
}

void MediaDataset::decode_all(MediaSource& source, const Decode& decode) {
  while (const std::optional<Tensor> example = source.next(decode)) {
    decoded_.push_back({example->dtype(), example->shape(), store_->size_bytes()});
    store_->append(example->data(), example->size_bytes());
  }
  media_ = source.finish();
}

}  // namespace regio::data
