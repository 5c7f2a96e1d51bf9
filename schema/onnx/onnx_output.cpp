#include "schema/onnx/onnx_output.hpp"

#include "core/arithmetic.hpp"
#include "core/os/directory.hpp"
#include "schema/onnx/onnx_encoding.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/protobuf.hpp"

namespace regio {
namespace {

/// The longest form of a 32-bit number, past which Netron and protobuf.js refuse it. Lengths that are measured take
/// this form, so that no position depends on them.
constexpr int64_t kMostDigits = 5;
constexpr int64_t kInlineAlignment = 8;
constexpr int64_t kExternalAlignment = 64;
/// Shape inference in other tools needs small tensors inside the model.
constexpr int64_t kLeastExternalBytes = 1024;

}  // namespace

void OnnxOutput::open(const std::string& path) {
  file_.emplace(path);
  if (!data_path_.empty()) data_file_.emplace(data_path_);
  open([this](std::string_view bytes) { file_->write(bytes); });
}

void OnnxOutput::open(ByteSink sink) {
  sink_ = std::move(sink);
  size_bytes_ = data_bytes_ = 0;
  started_ = 0;
}

void OnnxOutput::commit() {
  if (data_file_) data_file_->commit();
  if (file_) file_->commit();
}

void OnnxOutput::append(std::string_view bytes) {
  size_bytes_ += std::ssize(bytes);
  if (sink_) sink_(bytes);
}

void OnnxOutput::append_field(uint64_t number, std::string_view message) {
  append(protobuf::bytes_field(number, message));
}

void OnnxOutput::copy(const FileBytes& file, std::string_view part) {
  file.stream(part, [&](std::string_view piece) { append(piece); });
}

void OnnxOutput::append_message(uint64_t number, const std::function<void()>& body) {
  const size_t slot = started_++;
  if (!sink_) lengths_.push_back(0);
  append(protobuf::tag(number, protobuf::Wire::Delimited) + protobuf::varint(lengths_[slot], kMostDigits));
  const int64_t start = size_bytes_;
  body();
  ensure(!sink_ || lengths_[slot] == size_bytes_ - start, "a message is as long as it was measured");
  lengths_[slot] = size_bytes_ - start;
}

void OnnxOutput::append_elements(int64_t size_bytes, const std::function<void(const ByteSink&)>& produce) {
  if (!data_path_.empty() && size_bytes >= kLeastExternalBytes) {
    const int64_t offset = round_up(data_bytes_, kExternalAlignment);
    append_field(onnx::tensor::kExternal, encode_entry("location", file_name_of(data_path_)));
    append_field(onnx::tensor::kExternal, encode_entry("offset", text("{}", offset)));
    append_field(onnx::tensor::kExternal, encode_entry("length", text("{}", size_bytes)));
    append(protobuf::integer_field(onnx::tensor::kLocation, 1));
    if (data_file_) {
      data_file_->write(std::string(offset - data_bytes_, '\0'));
      produce([&](std::string_view piece) { data_file_->write(piece); });
    }
    data_bytes_ = offset + size_bytes;
    return;
  }
  // "The data is not external" is said as often, and in as many bytes, as it takes to align the elements.
  const std::string location = protobuf::tag(onnx::tensor::kLocation, protobuf::Wire::Varint);
  const std::string raw = protobuf::tag(onnx::tensor::kRaw, protobuf::Wire::Delimited) + protobuf::varint(size_bytes);
  int64_t digits = kInlineAlignment - (size_bytes_ + std::ssize(location) + std::ssize(raw)) % kInlineAlignment;
  for (const std::string shortest = location + protobuf::varint(0); digits > kMostDigits;
       digits -= std::ssize(shortest)) {
    append(shortest);
  }
  append(location + protobuf::varint(0, digits) + raw);
  if (sink_) {
    produce([&](std::string_view piece) { append(piece); });
  } else {
    size_bytes_ += size_bytes;
  }
}

}  // namespace regio
