#include "backend_cpu/cpu_backend.hpp"

#include <chrono>

#include "backend_cpu/dispatch.hpp"
#include "backend_cpu/kernels/rounded/kernels.hpp"
#include "backend_cpu/raster/paged_gather.hpp"
#include "backend_cpu/runner.hpp"
#include "core/arithmetic.hpp"
#include "core/ir/row_lookup.hpp"
#include "core/os/caches.hpp"
#include "core/os/memory.hpp"

namespace regio::cpu {
namespace {

constexpr int kMostThreads = 1024;
constexpr int64_t kScratchBytes = (kPackFloats + kTileFloats) * int64_t{sizeof(float)};

class HostRunner final : public StepRunner {
 public:
  HostRunner(const HostStep& step, const Plan& plan) : step_(step), plan_(plan) {}

  void run(const Context& context) const override {
    const auto tensors = [&](const std::vector<std::pair<BufferId, Shape>>& operands) {
      std::vector<Tensor> list;
      list.reserve(operands.size());
      for (const auto& [buffer, shape] : operands)
        list.push_back(Tensor::borrow(plan_.buffers[buffer].type, shape, context.buffers[buffer]));
      return list;
    };
    std::vector<Tensor> outputs = tensors(step_.outputs);
    for (const Tensor& output : outputs) std::fill_n(output.data(), output.size_bytes(), std::byte{});
    step_.function(tensors(step_.inputs), outputs);
  }

  std::string name() const override { return "host"; }

 private:
  const HostStep& step_;
  const Plan& plan_;
};

#if defined(__wasm__)
/// A browser starts no thread while its parent computes, so only those exist that were started ahead. All backends use
/// the same ones, which is safe since one thread makes all calls.
struct Threads {
  explicit Threads(int count) : pool(common(count)) {}

  void resize(int /*count*/) { fail(ErrorKind::Unsupported, "WebAssembly with threads takes no memory budget"); }

  static ThreadPool& common(int count) {
    static ThreadPool alone(1);
    static ThreadPool all(available_processors());
    return count == 1 ? alone : all;
  }

  ThreadPool& pool;
};
#else
struct Threads {
  explicit Threads(int count) : pool(count) {}

  void resize(int count) { pool.resize(count); }

  ThreadPool pool;
};
#endif

/// What the plans of one backend share: the thread pool, its scratch memory and the arena.
class Resources : public Threads {
 public:
  using Threads::Threads;

  float* scratch() {
    if (!scratch_) scratch_ = allocate_zeroed(pool.threads() * kScratchBytes);
    return reinterpret_cast<float*>(scratch_.get());
  }

  std::byte* arena(int64_t size_bytes) {
    if (size_bytes > arena_bytes_ || !arena_) {
      arena_.reset();  // first, so that both are never resident
      arena_bytes_ = 0;
      arena_ = allocate_zeroed(size_bytes);
      arena_bytes_ = size_bytes;
    }
    return arena_.get();
  }

  void release() {
    scratch_.reset();
    arena_.reset();
    arena_bytes_ = 0;
  }

 private:
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

class CpuPlan final : public PreparedPlan {
 public:
  CpuPlan(std::shared_ptr<Plan> plan, const Setting& setting, Resources& resources)
      : plan_(std::move(plan)),
        resources_(resources),
        worker_band_bytes_(worker_band_bytes(*plan_)),
        addresses_(plan_->buffers.size()) {
    runners_.reserve(plan_->steps.size());
    for (size_t number = 0; number < plan_->steps.size(); ++number) {
      const Region* lookup = setting.weights.is_low_memory() ? paged_lookup_of(*plan_, number) : nullptr;
      runners_.push_back(lookup != nullptr ? paged_gather_runner(*lookup, setting, [this] { pause(); })
                                           : runner_for(plan_->steps[number], setting));
    }
    const std::vector<bool> is_touched = touched_buffers();
    for (BufferId id = 0; id < std::ssize(plan_->buffers); ++id) {
      const Buffer& buffer = plan_->buffers[id];
      if (buffer.storage == Storage::Unused || !is_touched[id]) continue;
      if (buffer.storage == Storage::Constant) {
        addresses_[id] = borrow_constant(buffer, setting.weights);
      } else {
        rebound_.push_back(id);
      }
    }
    // Last, so that a failure above leaves the plan fit for another try.
    for (size_t id = 0; id < plan_->buffers.size(); ++id) {
      if (!is_touched[id] && plan_->buffers[id].encoding() == nullptr) plan_->buffers[id].weight = nullptr;
    }
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks) override {
    std::byte* worker_bands = bind(inputs, outputs);
    hooks_ = &hooks;
    Context context{resources_.pool, addresses_.data(), resources_.scratch(), worker_bands};
    if (hooks.step_seconds != nullptr) hooks.step_seconds->resize(runners_.size());
    for (size_t number = 0; number < runners_.size(); ++number) {
      if (number <= plan_->first_update) pause();
      context.cancelled = hooks.cancelled && number < plan_->first_update ? &hooks.cancelled : nullptr;
      context.next_product = next_product(number);
      if (hooks.step_seconds == nullptr) {
        run_step(number, context);
        continue;
      }
      const auto start = std::chrono::steady_clock::now();
      run_step(number, context);
      (*hooks.step_seconds)[number] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }

  std::vector<std::string> runner_names() const override {
    std::vector<std::string> names;
    names.reserve(runners_.size());
    for (const auto& runner : runners_) names.push_back(runner->name());
    return names;
  }

 private:
  void pause() const {
    if (hooks_->cancelled && hooks_->cancelled()) fail(ErrorKind::Cancelled, "cancelled");
  }

  /// Among the few steps after `number`. Those of a later one would leave the cache again before their turn.
  const StepRunner* next_product(size_t number) const {
    constexpr size_t kReach = 3;
    for (size_t next = number + 1; next <= number + kReach && next < runners_.size(); ++next) {
      if (runners_[next]->has_weights()) return runners_[next].get();
    }
    return nullptr;
  }

  /// For each buffer, whether any runner needs its address.
  std::vector<bool> touched_buffers() const {
    std::vector<int64_t> uses(plan_->buffers.size());
    for (size_t number = 0; number < runners_.size(); ++number) {
      for_each_operand(plan_->steps[number],
                       [&](const Strided& operand, const Shape&, bool) { ++uses[operand.buffer]; });
      for (const BufferId id : runners_[number]->bypassed_constants()) --uses[id];
    }
    std::vector<bool> is_touched(uses.size());
    for (size_t id = 0; id < uses.size(); ++id)
      is_touched[id] = uses[id] > 0 || plan_->buffers[id].storage != Storage::Constant;
    return is_touched;
  }

  std::byte* borrow_constant(const Buffer& buffer, const WeightStore& weights) {
    const Tensor& contents = constants_.emplace_back(weights.borrow(*buffer.weight));
    ensure(contents.dtype() == buffer.type && contents.size() == buffer.size, "constants fill their buffers");
    return contents.data();
  }

  /// Returns the room for the workers' bands, which follows the arena.
  std::byte* bind(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    // Variables first: each briefly holds its initial contents too, which should not add to a full arena.
    for (const BufferId id : rebound_) {
      const Buffer& buffer = plan_->buffers[id];
      if (buffer.storage == Storage::Variable) addresses_[id] = buffer.variable->storage();
    }
    const int64_t arena_bytes = round_up(plan_->arena_bytes, kBufferAlignmentBytes);
    std::byte* arena = resources_.arena(arena_bytes + (resources_.pool.threads() - 1) * worker_band_bytes_);
    for (const BufferId id : rebound_) {
      const Buffer& buffer = plan_->buffers[id];
      if (buffer.storage == Storage::Arena) addresses_[id] = arena + buffer.place;
      if (buffer.storage == Storage::Input) addresses_[id] = inputs[buffer.place].data();
      if (buffer.storage == Storage::Output) addresses_[id] = outputs[buffer.place].data();
    }
    return arena + arena_bytes;
  }

  void run_step(size_t number, const Context& context) const {
    const FlushDenormals flush;
    try {
      runners_[number]->run(context);
    } catch (const Error& error) {
      const std::string& origin = plan_->steps[number].origin;
      fail(error.kind(), "{}{}{}", origin, origin.empty() ? "" : ": ", error.what());
    }
  }

  std::shared_ptr<Plan> plan_;
  Resources& resources_;
  int64_t worker_band_bytes_;
  std::vector<std::unique_ptr<StepRunner>> runners_;
  std::vector<Tensor> constants_;
  std::vector<BufferId> rebound_;  ///< The buffers whose addresses may change from run to run.
  std::vector<std::byte*> addresses_;
  const RunHooks* hooks_ = nullptr;  ///< Of the run that is under way.
};

Target target_for(int64_t lanes, const CacheSizes& caches) {
  // A tile program holds fewer than 80 rows at once. Two of that length fill the usual cache of 32 KiB.
  constexpr int64_t kLongestRow = kTileFloats / 80;
  // Zen 5 and Skylake, with 1 MiB, do best from the first size on: bands of half that lose up to 4%. A cache that would
  // hold more than the second is shared among cores.
  constexpr int64_t kLeastBandBytes = 192 << 10;
  constexpr int64_t kMostBandBytes = 384 << 10;
  // Measured with vectors of 4, 8 and 16 floats on Zen 5, and of 16 on Skylake.
  constexpr double kMoveCostPerLane = 1.5;
  const int64_t cached_row = caches.first_bytes / (2 * int64_t{sizeof(float)});
  return {.fewest_lanes = kFewestLanes,
          .longest_row = cached_row > 0 ? std::min(cached_row, kLongestRow) : kLongestRow,
          .band_bytes = std::clamp(caches.second_bytes * 3 / 16, kLeastBandBytes, kMostBandBytes),
          .move_cost = kMoveCostPerLane * static_cast<double>(lanes)};
}

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, const Kernels& kernels) : kernels_(kernels), resources_(thread_count(threads)) {}

  std::unique_ptr<PreparedPlan> prepare(std::shared_ptr<Plan> plan, const WeightStore& weights) override {
    const Setting setting{*plan, kernels_, threads(), weights};
    return std::make_unique<CpuPlan>(std::move(plan), setting, resources_);
  }

  std::unique_ptr<Backend> fork(int threads) const override { return std::make_unique<CpuBackend>(threads, kernels_); }
  int threads() const override { return resources_.pool.most_threads(); }
  void use_threads(int64_t count) override {
    const auto used = static_cast<int>(std::clamp<int64_t>(count, 1, threads()));
    if (used == resources_.pool.threads()) return;
    resources_.release();
    resources_.resize(used);
  }
  Target target() const override {
    static const CacheSizes caches = cache_sizes();
    Target target = target_for(kernels_.lanes, caches);
    if (const RoundedKernels* rounded = kernels_.rounded) {
      target.rounded_speed = rounded->speed;
      target.rounds_finely = rounded->is_scaled;
    }
    return target;
  }
  std::string instruction_set() const override { return kernels_.name; }
  int64_t scratch_bytes() const override { return kScratchBytes; }
  void release_memory() override { resources_.release(); }

 private:
  static int thread_count(int asked) {
    if (asked < 0 || asked > kMostThreads)
      fail("the number of threads must be from 0 to {}, not {}", kMostThreads, asked);
    return asked == 0 ? available_processors() : asked;
  }

  const Kernels& kernels_;
  Resources resources_;
};

}  // namespace

std::string names_of(const std::vector<std::unique_ptr<StepRunner>>& runners) {
  std::string names;
  for (const auto& runner : runners) names += (names.empty() ? "" : ", ") + runner->name();
  return "[" + names + "]";
}

std::unique_ptr<StepRunner> runner_for(const Step& step, const Setting& setting) {
  if constexpr (kBuildsAttention) {
    if (std::unique_ptr<StepRunner> runner = live_range_runner(step, setting)) return runner;
  }
  return match(
      step.body, [&](const RasterStep& raster) { return raster_runner(raster, setting); },
      [&](const TileProgram& tiles) {
        if (std::unique_ptr<StepRunner> runner = plain_copy_runner(tiles, setting)) return runner;
        if constexpr (kBuildsIntegerProducts) {
          if (std::unique_ptr<StepRunner> runner = byte_map_runner(tiles, setting)) return runner;
        }
        if (std::unique_ptr<StepRunner> runner = tile_runner(tiles, setting)) return runner;
        return scalar_map_runner(tiles, setting);
      },
      [&](const ReduceStep& reduce) {
        if constexpr (kBuildsIntegerProducts) {
          for (const auto make : {integer_gemm_runner, integer_depthwise_runner, byte_pool_runner}) {
            if (std::unique_ptr<StepRunner> runner = make(reduce, setting)) return runner;
          }
        }
        for (const auto make :
             {nibble_product_runner, lane_wise_runner, product_runner, dot_runner, one_column_runner}) {
          if (std::unique_ptr<StepRunner> runner = make(reduce, setting)) return runner;
        }
        return scalar_reduce_runner(reduce, setting);
      },
      [&](const HostStep& host) -> std::unique_ptr<StepRunner> {
        return std::make_unique<HostRunner>(host, setting.plan);
      },
      [&](const BandStep& bands) { return band_runner(bands, setting); },
      [&](const ScanStep& scan) { return scan_runner(scan, setting); });
}

}  // namespace regio::cpu

std::unique_ptr<regio::Backend> regio::make_cpu_backend(int threads, const std::string& instruction_set) {
  return std::make_unique<cpu::CpuBackend>(threads, cpu::choose_kernels(instruction_set));
}
