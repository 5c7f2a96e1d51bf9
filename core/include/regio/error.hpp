#pragma once

#include <stdexcept>
#include <string>

#include "regio/export.h"

namespace regio {

enum class ErrorKind {
  Invalid,      ///< A file, an argument or data is wrong.
  Unsupported,  ///< Valid, but regio cannot run it or cannot train through it.
  Io,           ///< The system refused to read or write.
  Limit,        ///< A stated limit, the memory budget or the machine's memory is exceeded.
  Cancelled,    ///< The caller asked to stop.
  Internal,     ///< A fault in regio.
};

/// What regio throws. The message names the cause and, where there is one, the way out.
class REGIO_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace regio
