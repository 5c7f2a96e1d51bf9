// What every pass may assume of a program, and must leave true.
#pragma once

#include <string_view>

#include "core/ir/program.hpp"

namespace regio::test {

/// Throws with the first command that breaks a rule of program.hpp. It fits CompileOptions::after_pass.
void check_program(std::string_view pass, const Program& program);

}  // namespace regio::test
