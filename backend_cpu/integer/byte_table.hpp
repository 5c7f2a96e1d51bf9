// Whatever a tile program makes of one byte and of constants, such as a quantised swish, is a table of 256 entries.
#pragma once

#include "backend_cpu/runner.hpp"
#include "backend_cpu/tile/chain.hpp"

namespace regio::cpu {

/// The number that a line loads, if it is one constant for the whole program.
std::optional<float> constant_of(const TileProgram& program, int line, const Setting& setting);

/// Advances a chain of bytes to the last bytes that follow from them alone, and gives those for each bit pattern.
/// Empty if there are none.
std::vector<uint8_t> take_table(Chain& chain, const Setting& setting);

}  // namespace regio::cpu
