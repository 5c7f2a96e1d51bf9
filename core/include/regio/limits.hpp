#pragma once

#include <cstdint>

namespace regio {

/// Bounds on what a model file may ask for. Past one, loading or running stops with ErrorKind::Limit.
struct Limits {
  int64_t rank = 16;
  int64_t nodes = 1'000'000;  ///< After functions are inlined and loops unrolled.
  int64_t subgraph_depth = 32;
  int64_t call_depth = 100;
  int64_t functions = 10'000;
  int64_t loop_iterations = 100'000;
  int64_t tensor_bytes = int64_t{64} << 30;
};

}  // namespace regio
