#include "schema/onnx/protobuf.hpp"

#include <cstring>
#include <iterator>
#include <protozero/varint.hpp>

#include "core/text.hpp"

namespace regio::protobuf {
namespace {

std::string_view take_bytes(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) {
    fail("it is truncated or damaged: a field needs {} bytes, but only {} follow", count, bytes.size());
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

}  // namespace

uint64_t take_number(std::string_view& bytes, Wire wire) {
  uint64_t value = 0;
  if (wire != Wire::Varint) {
    const std::string_view fixed = take_bytes(bytes, wire == Wire::Fixed32 ? 4 : 8);
    std::memcpy(&value, fixed.data(), fixed.size());
    return value;
  }
  const char* cursor = bytes.data();
  try {
    value = protozero::decode_varint(&cursor, cursor + bytes.size());
  } catch (const protozero::exception&) {
    fail("it is truncated or damaged: a number does not end");
  }
  bytes.remove_prefix(cursor - bytes.data());
  return value;
}

bool Field::next() {
  if (rest_.empty()) return false;
  const char* start = rest_.data();
  const uint64_t key = take_number(rest_, Wire::Varint);
  number_ = key >> 3;
  wire_ = static_cast<Wire>(key & 7);
  if (number_ == 0 || (wire_ > Wire::Delimited && wire_ != Wire::Fixed32)) {
    fail("it is damaged, or not an ONNX model: {} is no protobuf tag", key);
  }
  if (wire_ == Wire::Delimited) {
    const uint64_t length = take_number(rest_, Wire::Varint);
    payload_ = take_bytes(rest_, length);
  } else {
    payload_ = rest_;
    take_number(rest_, wire_);
    payload_.remove_suffix(rest_.size());
  }
  encoded_ = {start, static_cast<size_t>(rest_.data() - start)};
  return true;
}

void Field::require(Wire wire) const {
  if (wire != wire_) fail("it is damaged, or not an ONNX model: protobuf field {} has the wrong wire type", number_);
}

int64_t Field::integer() const {
  require(Wire::Varint);
  std::string_view digits = payload_;
  return static_cast<int64_t>(take_number(digits, Wire::Varint));
}

std::string_view Field::bytes() const {
  require(Wire::Delimited);
  return payload_;
}

std::string_view Field::numbers(Wire wire) const {
  if (wire_ != Wire::Delimited) require(wire);
  return payload_;
}

std::string_view find_string(std::string_view message, uint64_t number) {
  for (Field field(message); field.next();) {
    if (field.number() == number) return field.bytes();
  }
  return {};
}

std::string varint(uint64_t value, size_t width) {
  std::string digits;
  protozero::write_varint(std::back_inserter(digits), value);
  while (digits.size() < width) {
    digits.back() |= '\x80';
    digits += '\0';
  }
  return digits;
}

std::string tag(uint64_t number, Wire wire) { return varint(number << 3 | static_cast<uint64_t>(wire)); }

std::string integer_field(uint64_t number, int64_t value) { return tag(number, Wire::Varint) + varint(value); }

std::string float_field(uint64_t number, float value) {
  return tag(number, Wire::Fixed32).append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string bytes_field(uint64_t number, std::string_view bytes) {
  return (tag(number, Wire::Delimited) + varint(bytes.size())).append(bytes);
}

}  // namespace regio::protobuf
