// Reads and writes at any address. `Isa` keeps each instance in the file that has its instructions.
#pragma once

namespace regio::cpu {

template <class T, class Isa>
T read_as(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Isa, class T>
void write_as(void* to, T value) {
  __builtin_memcpy(to, &value, sizeof value);
}

}  // namespace regio::cpu
