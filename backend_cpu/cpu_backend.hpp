#pragma once

#include "core/backend.hpp"

namespace regio {

/// The instruction sets that this build holds and this processor runs, the widest first.
std::vector<std::string> cpu_instruction_sets();

/// `threads` of 0 takes one for each processor that the process may use. An empty `instruction_set` takes the one
/// that the environment variable REGIO_ISA names, or else the widest.
std::unique_ptr<Backend> make_cpu_backend(int threads, const std::string& instruction_set = "");

}  // namespace regio
