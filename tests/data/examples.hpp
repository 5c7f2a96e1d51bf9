// What the tests of every data format share.
#pragma once

#include <numeric>

#include "regio/data.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {

using Numbers = std::vector<double>;
using Words = std::vector<std::string>;

/// A model that only declares `ports`, which is all that a data set looks at.
inline Model model_with(const std::string& ports, const Metadata& metadata = {}) {
  std::string entries;
  for (const auto& [key, value] : metadata) entries += proto::entry(14, key, value);
  const std::string bytes = proto::model(ports, entries);
  return Model::from_bytes(std::as_bytes(std::span(bytes)));
}

inline Batch read_all(Dataset& examples, std::optional<uint64_t> augmentation = std::nullopt) {
  std::vector<int64_t> rows(examples.size());
  std::iota(rows.begin(), rows.end(), 0);
  return examples.read(rows, augmentation);
}

inline Numbers numbers_of(const Tensor& tensor) { return tensor.to_vector<double>(); }

inline Numbers counting(size_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace regio::test
