// Protocol buffer fields, with every length and wire type checked.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace regio::protobuf {

enum class Wire : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

/// Walks a message: `for (Field field(message); field.next();)`. It never reads inside a delimited field.
class Field {
 public:
  explicit Field(std::string_view message) : rest_(message) {}
  bool next();

  uint64_t number() const { return number_; }
  /// The field as it is encoded, with its tag.
  std::string_view encoded() const { return encoded_; }
  int64_t integer() const;
  std::string_view bytes() const;
  std::string string() const { return std::string(bytes()); }
  /// One or more numbers of this wire type, packed or not, for `take_number`.
  std::string_view numbers(Wire wire) const;

 private:
  void require(Wire wire) const;

  std::string_view rest_;
  std::string_view encoded_;
  std::string_view payload_;
  uint64_t number_ = 0;
  Wire wire_ = Wire::Varint;
};

/// Removes a number from the front of `bytes`. Floats come as their bits.
uint64_t take_number(std::string_view& bytes, Wire wire);
/// The first string field of this number, or an empty one.
std::string_view find_string(std::string_view message, uint64_t number);

std::string tag(uint64_t number, Wire wire);
/// `value` in at least `width` bytes. Readers accept a longer form than is needed.
std::string varint(uint64_t value, size_t width = 1);
std::string integer_field(uint64_t number, int64_t value);
std::string float_field(uint64_t number, float value);
std::string bytes_field(uint64_t number, std::string_view bytes);

}  // namespace regio::protobuf
