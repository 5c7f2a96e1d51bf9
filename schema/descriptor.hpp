#pragma once

#include <unistd.h>

#include <string>

namespace regio {

/// Owns an open file. A negative number stands for none.
class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

/// Throws ErrorKind::Io with "cannot <action> <path>" and the reason that errno holds.
[[noreturn]] void fail_with_errno(const char* action, const std::string& path);

/// The directory that holds `path`: "." for a bare name.
std::string directory_of(const std::string& path);

}  // namespace regio
