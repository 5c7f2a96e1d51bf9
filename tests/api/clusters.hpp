// A small classifier, and classes that it can learn in a moment.
#pragma once

#include "tests/api/models.hpp"

namespace regio::test {

constexpr int64_t kClusterFeatures = 24;

/// x -> a layer (body) -> Relu -> f -> a head (head, bias) -> y, as a pretrained classifier is. Without classes, it
/// gives f as y.
Model cluster_model(int64_t classes = 7);
/// Each letter names a class, whose examples scatter around a centre of its own.
TensorDataset clusters(const std::string& letters, int64_t each, uint32_t seed, float scatter = 1);
/// On other examples of these classes.
double accuracy_on(const Model& model, const std::string& letters, float scatter = 1);

/// Writes the cross-entropy of an output against the labels, and gives the path.
std::string cross_entropy_file(const Folder& folder, const std::string& scores = "y");

}  // namespace regio::test
