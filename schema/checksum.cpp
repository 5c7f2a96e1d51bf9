#include "schema/checksum.hpp"

#include <array>
#include <cstring>

namespace regio {
namespace {

/// Entry [k][b] is the remainder of byte b followed by k zero bytes, so that eight bytes are taken at a time.
using RemainderTables = std::array<std::array<uint64_t, 256>, 8>;

RemainderTables remainder_tables() {
  constexpr uint64_t kPolynomial = 0xC96C5795D7870F42;
  RemainderTables tables;
  for (uint64_t byte = 0; byte < 256; ++byte) {
    uint64_t remainder = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? kPolynomial : 0);
      table[byte] = remainder;
    }
  }
  return tables;
}

}  // namespace

uint64_t checksum(std::string_view bytes, uint64_t so_far) {
  static const RemainderTables tables = remainder_tables();
  uint64_t state = ~so_far;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), 8);
    word ^= state;
    const auto part = [&](int k) { return tables[7 - k][(word >> (8 * k)) & 0xFF]; };
    state = part(0) ^ part(1) ^ part(2) ^ part(3) ^ part(4) ^ part(5) ^ part(6) ^ part(7);
  }
  for (const char byte : bytes) state = (state >> 8) ^ tables[0][(state ^ static_cast<uint8_t>(byte)) & 0xFF];
  return ~state;
}

}  // namespace regio
