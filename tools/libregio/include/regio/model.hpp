#pragma once

#include <functional>
#include <optional>

#include "regio/error.hpp"
#include "regio/limits.hpp"
#include "regio/precision.hpp"
#include "regio/tensor.hpp"

namespace regio {

/// Asked between the commands of a long call, and while loops are unrolled. True ends the call, which has then changed
/// nothing.
using CancelCheck = std::function<bool()>;

/// Text by key, as in an ONNX file's metadata_props.
using Metadata = std::map<std::string, std::string>;

/// An input or output as the model declares it.
struct TensorSpec {
  std::string name;
  std::optional<DType> type;            ///< Absent when the file states none that regio holds.
  std::optional<Shape> shape;           ///< Absent when the rank is unknown. A dynamic extent is -1.
  std::vector<std::string> axis_names;  ///< The label of each dynamic extent; empty where there is none.
  /// Of an input: the axis that counts its examples. An input without one serves every example.
  std::optional<int64_t> batch_axis = 0;
};

/// Such as "float32 [batch, 3, 224, 224]".
REGIO_API std::string to_string(const TensorSpec& spec);

struct LoadOptions {
  /// Where a model that is loaded from memory or from a descriptor keeps its external data files.
  std::string data_directory;
  Limits limits;
  /// Weights that the file does not align are copied to memory. If this is set they go to a file without a name there
  /// (if it is empty, in the system's temporary folder), and stay mapped like the others.
  std::optional<std::string> scratch_directory;
};

/// A loaded ONNX file. It never changes, copies share it, and any number of threads may use it at once.
/// Runners and trainers keep it alive.
class REGIO_API Model {
 public:
  /// Takes an ONNX file, or a folder as the hub lays it out. The JSON files beside the model become `regio.*` entries
  /// of its metadata. Maps the file and its external data, which must not change while the model lives.
  static Model load(const std::string& path, const LoadOptions& options = {});
  /// Copies `bytes`, unless an `owner` keeps them alive and unchanged.
  static Model from_bytes(std::span<const std::byte> bytes, const LoadOptions& options = {},
                          std::shared_ptr<const void> owner = nullptr);
  /// Maps `size_bytes` at `offset` of an open file, such as an APK. The caller may close it afterwards.
  static Model from_descriptor(int descriptor, int64_t offset, int64_t size_bytes, const LoadOptions& options = {});

  /// This model with an adapter that Trainer::save_adapter wrote, or with the folder of one of PEFT's. The two share
  /// the base weights. An adapter that records other weights as its base is refused.
  Model with_adapter(const std::string& path) const;
  /// Likewise, whatever base the adapter records.
  Model with_foreign_adapter(const std::string& path) const;
  /// This model with its adapters rounded into its quantised weights. That is faster and less exact: evaluate it.
  Model requantised() const;
  /// This model with the ONNX functions of another file as the definitions of its custom operators. They come before
  /// its own. A saved file does not hold them.
  Model with_functions(const std::string& path) const;
  /// Writes an ONNX file that needs no other, or a folder for a model of several, whole or not at all. Adapters merge.
  void save(const std::string& path) const;
  /// Throws unless `path` can be written and is none of this model's own files. Ask before a long fine-tune.
  void check_destination(const std::string& path) const;

  /// The ONNX file, and then every other file that was read for this model. Empty unless it stems from `load`.
  const std::vector<std::string>& files() const;
  /// The inputs that a caller must give: those without a default.
  const std::vector<TensorSpec>& inputs() const;
  const std::vector<TensorSpec>& outputs() const;
  const Metadata& metadata() const;
  /// The output that a fine-tune has trained, or else the first of floats. Throws if there is none.
  std::string scored_output() const;
  /// False if it was tuned with a loss that names its own arrays, so that its data may lack labels.
  bool needs_labels() const;
  /// The name of each class of that output, if a fine-tune, the exporter or the folder gives them.
  std::vector<std::string> class_names() const;
  /// Whether it is a detector. That includes kinds whose boxes regio cannot read, and refuses by name.
  bool finds_boxes() const;
  /// Whether that output holds probabilities and not logits, however the file computes them.
  bool gives_probabilities() const;
  /// Likewise, for a model that takes only certain sizes or branches on its inputs.
  bool gives_probabilities(const Tensors& inputs) const;

  /// The names of the initializers, and of the tensors that subgraphs and Constant nodes hold like them.
  std::vector<std::string> weight_names() const;
  /// A copy of an initializer.
  Tensor weight(const std::string& name) const;
  /// The operators of the graph, its subgraphs and the functions, sorted: what a reduced build must keep. A call of a
  /// function is not among them.
  std::vector<std::string> operators() const;

  struct State;
  explicit Model(std::shared_ptr<const State> state) : state_(std::move(state)) {}
  const std::shared_ptr<const State>& state() const { return state_; }

 private:
  std::shared_ptr<const State> state_;
};

}  // namespace regio
