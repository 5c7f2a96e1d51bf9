#pragma once

/// Unrolls a short loop of fixed length whole, so that the arrays it indexes can stay in registers.
#define REGIO_UNROLL _Pragma("GCC unroll 16")
