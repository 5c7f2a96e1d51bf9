// Writes the tiny models of the Java tests, and a tokenizer beside them. Usage: java_test_models FOLDER
#include "tests/api/tiny_detector.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

/// The sum of the tokens' embeddings, and a head of two classes.
OnnxBuilder text_classifier() {
  return OnnxBuilder()
      .input("input_ids", {-1, -1}, DType::Int64)
      .input("attention_mask", {-1, -1}, DType::Int64)
      .output("logits", {-1, 2})
      .weight("one", Tensor::of<int64_t>({1}, {1}))
      .weight("words", noise({kVocabulary, 8}, 1))
      .weight("head", noise({8, 2}, 2))
      .weight("bias", noise({2}, 3))
      .node("Gather", "words input_ids", "embedded")
      .node("Cast", "attention_mask", "mask", {{"to", {1}}})
      .node("Unsqueeze", "mask one", "row")
      .node("MatMul", "row embedded", "sum")
      .node("Flatten", "sum", "features")
      .node("Gemm", "features head bias", "logits");
}

/// The energy of 800 samples behind each of eight filters, and a head of two classes.
OnnxBuilder sound_classifier() {
  return OnnxBuilder()
      .input("sound", {-1, 1, 800})
      .output("logits", {-1, 2})
      .weight("taps", noise({8, 1, 9}, 1))
      .weight("head", noise({8, 2}, 2))
      .weight("bias", noise({2}, 3))
      .node("Conv", "sound taps", "filtered")
      .node("Relu", "filtered", "rectified")
      .node("GlobalAveragePool", "rectified", "mean")
      .node("Flatten", "mean", "features")
      .node("Gemm", "features head bias", "logits");
}

/// It finds boxes before it has learnt anything.
OnnxBuilder eager_detector() {
  TinyDetector detector;
  detector.class_logits = {1, 1};
  return detector.built();
}

}  // namespace
}  // namespace regio::test

int main(int count, char** words) {
  using namespace regio::test;
  if (count != 2) return 2;
  const Folder folder;
  byte_tokenizer(folder);
  folder.write("model.onnx", tiny_decoder(Cache::Appended).bytes());
  folder.write("others/texts.onnx", text_classifier().bytes());
  folder.write("others/sounds.onnx", sound_classifier().bytes());
  folder.write("others/boxes.onnx", eager_detector().bytes());
  folder.write("others/values.onnx", perceptron().bytes());
  std::filesystem::copy(folder.path(), words[1], std::filesystem::copy_options::recursive);
}
