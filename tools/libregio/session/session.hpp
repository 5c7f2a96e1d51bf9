// Lowering a network for given tensors, and keeping the plans.
#pragma once

#include <list>
#include <utility>

#include "geometry/passes/compile.hpp"
#include "regio/model.hpp"
#include "tools/libregio/session/memory_budget.hpp"
#include "tools/libregio/session/shared_network.hpp"

namespace regio {

/// A plan's inputs are its feeds in the order of their names.
std::vector<Tensor> in_order(const Tensors& feeds);

/// A program under construction, whose feeds and variables are bound.
struct Trace {
  Builder& builder;
  const SharedNetwork& shared;
  const CancelCheck* cancelled;  ///< May be null.
  Bindings bindings;
  std::vector<Assignment> assignments;  ///< What the plan writes to variables.
  mutable RunContext context;           ///< Holds what the latest `lower` drew and updated.

  Values lower(const std::vector<std::string>& wanted) const;
};

/// A fast plan borrows copies of its weights: packed, transformed for Winograd's algorithm, or for integer products.
/// A lean one reads large frozen weights where the file is mapped. Their results differ by rounding.
enum class Plans : uint8_t { Fast, Lean, FastIfTheyFit };

/// A network, a backend, the variables that stand in for weights, and a bounded cache of plans. A feed stands in for
/// the graph's value of its name; one that the graph does not know, such as the labels, is named "regio.*".
class Session {
 public:
  /// With `low_memory`, its plans are lean.
  Session(std::shared_ptr<const SharedNetwork> network, std::unique_ptr<Backend> backend, int64_t cached_plans,
          bool low_memory = false);

  /// While it lives, the session's lowering asks `cancelled` at each turn of a loop, since a loop may be endless.
  class Watch {
   public:
    Watch(Session& session, const CancelCheck& cancelled)
        : session_(session), earlier_(std::exchange(session.cancelled_, &cancelled)) {}
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() { session_.cancelled_ = earlier_; }

   private:
    Session& session_;
    const CancelCheck* earlier_;
  };

  const SharedNetwork& network() const { return *network_; }
  const BatchLayout& batch_layout() const { return network_->batch_layout(); }
  Backend& backend() const { return *backend_; }
  /// Later plans read these weights from their variables, and all others from the network.
  void bind(Variables variables) { variables_ = std::move(variables); }

  /// The mode of later plans, unless their definitions choose another. It starts as Mode::Eval.
  void set_mode(Mode mode) { mode_ = mode; }
  /// That of the plans that are asked for without one. It starts as float32.
  void set_precision(Precision precision);
  /// Each run of a plan that draws random numbers adds 1 to the key's `run`.
  void set_random_key(const RandomKey& key) { random_key_->write(key.to_tensor()); }

  /// Builds a program without compiling it.
  void trace(const Tensors& feeds, const std::function<void(Trace&)>& build) const;
  /// The shapes of the values named `wanted`.
  std::vector<Shape> shapes_of(const Tensors& inputs, const std::vector<std::string>& wanted) const;

  /// Gives the outputs of a plan.
  using Define = std::function<Values(Trace&)>;
  /// The plan that `define` gives for such feeds. Equal `purpose`s must mean equal definitions. It lives until the
  /// next call.
  Executable& plan(const std::string& purpose, const Tensors& feeds, const Define& define,
                   std::optional<Precision> precision = {});
  /// The plan that computes the values named `wanted`.
  Executable& forward_plan(const Tensors& inputs, const std::vector<std::string>& wanted,
                           std::optional<Precision> precision = {});
  /// Runs the plan that was given last.
  std::vector<Tensor> run(Executable& plan, const Tensors& feeds, const CancelCheck& cancelled);
  std::vector<Tensor> run(const std::string& purpose, const Tensors& feeds, const Define& define,
                          const CancelCheck& cancelled);
  /// Every output of the graph, in its declared type, from the caller's inputs.
  Tensors run_graph(const Tensors& given, const CancelCheck& cancelled);

  /// Under a budget, drops other plans until the one that was given last fits, and shares out what room is left. If it
  /// does not fit alone, this throws ErrorKind::Limit.
  void admit_plan();
  /// Admits that plan, and gives the hooks for a run of it. They refer to `cancelled`.
  RunHooks hooks(const CancelCheck& cancelled);

  /// Bounds the peak resident memory of the process; 0 does not. Messages call it `option`. Counts start from what the
  /// process holds now, and each later plan is fast if it fits.
  void set_budget(int64_t budget_bytes, const char* option);
  /// A plan that does not fit then runs in as little memory as it can. That suits work before a larger one, whose
  /// refusal names a budget for both.
  void leave_refusal_to_another() { refuses_ = false; }
  int64_t budget_bytes() const { return budget_bytes_; }
  int64_t start_bytes() const { return start_bytes_; }
  void set_start_bytes(int64_t size_bytes) { start_bytes_ = size_bytes; }
  void set_plans(Plans kind) { kind_ = kind; }
  /// Of the plan that was given last.
  bool has_fast_plan() const { return !plans_.front().weights.is_low_memory(); }
  /// Lets these variables wait in a scratch file while plans run that do not use them, should the budget need it.
  void allow_spilling(const std::vector<std::shared_ptr<Variable>>& variables, const std::string& scratch_directory) {
    spill_.allow(variables, scratch_directory);
  }
  /// As CompileOptions::arena_target_bytes, for later plans.
  void set_arena_target(std::optional<int64_t> size_bytes) { arena_target_bytes_ = size_bytes; }
  void reserve(const MemoryReserve& reserve);
  /// Reserves this much more beside runs, if the count allows.
  bool try_reserve(int64_t size_bytes);
  /// For running the plans that are cached, and for the reserve. It needs a budget, and takes no memory. A build
  /// without counts measures instead.
  MemoryForecast count() { return count(plans_.size(), reserve_); }
  /// The same, as measured. Under a budget it prepares the plans, and throws ErrorKind::Limit if that would pass it.
  MemoryForecast measure() { return measure(reserve_); }
  /// Whether that succeeds, and the plans fit.
  bool measures_within_budget();
  /// As MemoryLedger::add_past_need, for the work that led to this session.
  void add_past_need(int64_t size_bytes) { ledger_.add_past_need(size_bytes); }
  /// Later measures leave out what compiling has taken so far.
  void forget_compiling() { ledger_.forget_compiling(); }
  /// Under a budget, gives back what only runs need, so that the caller may take what it reserved between them.
  void make_room();
  /// Likewise, and throws ErrorKind::Limit unless the cached plans fit, and the caller may then allocate this much.
  void require_room(int64_t size_bytes);

  /// Under a budget: whether the count has room to compile a plan `times` as long as the one that was given last.
  bool could_compile(int64_t times);
  /// Drops the plan that was given last unless it fits the budget, and returns whether it stays.
  bool keep_plan_if_it_fits();
  void forget_last_plan() { plans_.pop_front(); }
  /// From now on, the cache holds at least so many.
  void cache_plans(size_t count) { cached_plans_ = std::max(cached_plans_, count); }
  void forget_plans() { plans_.clear(); }
  /// Also gives back what runs need.
  void release_memory();
  /// Likewise, and under a budget moves what may be spilled to its file, so that another session has the room.
  void stand_aside();

 private:
  struct PlanKey {
    std::string purpose;  ///< And the names of the feeds.
    Precision precision;

    bool operator==(const PlanKey&) const = default;
  };
  struct CachedPlan {
    PlanKey key;
    Executable executable;
    WeightStore weights;
    std::shared_ptr<const PlanMemory> counted;  ///< Only under a budget.
  };

  void compile(const PlanKey& key, const Tensors& feeds, const Define& define);
  void add_plan(const PlanKey& key, const Tensors& feeds, const Define& define, const WeightStore& weights);
  void release_working_memory();
  /// For the most recent `plans`.
  MemoryForecast count(size_t plans, const MemoryReserve& reserve);
  MemoryForecast measure(const MemoryReserve& reserve);
  [[noreturn]] void refuse(const MemoryForecast& need);

  std::shared_ptr<const SharedNetwork> network_;
  std::unique_ptr<Backend> backend_;
  Variables variables_;
  std::list<CachedPlan> plans_;  ///< The most recently used first.
  size_t cached_plans_;
  WeightStore weights_;
  Plans kind_ = Plans::Fast;
  const CancelCheck* cancelled_ = nullptr;
  Mode mode_ = Mode::Eval;
  Precision precision_ = Precision::Float32;
  std::shared_ptr<Variable> random_key_ = std::make_shared<Variable>(RandomKey().to_tensor(), DType::UInt64);

  int64_t budget_bytes_ = 0;
  const char* budget_option_ = "";
  int64_t start_bytes_ = 0;
  bool refuses_ = true;
  MemoryReserve reserve_;
  mutable MemoryLedger ledger_;  ///< Tracing adds to it too.
  Spill spill_;
  std::optional<int64_t> arena_target_bytes_;
  const Executable* last_run_ = nullptr;  ///< Only compared.
  bool plans_fit_ = false;                ///< All the cached plans are known to fit the budget together.
  /// Between steps, runs release the model's files whenever more than this of the process is pages of files.
  std::optional<int64_t> file_page_limit_;
};

/// The type in which the caller gets a value that is computed in `computed`.
DType delivered_type(const Port& port, DType computed);
/// The names, each after its length, so that different lists give different texts.
std::string key_of(const std::vector<std::string>& names);
/// Throws ErrorKind::Cancelled if the caller asks for it.
void stop_if(const CancelCheck& cancelled);

}  // namespace regio
