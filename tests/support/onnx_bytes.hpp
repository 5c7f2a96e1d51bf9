// Spells out ONNX files field by field. It shares no code with the reader or the writer.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace regio::test::proto {

using Bytes = std::string;
using Extents = std::vector<int64_t>;
using Names = std::vector<std::string>;

constexpr int kFloat = 1;
constexpr int kUInt8 = 2;
constexpr int kInt16 = 5;
constexpr int kInt64 = 7;

inline Bytes varint(uint64_t value) {
  Bytes digits;
  for (; value >= 0x80; value >>= 7) digits += static_cast<char>(value | 0x80);
  return digits + static_cast<char>(value);
}

inline Bytes number(int field, int64_t value) { return varint(field << 3) + varint(value); }
inline Bytes nested(int field, const Bytes& bytes) { return varint(field << 3 | 2) + varint(bytes.size()) + bytes; }
inline Bytes entry(int field, const Bytes& key, const Bytes& value) {
  return nested(field, nested(1, key) + nested(2, value));
}

template <class T>
Bytes raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// A TensorProto; `elements` are its fields that hold the data.
inline Bytes tensor(const Bytes& name, int type, const Extents& shape, const Bytes& elements) {
  Bytes dims;
  for (const int64_t extent : shape) dims += number(1, extent);
  return dims + number(2, type) + nested(8, name) + elements;
}

inline Bytes external(const Bytes& location, const Bytes& offset = "", const Bytes& length = "") {
  return entry(13, "location", location) + (offset.empty() ? "" : entry(13, "offset", offset)) +
         (length.empty() ? "" : entry(13, "length", length)) + number(14, 1);
}

/// A node's field; `value` are the fields that hold it.
inline Bytes attribute(const Bytes& name, int type, const Bytes& value) {
  return nested(5, nested(1, name) + value + number(20, type));
}

/// A ValueInfoProto. An extent of -1 is called N.
inline Bytes port(const Bytes& name, int type, const Extents& shape) {
  Bytes dims;
  for (const int64_t extent : shape) dims += nested(1, extent == -1 ? nested(2, "N") : number(1, extent));
  return nested(1, name) + nested(2, nested(1, number(1, type) + nested(2, dims)));
}

// The fields of a graph.
inline Bytes node(const Bytes& op, const Names& inputs, const Names& outputs, const Bytes& more = "", int field = 1) {
  Bytes operands;
  for (const Bytes& name : inputs) operands += nested(1, name);
  for (const Bytes& name : outputs) operands += nested(2, name);
  return nested(field, operands + nested(4, op) + more);
}
inline Bytes initializer(const Bytes& name, int type, const Extents& shape, const Bytes& elements) {
  return nested(5, tensor(name, type, shape, elements));
}
inline Bytes weight(const Bytes& name, const Extents& shape, const std::vector<float>& values) {
  return initializer(name, kFloat, shape, nested(9, raw(values)));
}
inline Bytes input(const Bytes& name, const Extents& shape, int type = kFloat) {
  return nested(11, port(name, type, shape));
}
inline Bytes output(const Bytes& name, const Extents& shape, int type = kFloat) {
  return nested(12, port(name, type, shape));
}

inline Bytes model(const Bytes& graph, const Bytes& more = "", int ir_version = 8) {
  return number(1, ir_version) + nested(7, graph) + nested(8, number(2, 17)) + more;
}

}  // namespace regio::test::proto
