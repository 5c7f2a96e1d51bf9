#include "schema/onnx/onnx_tensor.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/protobuf.hpp"

namespace regio {
namespace {

using protobuf::Field;
using protobuf::take_number;
using protobuf::Wire;

void append_extents(const Field& field, Shape& shape) {
  for (std::string_view rest = field.numbers(Wire::Varint); !rest.empty();) {
    shape.push_back(static_cast<int64_t>(take_number(rest, Wire::Varint)));
  }
}

int64_t parse_byte_count(std::string_view digits) {
  int64_t count = -1;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
  if (error != std::errc() || end != digits.data() + digits.size() || count < 0) {
    fail("\"{}\" is no offset or length of external data", digits);
  }
  return count;
}

/// Weights may have four bits, which inputs and outputs may not.
std::optional<DType> stored_type(int64_t number) {
  const bool has_four_bits =
      number == static_cast<int64_t>(DType::UInt4) || number == static_cast<int64_t>(DType::Int4);
  return has_four_bits ? static_cast<DType>(number) : dtype_from_onnx(number);
}

int64_t bounded_size_bytes(DType type, const Shape& shape, const Limits& limits) {
  if (std::ssize(shape) > limits.rank)
    fail(ErrorKind::Limit, "rank {} is over the limit of {}; raise Limits::rank", shape.size(), limits.rank);
  const int64_t size_bytes = packed_bytes(type, element_count(shape));
  if (size_bytes > limits.tensor_bytes) {
    fail(ErrorKind::Limit, "shape {} takes {} bytes, over the limit of {}; raise Limits::tensor_bytes",
         to_string(shape), size_bytes, limits.tensor_bytes);
  }
  addressable(size_bytes);
  return size_bytes;
}

/// The repeated field that holds a type's elements when there is no raw data.
std::pair<uint64_t, Wire> typed_field(DType type) {
  if (type == DType::Float32) return {onnx::tensor::kFloats, Wire::Fixed32};
  if (type == DType::Float64) return {onnx::tensor::kDoubles, Wire::Fixed64};
  if (type == DType::Int64) return {onnx::tensor::kInt64s, Wire::Varint};
  return {type == DType::UInt32 || type == DType::UInt64 ? onnx::tensor::kUInt64s : onnx::tensor::kInt32s,
          Wire::Varint};
}

Tensor read_typed_elements(std::string_view message, DType type, const Shape& shape, OnnxSource& source) {
  const auto [number, wire] = typed_field(type);
  const int64_t width = element_bytes(type);
  std::vector<std::string_view> runs;
  int64_t count = 0;
  for (Field field(message); field.next();) {
    if (field.number() != number) continue;
    const std::string_view run = runs.emplace_back(field.numbers(wire));
    const auto ends_a_number = [](char byte) { return (byte & 0x80) == 0; };
    count += wire == Wire::Varint ? std::count_if(run.begin(), run.end(), ends_a_number) : std::ssize(run) / width;
  }
  if (count != element_count(shape)) {
    fail("shape {} needs {} elements, but the file holds {}", to_string(shape), element_count(shape), count);
  }
  if (wire != Wire::Varint && runs.size() == 1 && std::ssize(runs[0]) == count * width) {
    return source.tensor(source.model(), type, shape, runs[0]);
  }
  Tensor tensor(type, shape);
  std::byte* out = tensor.data();
  for (std::string_view run : runs) {
    for (; !run.empty(); out += width) {
      uint64_t bits = take_number(run, wire);
      if (type == DType::Bool) bits = bits != 0 ? 1 : 0;
      std::memcpy(out, &bits, width);
    }
  }
  return tensor;
}

Attribute read_elements(const TensorRecord& record, std::string_view message, OnnxSource& source,
                        const Limits& limits) {
  const std::optional<DType> type = stored_type(record.type_number);
  if (record.type_number == 0) fail("it has no element type");
  const int64_t size_bytes = type ? bounded_size_bytes(*type, record.shape, limits) : 0;
  if (record.external) {
    try {
      source.open_data_file(record.location);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Io) throw;
      fail(ErrorKind::Io, "{}. It should hold {} bytes at offset {}: copy the data file along with the model",
           error.what(), record.length_bytes.value_or(size_bytes), record.offset_bytes);
    }
  }
  if (!type) return UnsupportedAttribute{text("a tensor of type {}", name_of_onnx_type(record.type_number))};
  if (!record.external && !record.raw) {
    if (!is_four_bit(*type)) return read_typed_elements(message, *type, record.shape, source);
    return reinterpreted(read_typed_elements(message, DType::UInt8, {size_bytes}, source), *type, record.shape);
  }
  const auto [file, bytes] = record.raw_bytes(source);
  if (std::ssize(bytes) != size_bytes) {
    fail("{} {} needs {} bytes, but the file holds {}", to_string(*type), to_string(record.shape), size_bytes,
         bytes.size());
  }
  if (needs_alignment(*type)) return source.tensor(*file, *type, record.shape, bytes);
  return reinterpreted(source.tensor(*file, DType::UInt8, {size_bytes}, bytes), *type, record.shape);
}

/// `positions` holds one row-major position for each value, or one row of coordinates.
Tensor densified(const Tensor& values, const Tensor& positions, const Shape& shape) {
  Tensor dense(values.dtype(), shape);
  const Shape extents = positions.rank() == 2 ? shape : Shape{dense.size()};
  if (positions.dtype() != DType::Int64 || positions.size() != values.size() * std::ssize(extents)) {
    fail("its indices do not fit its {} values", values.size());
  }
  const int64_t width = element_bytes(values.dtype());
  const int64_t* coordinate = positions.values<int64_t>().data();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      if (*coordinate < 0 || *coordinate >= extent) fail("index {} is outside [0, {})", *coordinate, extent);
      position = position * extent + *coordinate++;
    }
    std::memcpy(dense.data() + position * width, values.data() + i * width, width);
  }
  return dense;
}

}  // namespace

std::optional<DType> dtype_from_onnx(int64_t number) {
  if ((number >= 1 && number <= 13 && number != 8) || number == 16) return static_cast<DType>(number);
  return std::nullopt;
}

std::string name_of_onnx_type(int64_t number) {
  if (number == 8) return "string";
  if (number == 14 || number == 15) return "complex";
  if ((number >= 17 && number <= 20) || number == 24) return "float8";
  if (number == 21 || number == 22) return number == 21 ? "uint4" : "int4";
  if (number == 23) return "float4";
  if (number == 25 || number == 26) return number == 25 ? "uint2" : "int2";
  return text("number {}", number);
}

TensorRecord::TensorRecord(std::string_view message) {
  for (Field field(message); field.next();) {
    if (field.number() == onnx::tensor::kDims) append_extents(field, shape);
    if (field.number() == onnx::tensor::kType) type_number = field.integer();
    if (field.number() == onnx::tensor::kName) name = field.string();
    if (field.number() == onnx::tensor::kRaw) raw = field.bytes();
    if (field.number() == onnx::tensor::kLocation) external = field.integer() == 1;
    if (field.number() == onnx::tensor::kExternal) {
      const std::string_view key = protobuf::find_string(field.bytes(), onnx::entry::kKey);
      const std::string_view value = protobuf::find_string(field.bytes(), onnx::entry::kValue);
      if (key == "location") location = value;
      if (key == "offset") offset_bytes = parse_byte_count(value);
      if (key == "length") length_bytes = parse_byte_count(value);
    }
  }
}

std::pair<const FileBytes*, std::string_view> TensorRecord::raw_bytes(const OnnxSource& source) const {
  if (!external) return {&source.model(), raw.value_or(std::string_view())};
  const auto found = source.data_files().find(location);
  if (found == source.data_files().end()) {
    fail(ErrorKind::Unsupported, "cannot carry along the external data of \"{}\", which regio does not read", name);
  }
  const std::string_view all = found->second.bytes();
  const std::optional<DType> type = stored_type(type_number);
  const int64_t rest = std::max<int64_t>(0, std::ssize(all) - offset_bytes);
  const int64_t length = length_bytes.value_or(type ? packed_bytes(*type, element_count(shape)) : rest);
  if (offset_bytes > std::ssize(all) || length > rest) {
    fail("it needs {} bytes at offset {} of {}, which has only {}. That file is {}", length, offset_bytes, location,
         all.size(),
         all.starts_with("version https://git-lfs") ? "a Git LFS pointer: run `git lfs pull`" : "truncated");
  }
  return {&found->second, all.substr(offset_bytes, length)};
}

NamedTensor read_onnx_tensor(std::string_view message, OnnxSource& source, const Limits& limits) {
  try {
    const TensorRecord record(message);
    return {record.name, read_elements(record, message, source, limits)};
  } catch (const Error& error) {
    fail(error.kind(), "tensor \"{}\": {}", protobuf::find_string(message, onnx::tensor::kName), error.what());
  }
}

NamedTensor read_onnx_sparse_tensor(std::string_view message, OnnxSource& source, const Limits& limits) {
  NamedTensor result = read_onnx_tensor(protobuf::find_string(message, onnx::sparse::kValues), source, limits);
  const Tensor* values = std::get_if<Tensor>(&result.value);
  if (values == nullptr) return result;
  try {
    Shape shape;
    Tensor positions(DType::Int64, {0});
    for (Field field(message); field.next();) {
      if (field.number() == onnx::sparse::kDims) append_extents(field, shape);
      if (field.number() == onnx::sparse::kIndices) {
        const Attribute read = read_onnx_tensor(field.bytes(), source, limits).value;
        if (const Tensor* tensor = std::get_if<Tensor>(&read)) positions = *tensor;
      }
    }
    bounded_size_bytes(values->dtype(), shape, limits);
    result.value = densified(*values, positions, shape);
  } catch (const Error& error) {
    fail(error.kind(), "sparse tensor \"{}\": {}", result.name, error.what());
  }
  return result;
}

}  // namespace regio
