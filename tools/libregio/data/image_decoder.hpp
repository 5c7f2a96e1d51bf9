// What each image format provides.
#pragma once

#include <csetjmp>
#include <exception>

#include "fail.hpp"
#include "image.hpp"

namespace regio::data {

/// A decoder that has read the file's header.
class ImageDecoder {
 public:
  virtual ~ImageDecoder() = default;
  /// As stored, before any rotation.
  virtual ImageSize size() const = 0;
  /// The EXIF block, from its byte-order mark on; empty without one.
  virtual std::string exif() const = 0;
  /// Begins to decode. It may shrink by up to `most_shrinking` on the way, and returns the factor that it chose: a
  /// side of n pixels then has n / factor, rounded up.
  virtual int64_t start(int64_t most_shrinking, const std::string& scratch_directory) = 0;
  /// Of the samples in a row: UInt8 or UInt16.
  virtual DType type() const { return DType::UInt8; }
  /// The next row, as RGB.
  virtual std::span<const uint8_t> next_row() = 0;
};

std::unique_ptr<ImageDecoder> open_jpeg(const File& file);
std::unique_ptr<ImageDecoder> open_png(const File& file);

/// libjpeg and libpng report an error by a call that may not return. This turns that into an exception.
struct DecoderErrors {
  std::jmp_buf jump;
  char message[256] = {};
  std::exception_ptr failure;

  [[noreturn]] void raise(const char* what) {
    std::snprintf(message, sizeof message, "%s", what);
    std::longjmp(jump, 1);
  }

  /// `calls` may hold nothing that needs a destructor.
  template <class Calls>
  void guard(const char* format, const Calls& calls) {
    if (setjmp(jump) == 0) return calls();
    if (failure) std::rethrow_exception(failure);
    fail("it is a damaged {} file ({})", format, message);
  }

  /// Reads for such a library.
  void read(const File& file, int64_t& offset, void* target, int64_t count) {
    if (count == 0 || count > file.size_bytes() - offset) raise("it is truncated");
    attempt([&] { file.read(offset, target, count); });
    offset += count;
  }

  /// No exception may pass through such a library, so one of `calls` is thrown again by `guard`.
  template <class Calls>
  void attempt(const Calls& calls) {
    try {
      return calls();
    } catch (...) {
      failure = std::current_exception();
    }
    raise("");  // not from the handler, which a jump must not leave
  }
};

}  // namespace regio::data
