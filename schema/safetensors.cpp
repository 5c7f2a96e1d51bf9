#include "schema/safetensors.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <utility>

#include "core/arithmetic.hpp"
#include "regio/files.hpp"
#include "regio/limits.hpp"
#include "schema/json.hpp"

namespace regio {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr int64_t kLengthBytes = 8;

constexpr struct {
  DType type;
  char name[5];
} kSafetensorsTypes[] = {
    {DType::Float32, "F32"}, {DType::Float64, "F64"}, {DType::Float16, "F16"}, {DType::BFloat16, "BF16"},
    {DType::Int8, "I8"},     {DType::Int16, "I16"},   {DType::Int32, "I32"},   {DType::Int64, "I64"},
    {DType::UInt8, "U8"},    {DType::UInt16, "U16"},  {DType::UInt32, "U32"},  {DType::UInt64, "U64"},
    {DType::Bool, "BOOL"},
};

const char* safetensors_name(DType type) {
  for (const auto& entry : kSafetensorsTypes) {
    if (entry.type == type) return entry.name;
  }
  fail(ErrorKind::Internal, "safetensors has no name for {}", to_string(type));
}

DType safetensors_type(const std::string& name) {
  for (const auto& entry : kSafetensorsTypes) {
    if (entry.name == name) return entry.type;
  }
  fail(ErrorKind::Unsupported, "type \"{}\" is not supported", name);
}

int64_t stored_bytes(DType type, const Shape& shape) { return checked_mul(element_count(shape), element_bytes(type)); }

/// The offset counts from the end of the header.
StoredTensor read_stored_tensor(const std::string& name, JsonReader& json) try {
  std::string type;
  std::optional<Shape> shape;
  std::vector<int64_t> span;
  json.object([&](const std::string& key) {
    if (key == "dtype") {
      type = json.string();
    } else if (key == "shape") {
      shape = json.counts();
    } else if (key == "data_offsets") {
      span = json.counts();
    } else {
      json.skip_value(2);
    }
  });
  if (type.empty() || !shape || span.size() != 2) fail("it needs a dtype, a shape and two data_offsets");
  if (std::ssize(*shape) > Limits().rank)
    fail(ErrorKind::Limit, "rank {} is over the limit of {}", shape->size(), Limits().rank);
  StoredTensor tensor{name, safetensors_type(type), *shape, span[0]};
  if (span[1] - span[0] != stored_bytes(tensor.type, tensor.shape)) {
    fail("{} bytes do not fit {} {}", span[1] - span[0], type, to_string(tensor.shape));
  }
  return tensor;
} catch (const Error& error) {
  fail(error.kind(), "tensor \"{}\": {}", name, error.what());
}

SafetensorsIndex index_of(std::string_view file, const std::string& path) try {
  if (file.size() <= kLengthBytes || file[kLengthBytes] != '{') {
    fail(file.empty() ? "the file is empty" : "it is not a safetensors file");
  }
  uint64_t header_bytes = 0;
  std::memcpy(&header_bytes, file.data(), kLengthBytes);
  if (header_bytes > kMaxHeaderBytes) {
    fail(ErrorKind::Limit, "its header of {} bytes is over the limit of {}", header_bytes, kMaxHeaderBytes);
  }
  if (header_bytes > file.size() - kLengthBytes) fail("it is truncated inside its header");

  SafetensorsIndex index;
  std::set<std::string> keys;
  std::multimap<std::pair<int64_t, int64_t>, StoredTensor> by_span;
  JsonReader json(file.substr(kLengthBytes, header_bytes));
  json.object([&](const std::string& key) {
    if (!keys.insert(key).second) fail("its header lists \"{}\" twice", key);
    if (key != "__metadata__") {
      const StoredTensor tensor = read_stored_tensor(key, json);
      by_span.emplace(std::pair(tensor.offset_bytes, stored_bytes(tensor.type, tensor.shape)), tensor);
    } else if (!json.null()) {
      json.object([&](const std::string& name) { index.metadata[name] = json.string(); });
    }
  });
  json.expect_end();

  const int64_t start = kLengthBytes + static_cast<int64_t>(header_bytes);
  int64_t end = start;
  for (auto& [span, tensor] : by_span) {
    if (span.first != end - start) fail("tensor \"{}\" overlaps another, or follows a gap", tensor.name);
    tensor.offset_bytes = end;
    end = checked_add(end, span.second);
    index.tensors.push_back(std::move(tensor));
  }
  if (end != std::ssize(file))
    fail("it is truncated or damaged: it has {} bytes, but its header says {}", file.size(), end);
  return index;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}", path, error.what());
}

}  // namespace

SafetensorsIndex index_safetensors(const std::string& path) { return index_of(FileBytes::map(path).bytes(), path); }

TensorFile read_safetensors(const std::string& path) { return read_safetensors(FileBytes::map(path), path); }

TensorFile read_safetensors(const FileBytes& file, const std::string& path) {
  SafetensorsIndex index = index_of(file.bytes(), path);
  TensorFile contents{{}, std::move(index.metadata), [file](const Tensor& tensor) { file.release(bytes_of(tensor)); }};
  for (const StoredTensor& stored : index.tensors) {
    const std::string_view part = file.bytes().substr(stored.offset_bytes, stored_bytes(stored.type, stored.shape));
    contents.tensors[stored.name] = file.tensor(stored.type, stored.shape, part);
  }
  return contents;
}

void encode_safetensors(const PendingTensors& tensors, const Metadata& metadata, const ByteSink& write) {
  std::vector<const PendingTensor*> order;
  for (const int64_t width : {8, 4, 2, 1}) {
    for (const PendingTensor& tensor : tensors) {
      if (element_bytes(tensor.type) == width) order.push_back(&tensor);
    }
  }
  std::string header = "{\"__metadata__\":{";
  for (const auto& [key, value] : metadata) {
    header += text("{}{}:{}", header.back() == '{' ? "" : ",", json_quoted(key), json_quoted(value));
  }
  header += '}';
  std::set<std::string> keys{"__metadata__"};
  int64_t end = 0;
  for (const PendingTensor* tensor : order) {
    if (!keys.insert(tensor->name).second) fail("cannot save a second entry called \"{}\"", tensor->name);
    const int64_t start = std::exchange(end, end + stored_bytes(tensor->type, tensor->shape));
    header += text(R"(,{}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_quoted(tensor->name),
                   safetensors_name(tensor->type), to_string(tensor->shape), start, end);
  }
  header += '}';
  header.resize(round_up(std::ssize(header), 8), ' ');

  const uint64_t header_bytes = header.size();
  write({reinterpret_cast<const char*>(&header_bytes), kLengthBytes});
  write(header);
  for (const PendingTensor* tensor : order) write(bytes_of(fetched(*tensor)));
}

void write_safetensors(const std::string& path, const PendingTensors& tensors, const Metadata& metadata) {
  OutputFile file(path);
  encode_safetensors(tensors, metadata, [&](std::string_view bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace regio
