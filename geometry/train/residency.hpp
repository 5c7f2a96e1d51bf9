// What of the process, and of a model's files, is in memory.
#pragma once

#include "core/plan.hpp"
#include "schema/onnx_reader.hpp"

namespace regio {

struct Residency {
  int64_t total_bytes = 0;
  std::optional<int64_t> file_bytes;  ///< Those that are pages of files, where the system tells.
};
Residency process_residency();

/// The memory that a plan's constants take once it runs, beyond what they hold already.
struct ConstantBytes {
  int64_t in_all = 0;
  /// If the files are released between steps, as they can be until the first variable is written.
  int64_t at_once = 0;
};
ConstantBytes constant_bytes(const Plan& plan, const OnnxSource& source, bool prepacked);

}  // namespace regio
