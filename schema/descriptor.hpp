#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string>

namespace regio {

/// Starts the name under which an OutputFile is written.
constexpr const char* kTemporaryPrefix = ".regio-partial-";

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

/// A new descriptor, which the caller owns.
int open_to_read(const std::string& path);

/// Throws unless the open file is a regular one. Messages call it `name`.
struct stat regular_file_status(int descriptor, const std::string& name);

/// The directory that holds `path`: "." for a bare name.
std::string directory_of(const std::string& path);

/// Makes the names in a directory survive a power cut.
void sync_directory(const std::string& directory);

}  // namespace regio
