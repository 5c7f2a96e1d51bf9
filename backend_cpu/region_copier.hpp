#pragma once

#include "backend_cpu/runner.hpp"

namespace regio::cpu {

/// Walks one region, in rectangles of its last two loops, or in lines or points where an index tensor moves it.
class RegionCopier {
 public:
  RegionCopier(const Region& region, const Setting& setting);

  void run(const Context& context, const Span& span) const;

 private:
  void copy_block(const Context& context, const Span& span, const Point& point, int64_t source, int64_t target) const;
  void copy_line(const Context& context, const Point& point, int64_t source, int64_t target, int64_t count) const;
  void add_floats(const Context& context, const Point& point, int64_t source, int64_t target, int64_t count) const;
  bool passes(const Context& context, const Point& point, int64_t step) const;

  const Region& region_;
  const Kernels& kernels_;
  DType type_;
  DType tested_type_;
  int64_t width_;
  int last_;
  bool by_point_;
  bool by_vector_;
  int row_loop_;
  int line_loop_;  ///< The last loop, unless that is too short to be worth a call.
};

}  // namespace regio::cpu
