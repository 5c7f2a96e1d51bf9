#pragma once

#include "harness.hpp"
#include "regio/data.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {

/// Opens a file for a model that declares `ports`, and reads its last and its first example.
inline void read_examples(const std::string& path, const std::string& ports, bool labelled) {
  const std::string bytes = proto::model(ports);
  const Model model = Model::from_bytes(std::as_bytes(std::span(bytes)));
  succeeds([&] {
    const data::Options options{.max_array_bytes = 1 << 20, .max_pixels = 1 << 18, .sample_rate = 8000};
    const auto examples = (labelled ? data::open_dataset : data::open_unlabelled)(path, model, options);
    const int64_t rows[] = {examples->size() - 1, 0};
    for (const auto& [name, input] : examples->read(rows, 1).inputs)
      demand(input.shape().at(0) == 2, "two rows are read");
  });
}

}  // namespace regio::test
