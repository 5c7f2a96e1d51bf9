// What tests need from the operating system, apart from the library's own ways to get it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace regio::test {

/// Whether std::filesystem can make symbolic links, and files have modes.
#ifdef _WIN32
constexpr bool kIsPosix = false;
#else
constexpr bool kIsPosix = true;
#endif

/// The process's resident memory.
int64_t resident_bytes();

/// A descriptor for reading, as an app would get one.
int open_descriptor(const std::string& path);
void close_descriptor(int descriptor);

/// Null if there is no memory.
void* allocate_aligned(size_t size_bytes, size_t alignment);
void free_aligned(void* block);

}  // namespace regio::test
