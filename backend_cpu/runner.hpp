// A step of a plan, prepared for this machine.
#pragma once

#include "backend_cpu/kernels/kernels.hpp"
#include "backend_cpu/span.hpp"
#include "backend_cpu/thread_pool.hpp"

namespace regio::cpu {

class PackedConstants;

/// Each thread's working memory: a packed block of a factor, and the registers of a tile program.
constexpr int64_t kPackFloats = 160 << 10;
constexpr int64_t kTileFloats = 320 << 10;

/// What steps are prepared with.
struct Setting {
  const Plan& plan;
  const Kernels& kernels;
  int threads;
  PackedConstants* packed;  ///< Null when constants stay where they are.

  /// How many tasks to cut `work` into, counted in elements that a simple kernel would visit. Several for each thread
  /// even out their speeds; a task below about two microseconds is not worth handing over.
  int64_t tasks_for(int64_t work) const {
    return threads == 1 ? 1 : std::clamp<int64_t>(work / 8192 / threads, 0, 4) * threads + (work < 8192 * threads);
  }
};

/// What steps run with.
struct Context {
  ThreadPool& pool;
  std::byte* const* buffers;
  float* scratch;

  float* floats(BufferId buffer) const { return reinterpret_cast<float*>(buffers[buffer]); }
  float* pack_space(int thread) const { return scratch + thread * (kPackFloats + kTileFloats); }
  float* tile_space(int thread) const { return pack_space(thread) + kPackFloats; }
};

class Runner {
 public:
  virtual ~Runner() = default;
  virtual void run(const Context& context) const = 0;
  /// A constant of which it keeps a copy of its own, or -1.
  virtual BufferId copied_constant() const { return -1; }
};

/// The first runner whose pattern the step has.
std::unique_ptr<Runner> runner_for(const Step& step, const Setting& setting);

// Each of these gives null for a step whose types or strides are not its pattern. Steps outlive their runners.
std::unique_ptr<Runner> tile_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<Runner> product_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<Runner> lane_wise_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<Runner> dot_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<Runner> one_column_runner(const ReduceStep& step, const Setting& setting);

// These take any step.
std::unique_ptr<Runner> scalar_map_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<Runner> scalar_reduce_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<Runner> band_runner(const BandStep& step, const Setting& setting);
std::unique_ptr<Runner> raster_runner(const RasterStep& step, const Setting& setting);

}  // namespace regio::cpu
