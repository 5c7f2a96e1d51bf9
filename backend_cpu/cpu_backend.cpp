#include "backend_cpu/cpu_backend.hpp"

#include <chrono>

#include "backend_cpu/dispatch.hpp"
#include "backend_cpu/packing.hpp"
#include "core/memory.hpp"

namespace regio::cpu {
namespace {

constexpr int kMostThreads = 1024;

class HostRunner final : public Runner {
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

 private:
  const HostStep& step_;
  const Plan& plan_;
};

/// What the plans of one backend share.
class Workshop {
 public:
  explicit Workshop(int threads) : pool(threads), scratch_(allocate_zeroed(scratch_bytes())) {}

  int64_t scratch_bytes() const { return pool.threads() * (kPackFloats + kTileFloats) * int64_t{sizeof(float)}; }
  float* scratch() const { return reinterpret_cast<float*>(scratch_.get()); }

  std::byte* arena(int64_t size_bytes) {
    if (size_bytes > arena_bytes_ || !arena_) {
      arena_.reset();  // first, so that both are never resident
      arena_bytes_ = 0;
      arena_ = allocate_zeroed(size_bytes);
      arena_bytes_ = size_bytes;
    }
    return arena_.get();
  }

  ThreadPool pool;

 private:
  std::shared_ptr<std::byte> scratch_;
  std::shared_ptr<std::byte> arena_;
  int64_t arena_bytes_ = 0;
};

class CpuPlan final : public PreparedPlan {
 public:
  CpuPlan(std::shared_ptr<Plan> plan, const Setting& setting, Workshop& workshop, const PrepareOptions& options)
      : plan_(std::move(plan)), workshop_(workshop), addresses_(plan_->buffers.size()) {
    std::vector<int64_t> readers(plan_->buffers.size());
    for (const Step& step : plan_->steps) {
      for_each_operand(step, [&](const Strided& operand, const Shape&, bool) { ++readers[operand.buffer]; });
    }
    std::vector<BufferId> replaced;
    runners_.reserve(plan_->steps.size());
    for (const Step& step : plan_->steps) {
      const BufferId copied = runners_.emplace_back(runner_for(step, setting))->copied_constant();
      if (copied < 0 || --readers[copied] > 0) continue;
      replaced.push_back(copied);
      const Buffer& constant = plan_->buffers[copied];
      if (constant.from_model && options.release_pages) options.release_pages(constant.constant);
    }
    for (size_t id = 0; id < plan_->buffers.size(); ++id) {
      if (plan_->buffers[id].storage != Storage::Unused) used_.push_back(static_cast<BufferId>(id));
    }
    // Last, so that a failure above leaves the plan fit for another try.
    for (const BufferId id : replaced) plan_->buffers[id].constant = Tensor();
  }

  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, const RunHooks& hooks) override {
    bind(inputs, outputs);
    const Context context{workshop_.pool, addresses_.data(), workshop_.scratch()};
    if (hooks.step_seconds != nullptr) hooks.step_seconds->resize(runners_.size());
    for (size_t number = 0; number < runners_.size(); ++number) {
      if (hooks.cancelled && number <= plan_->first_update && hooks.cancelled())
        fail(ErrorKind::Cancelled, "cancelled");
      if (hooks.step_seconds == nullptr) {
        run_step(number, context);
        continue;
      }
      const auto start = std::chrono::steady_clock::now();
      run_step(number, context);
      (*hooks.step_seconds)[number] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
  }

 private:
  void bind(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    // Variables first: each briefly holds its initial contents too, which should not add to a full arena.
    for (const BufferId id : used_) {
      const Buffer& buffer = plan_->buffers[id];
      if (buffer.storage == Storage::Variable) addresses_[id] = buffer.variable->storage();
    }
    std::byte* arena = workshop_.arena(plan_->arena_bytes);
    for (const BufferId id : used_) {
      const Buffer& buffer = plan_->buffers[id];
      if (buffer.storage == Storage::Arena) addresses_[id] = arena + buffer.place;
      if (buffer.storage == Storage::Input) addresses_[id] = inputs[buffer.place].data();
      if (buffer.storage == Storage::Output) addresses_[id] = outputs[buffer.place].data();
      if (buffer.storage == Storage::Constant) addresses_[id] = buffer.constant.data();
    }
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
  Workshop& workshop_;
  std::vector<std::unique_ptr<Runner>> runners_;
  std::vector<BufferId> used_;
  std::vector<std::byte*> addresses_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(int threads, const Kernels& kernels, std::shared_ptr<PackedConstants> packed)
      : kernels_(kernels), packed_(std::move(packed)), workshop_(thread_count(threads)) {}

  std::unique_ptr<PreparedPlan> prepare(std::shared_ptr<Plan> plan, const PrepareOptions& options) override {
    const Setting setting{*plan, kernels_, threads(), options.prepack ? packed_.get() : nullptr};
    return std::make_unique<CpuPlan>(std::move(plan), setting, workshop_, options);
  }

  std::unique_ptr<Backend> fork(int threads) const override {
    return std::make_unique<CpuBackend>(threads, kernels_, packed_);
  }
  int threads() const override { return workshop_.pool.threads(); }
  std::string instruction_set() const override { return kernels_.name; }
  int64_t scratch_bytes() const override { return workshop_.scratch_bytes(); }

 private:
  static int thread_count(int asked) {
    if (asked < 0 || asked > kMostThreads)
      fail("the number of threads must be from 0 to {}, not {}", kMostThreads, asked);
    return asked == 0 ? available_processors() : asked;
  }

  const Kernels& kernels_;
  std::shared_ptr<PackedConstants> packed_;
  Workshop workshop_;
};

}  // namespace

std::unique_ptr<Runner> runner_for(const Step& step, const Setting& setting) {
  if (const auto* raster = std::get_if<RasterStep>(&step.body)) return raster_runner(*raster, setting);
  if (const auto* host = std::get_if<HostStep>(&step.body)) return std::make_unique<HostRunner>(*host, setting.plan);
  if (const auto* bands = std::get_if<BandStep>(&step.body)) return band_runner(*bands, setting);
  if (const auto* program = std::get_if<TileProgram>(&step.body)) {
    std::unique_ptr<Runner> runner = tile_runner(*program, setting);
    return runner ? std::move(runner) : scalar_map_runner(*program, setting);
  }
  for (const auto make : {product_runner, lane_wise_runner, dot_runner, one_column_runner}) {
    if (std::unique_ptr<Runner> runner = make(std::get<ReduceStep>(step.body), setting)) return runner;
  }
  return scalar_reduce_runner(std::get<ReduceStep>(step.body), setting);
}

}  // namespace regio::cpu

std::unique_ptr<regio::Backend> regio::make_cpu_backend(int threads, const std::string& instruction_set) {
  return std::make_unique<cpu::CpuBackend>(threads, cpu::choose_kernels(instruction_set),
                                           std::make_shared<cpu::PackedConstants>());
}
