#include "npy.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "fail.hpp"
#include "regio/limits.hpp"

namespace regio::data {
namespace {

constexpr int64_t kMaxNpyHeaderBytes = 64 << 10;

constexpr std::pair<std::string_view, DType> kNpyTypes[] = {
    {"f2", DType::Float16}, {"f4", DType::Float32}, {"f8", DType::Float64}, {"i1", DType::Int8},
    {"i2", DType::Int16},   {"i4", DType::Int32},   {"i8", DType::Int64},   {"u1", DType::UInt8},
    {"u2", DType::UInt16},  {"u4", DType::UInt32},  {"u8", DType::UInt64},  {"b1", DType::Bool},
};

std::string_view without_leading(std::string_view text, const char* characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

/// What follows `key:` in the header, which is a Python dict.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) fail("its npy header is damaged: it lacks '{}'", key);
  return without_leading(without_leading(header.substr(at + key.size()), "'\""), ": ");
}

void read_type(std::string_view value, NpyHeader& header) {
  if (value.starts_with('['))
    fail(ErrorKind::Unsupported, "it is a record array. Save each field as an array of its own");
  value = without_leading(value, "'\"");
  header.big_endian = value.starts_with('>');
  const std::string_view code = without_leading(value.substr(0, value.find_first_of("'\"")), "<>|=");
  for (const auto& [name, type] : kNpyTypes) {
    if (name != code) continue;
    header.type = type;
    return;
  }
  if (code.starts_with('O')) {
    fail(ErrorKind::Unsupported,
         "it is an object array, which only pickle can read. Give its rows one length and a number type");
  }
  if (code.starts_with('U') || code.starts_with('S'))
    fail(ErrorKind::Unsupported,
         "it holds strings, not numbers. Save numbers instead, or leave it out with data::Options::ignored");
  fail(ErrorKind::Unsupported, "its type '{}'{} is not supported", code.substr(0, 16),
       code.starts_with('c') ? " (complex)" : "");
}

Shape read_shape(std::string_view value) {
  if (!value.starts_with('(')) fail("its npy header is damaged: the shape is no tuple");
  Shape shape;
  // Python 2 wrote its long integers with an L.
  for (value.remove_prefix(1); !(value = without_leading(value, " ,L")).starts_with(')');) {
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), shape.emplace_back());
    if (error != std::errc()) fail("its npy header is damaged: the shape holds other things than sizes");
    if (std::ssize(shape) > Limits().rank) fail(ErrorKind::Limit, "its rank is over the limit of {}", Limits().rank);
    value.remove_prefix(end - value.data());
  }
  return shape;
}

}  // namespace

NpyHeader read_npy_header(const File& file, int64_t offset_bytes) {
  const std::string start = file.read(offset_bytes, 12);
  if (!start.starts_with(kNpyMagic)) fail("it is not an npy array");
  const int version = static_cast<uint8_t>(start[6]);
  if (version < 1 || version > 3) fail(ErrorKind::Unsupported, "npy version {} is not supported", version);
  const int64_t length_bytes = version == 1 ? 2 : 4;
  int64_t length = 0;
  std::memcpy(&length, &start[8], length_bytes);
  if (length > kMaxNpyHeaderBytes) {
    fail(ErrorKind::Limit, "its npy header of {} bytes is over the limit of {}", length, kMaxNpyHeaderBytes);
  }
  const std::string dict = file.read(offset_bytes + 8 + length_bytes, length);
  NpyHeader header;
  read_type(value_of(dict, "descr"), header);
  header.shape = read_shape(value_of(dict, "shape"));
  header.fortran_order = value_of(dict, "fortran_order").starts_with("True");
  header.size_bytes = 8 + length_bytes + length;
  return header;
}

std::string npy_header(DType type, const Shape& shape) {
  const auto* entry =
      std::find_if(std::begin(kNpyTypes), std::end(kNpyTypes), [&](auto& row) { return row.second == type; });
  if (entry == std::end(kNpyTypes)) fail(ErrorKind::Unsupported, "NumPy has no type {}", to_string(type));
  std::string dict = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (", entry->first);
  for (const int64_t extent : shape) dict += fmt::format("{}, ", extent);
  dict += "), }";
  dict.append(63 - (10 + dict.size()) % 64, ' ') += '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(dict.size() & 0xFF) +
         static_cast<char>(dict.size() >> 8) + dict;
}

}  // namespace regio::data
