// A step of a plan, prepared for this machine.
#pragma once

#include "backend_cpu/kernels/integer/kernels.hpp"
#include "backend_cpu/kernels/kernels.hpp"
#include "backend_cpu/span.hpp"
#include "backend_cpu/thread_pool.hpp"

namespace regio::cpu {

/// Each thread's working memory: a packed block of a factor, and the registers of a tile program.
constexpr int64_t kPackFloats = 160 << 10;
constexpr int64_t kTileFloats = 320 << 10;

/// In the kernel tables that go by Combine, the sum of products has the place of Assign.
constexpr int kSumOfProducts = static_cast<int>(Combine::Assign);

inline RowKernel row_kernel_for(const Kernels& kernels, Combine combine, size_t factors) {
  return kernels.reduce_rows[factors == 2 ? kSumOfProducts : static_cast<int>(combine)];
}

/// What steps are prepared with.
struct Setting {
  const Plan& plan;
  const Kernels& kernels;
  int threads;
  const WeightStore& weights;

  /// How many tasks to cut `work` into, counted in elements that a simple kernel would visit.
  int64_t tasks_for(int64_t work) const {
    constexpr int64_t kLeastTaskWork = 8192;    // about two microseconds; less is not worth handing over
    constexpr int64_t kMostTasksPerThread = 4;  // several even out the threads' speeds
    const int64_t tasks_per_thread = std::min(work / kLeastTaskWork / threads, kMostTasksPerThread);
    return threads == 1 || tasks_per_thread == 0 ? 1 : tasks_per_thread * threads;
  }
};

class StepRunner;

/// What steps run with.
struct Context {
  ThreadPool& pool;
  std::byte* const* buffers;
  float* scratch;
  std::byte* worker_bands = nullptr;  ///< As `worker_band_bytes` counts it, for each thread but the first.
  const std::function<bool()>* cancelled = nullptr;  ///< For a step that may take any time to ask, if not null.
  const StepRunner* next_product = nullptr;          ///< Whose weights this step may fetch while it computes.
  bool is_odd_turn = false;                          ///< Of the scan that holds this step.

  float* floats(BufferId buffer) const { return reinterpret_cast<float*>(buffers[buffer]); }
  float* pack_space(int thread) const { return scratch + thread * (kPackFloats + kTileFloats); }
  float* tile_space(int thread) const { return pack_space(thread) + kPackFloats; }
};

/// Long constructors are marked cold, which has them compiled for size.
class StepRunner {
 public:
  virtual ~StepRunner() = default;
  virtual void run(const Context& context) const = 0;
  /// For profiles, and for tests that a step keeps its fast path. The slow ones begin with "scalar".
  virtual std::string name() const = 0;
  /// The constant operands whose buffers it never touches, since it keeps a copy of its own or decodes them.
  virtual std::vector<BufferId> bypassed_constants() const { return {}; }
  virtual bool has_weights() const { return false; }
  /// The weights that a thread will read first.
  virtual Lookahead first_weights(const Context& /*context*/, int /*thread*/) const { return {}; }
};

/// The first runner whose pattern the step has.
std::unique_ptr<StepRunner> runner_for(const Step& step, const Setting& setting);

/// Their names, in brackets.
std::string names_of(const std::vector<std::unique_ptr<StepRunner>>& runners);

// Each of these gives null for a step whose types or strides are not its pattern. Steps outlive their runners.
std::unique_ptr<StepRunner> live_range_runner(const Step& step, const Setting& setting);
std::unique_ptr<StepRunner> plain_copy_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<StepRunner> byte_map_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<StepRunner> tile_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<StepRunner> decoding_gather_runner(const RasterStep& step, const Setting& setting);
std::unique_ptr<StepRunner> nibble_product_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> product_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> lane_wise_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> dot_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> one_column_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> integer_gemm_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> integer_depthwise_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> byte_pool_runner(const ReduceStep& step, const Setting& setting);

// These take any step.
std::unique_ptr<StepRunner> scalar_map_runner(const TileProgram& program, const Setting& setting);
std::unique_ptr<StepRunner> scalar_reduce_runner(const ReduceStep& step, const Setting& setting);
std::unique_ptr<StepRunner> band_runner(const BandStep& step, const Setting& setting);
std::unique_ptr<StepRunner> scan_runner(const ScanStep& step, const Setting& setting);
std::unique_ptr<StepRunner> raster_runner(const RasterStep& step, const Setting& setting);

}  // namespace regio::cpu
