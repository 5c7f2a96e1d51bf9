// Examples in memory, and how they are compared with those of files.
#pragma once

#include <numeric>

#include "regio/examples.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {

/// Fails the test if it is asked again after its end.
inline ExampleSource source_of(std::vector<Example> examples) {
  return [examples = std::move(examples), next = size_t{0}]() mutable -> std::optional<Example> {
    if (next > examples.size()) FAIL("the source is asked after its end");
    return ++next <= examples.size() ? std::optional(examples[next - 1]) : std::nullopt;
  };
}

inline void check_same_batch(const Batch& got, const Batch& wanted) {
  const auto content = [](const Tensor& tensor) {
    return std::tuple(tensor.dtype(), tensor.shape(), tensor.to_vector<double>());
  };
  REQUIRE(got.inputs.size() == wanted.inputs.size());
  for (const auto& [name, tensor] : wanted.inputs) CHECK((content(got.inputs.at(name)) == content(tensor)));
  CHECK((content(got.labels) == content(wanted.labels)));
}

inline std::vector<std::string> written_for(Dataset& examples, const Model& model) {
  std::vector<std::string> texts;
  Predictor(model).predict_each(examples, [&](int64_t, const Prediction& one) { texts.push_back(one.text.value()); });
  return texts;
}

/// For each use, `examples` must give bit for bit what `path` does. `unlabelled` stands in for it in a prediction.
inline void check_like_files(const std::vector<Example>& examples, const std::string& path, const Model& model,
                             const ExampleOptions& options = {}, const std::string& unlabelled = "") {
  for (const Use use : {Use::Training, Use::Evaluation, Use::Prediction}) {
    CAPTURE(path, use);
    const auto held = open_examples(source_of(examples), model, options, use);
    const auto files =
        open_examples(use == Use::Prediction && !unlabelled.empty() ? unlabelled : path, model, options, use);
    REQUIRE(held->size() == files->size());
    CHECK(held->class_names() == files->class_names());
    CHECK(held->metadata() == files->metadata());
    CHECK(held->fingerprint() == files->fingerprint());
    CHECK(held->augments() == files->augments());
    if (use == Use::Prediction && files->writing() != nullptr) {  // clips without text have no batches
      CHECK(written_for(*held, model) == written_for(*files, model));
      continue;
    }
    Ids rows(held->size());
    std::iota(rows.rbegin(), rows.rend(), 0);
    check_same_batch(held->read(rows, std::nullopt), files->read(rows, std::nullopt));
    check_same_batch(held->read(rows, 7), files->read(rows, 7));
  }
}

}  // namespace regio::test
