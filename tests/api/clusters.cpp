#include "tests/api/clusters.hpp"

namespace regio::test {

Model cluster_model(int64_t classes) {
  OnnxBuilder model = OnnxBuilder().input("x", {-1, kClusterFeatures}).output("y", {-1, classes > 0 ? classes : 64});
  model.weight("body", noise({kClusterFeatures, 64}, 2, 0.4)).node("MatMul", "x body", "h");
  if (classes == 0) return model.node("Relu", "h", "y").model();
  model.weight("head", noise({classes, 64}, 3)).weight("bias", noise({classes}, 4));
  return model.node("Relu", "h", "f").node("Gemm", "f head bias", "y", {{"transB", {1}}}).model();
}

TensorDataset clusters(const std::string& letters, int64_t each, uint32_t seed, float scatter) {
  const int64_t count = each * std::ssize(letters);
  Batch batch{{{"x", noise({count, kClusterFeatures}, seed, scatter)}}, Tensor(DType::Int64, {count})};
  for (int64_t row = 0; row < count; ++row) {
    const int64_t label = batch.labels.values<int64_t>()[row] = row % std::ssize(letters);
    const std::vector<float> centre = noise({kClusterFeatures}, letters[label]).to_vector<float>();
    for (int64_t k = 0; k < kClusterFeatures; ++k)
      batch.inputs["x"].values<float>()[row * kClusterFeatures + k] += centre[k];
  }
  std::vector<std::string> names;
  for (const char letter : letters) names.emplace_back(1, letter);
  return TensorDataset(batch, names);
}

double accuracy_on(const Model& model, const std::string& letters, float scatter) {
  TensorDataset data = clusters(letters, 100, 99, scatter);
  return evaluate(model, data, {.loss = {.kind = Loss::CrossEntropy}, .threads = 1}).accuracy.value();
}

std::string cross_entropy_file(const Folder& folder, const std::string& scores) {
  OnnxBuilder loss = OnnxBuilder().input(scores, {-1, -1}).input("labels", {-1}, DType::Int64).output("loss", {});
  return folder.write("loss.onnx", loss.node("SoftmaxCrossEntropyLoss", scores + " labels", "loss").bytes());
}

}  // namespace regio::test
