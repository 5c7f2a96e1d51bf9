#include "schema/onnx/foreign_file.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view magic;
  const char* format;
  const char* advice;
};

constexpr const char* kExportAdvice = "Export the model to ONNX";
constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull`, or download the file itself"},
    {0, "PK\x03\x04", "a zip archive, such as PyTorch's .pt or an .npz", "Unpack it, or export the model to ONNX"},
    {0, "\x1f\x8b", "a gzip archive", "Unpack it"},
    {0, "GGUF", "a GGUF file", kExportAdvice},
    {4, "TFL3", "a TensorFlow Lite model", kExportAdvice},
    {4, "ORTM", "an ONNX Runtime .ort file", "Use the .onnx file that it was made from"},
    {4, "ET12", "an ExecuTorch program", kExportAdvice},
    {0, "\x89HDF", "an HDF5 file, such as Keras's .h5", kExportAdvice},
    {0, "\x93NUMPY", "a NumPy array", "Give the model first"},
    {4, "\0\0\0\0{"sv, "a safetensors file, which holds weights but no graph", kExportAdvice},
    {0, "\x80", "a Python pickle, such as PyTorch's .pth", kExportAdvice},
};

}  // namespace

std::string explain_foreign_file(std::string_view bytes) {
  const auto explain = [](const char* format, const char* advice) {
    return text("it is not an ONNX model but {}. {}", format, advice);
  };
  if (bytes.empty()) return "the file is empty";
  for (const Signature& signature : kSignatures) {
    if (bytes.substr(std::min(signature.offset, bytes.size())).starts_with(signature.magic)) {
      return explain(signature.format, signature.advice);
    }
  }
  const std::string_view start = bytes.substr(0, 64);
  const std::string_view first = start.substr(std::min(start.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), start.size()));
  if (first.starts_with('<')) return explain("an HTML page", "Download the file itself, through its \"raw\" link");
  if (first.starts_with('{')) return explain("JSON text", "Give the .onnx file");
  return "";
}

}  // namespace regio
