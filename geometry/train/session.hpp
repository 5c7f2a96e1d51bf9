// Lowering a network for given tensors, and keeping the plans.
#pragma once

#include <list>
#include <mutex>
#include <utility>

#include "geometry/lower.hpp"
#include "geometry/passes/compile.hpp"
#include "geometry/train/tuned_network.hpp"
#include "regio/model.hpp"

namespace regio {

/// A network with its adapters wired in. Several threads may lower it at once.
class ReadyNetwork {
 public:
  explicit ReadyNetwork(TunedNetwork tuned);

  const TunedNetwork& tuned() const { return tuned_; }
  const Network& network() const { return wired_ ? *wired_ : tuned_.network; }
  const Graph& graph() const { return network().graph; }
  /// A 16-bit float initializer in float32. It is converted once, for all plans.
  Tensor widened(const std::string& name) const;
  /// Lets a tensor's pages leave resident memory, if they are the file's.
  void release_pages(const Tensor& tensor) const;
  /// Throws ErrorKind::Unsupported with every node that no rule covers.
  void require_supported() const;

 private:
  TunedNetwork tuned_;
  std::optional<Network> wired_;
  mutable std::mutex mutex_;
  mutable Tensors widened_;
};

/// The inputs of a plan: values of the graph by name, then tensors that the graph does not know, such as labels.
struct Feeds {
  Tensors named;
  std::vector<Tensor> extra;

  std::vector<Tensor> in_order() const;
};

/// A program under construction, whose inputs and weights are bound.
struct Trace {
  Builder& builder;
  const Network& network;
  const CustomRules& custom_rules;
  const CancelCheck* cancelled;  ///< May be null.
  Bindings bindings;
  Values extra;  ///< One for each of Feeds::extra.

  Values lower(const std::vector<std::string>& wanted) const;
};

struct Definition {
  Values outputs;
  std::vector<Assignment> assignments;
};

/// One backend, the variables that stand in for weights, and a bounded cache of plans.
class Session {
 public:
  /// A `frugal` one leaves the frozen weights where the file is mapped, and keeps no copy of them.
  Session(std::shared_ptr<const ReadyNetwork> network, std::unique_ptr<Backend> backend, int64_t cached_plans,
          bool frugal = false);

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

  const ReadyNetwork& network() const { return *network_; }
  Backend& backend() const { return *backend_; }
  /// Later plans read this weight from `variable`.
  void bind(const std::string& name, std::shared_ptr<Variable> variable) { variables_[name] = std::move(variable); }

  /// Builds a program without compiling it.
  void trace(const Feeds& feeds, const std::function<void(Trace&)>& build) const;
  /// The shapes of the values named `wanted`.
  std::vector<Shape> shapes_of(const Tensors& inputs, const std::vector<std::string>& wanted) const;

  using Define = std::function<Definition(Trace&)>;
  /// The plan that `define` gives for such feeds. Equal `purpose`s must mean equal definitions. It lives until the
  /// next call.
  Executable& plan(const std::string& purpose, const Feeds& feeds, const Define& define);
  /// The plan that computes the values named `wanted`.
  Executable& forward_plan(const Tensors& inputs, const std::vector<std::string>& wanted);
  std::vector<Tensor> run(const std::string& purpose, const Feeds& feeds, const Define& define,
                          const CancelCheck& cancelled);
  /// Every output of the graph, in its declared type, from the caller's inputs.
  Tensors run_graph(const Tensors& given, const CancelCheck& cancelled);

  /// Hooks for a run. They refer to `cancelled`.
  RunHooks hooks(const CancelCheck& cancelled) const;
  /// Between steps, runs release the model's files whenever more than this of the process is pages of files.
  void limit_file_pages(std::optional<int64_t> size_bytes) { file_page_limit_ = size_bytes; }
  void release_files() const;

  void forget_plans() { plans_.clear(); }
  /// Also gives the arena back to the system.
  void release_memory();

 private:
  struct CachedPlan {
    std::string key;
    Executable executable;
  };

  std::shared_ptr<const ReadyNetwork> network_;
  std::unique_ptr<Backend> backend_;
  std::map<std::string, std::shared_ptr<Variable>> variables_;
  std::list<CachedPlan> plans_;  ///< The most recently used first.
  size_t cached_plans_;
  bool frugal_;
  std::optional<int64_t> file_page_limit_;
  const CancelCheck* cancelled_ = nullptr;
};

std::vector<std::string> output_names(const Graph& graph);
/// The type in which the caller gets a value that is computed in `computed`.
DType delivered_type(const Port& port, DType computed);
/// The names, each after its length, so that different lists give different texts.
std::string key_of(const std::vector<std::string>& names);
int64_t flops_of(const Plan& plan);
/// Throws ErrorKind::Cancelled if the caller asks for it.
void stop_if(const CancelCheck& cancelled);

}  // namespace regio
