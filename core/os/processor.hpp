// The processors that threads run on.
#pragma once

#include <cstdint>

namespace regio {

/// The default number of threads: the processors that this process may use, without little cores, which every barrier
/// would wait for, and within its CPU quota.
int available_processors();

/// Changes in the child of each fork, which has lost all threads but one.
int fork_generation();

/// Tells the processor that this thread is spinning.
void spin_pause();

/// Treats denormal floats as zero on this thread while it lives; they would slow kernels a hundredfold.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_ = 0;
};

}  // namespace regio
