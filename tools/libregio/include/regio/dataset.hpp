#pragma once

#include "regio/model.hpp"

namespace regio {

/// Examples, stacked along the first axis of the labels and the batch axis (TensorSpec::batch_axis) of each input.
struct Batch {
  Tensors inputs;  ///< Named and converted as for Runner::run.
  /// Class numbers, one for each example or token; or targets in the shape of the output. A loss that
  /// names its arrays (see LossOptions) may need none. A detector's are float32 [examples, most boxes, 5]: the class
  /// number, then left, top, right and bottom in the input's pixels. Rows of class -1 fill what is left.
  Tensor labels;
};

/// The last extent of a detector's labels.
constexpr int64_t kBoxColumns = 5;
/// A label that does not count, unless LossOptions::ignore_index names another.
constexpr int64_t kIgnoredLabel = -100;

/// Where a photo lies in the input that is made of it: its point (x, y) is at (left + x * scale_x, top + y * scale_y).
struct Placement {
  double left = 0;
  double top = 0;
  double scale_x = 1;
  double scale_y = 1;
  int64_t width = 0;  ///< Of the upright photo, in its own pixels.
  int64_t height = 0;
};

/// The batch axis of the one of `count` arrays that is called `name`, as data for a model with these inputs.
REGIO_API std::optional<int64_t> batch_axis_of(const std::vector<TensorSpec>& inputs, const std::string& name,
                                               size_t count, const Shape& shape);

struct RunOptions;

struct WordErrors {
  int64_t errors = 0;  ///< The fewest words to replace, add and remove.
  int64_t words = 0;   ///< Of the reference.
};

/// How a model answers examples with text, such as clips to transcribe. Predictions and evaluations ask the data for
/// it.
class Writing {
 public:
  /// What a model writes for a row. It must not outlive the data set.
  using Writer = std::function<std::string(int64_t row, const CancelCheck& cancelled)>;

  virtual ~Writing() = default;
  /// For the model that the data was opened for, or one that was tuned from it.
  virtual Writer writer(const Model& model, const RunOptions& options) = 0;
  virtual WordErrors errors_in(int64_t row, const std::string& text) const = 0;
  /// False for an example that is too long to be read at once. It can be written, but Dataset::read refuses it.
  virtual bool has_loss(int64_t /*row*/) const { return true; }
};

/// Examples that are read when they are needed, so that memory does not grow with their number.
class REGIO_API Dataset {
 public:
  virtual ~Dataset();

  virtual int64_t size() const = 0;
  /// The examples of these rows, in this order. Training passes an `augmentation` seed, one for each epoch: a random
  /// flip or crop must follow from it and the row alone. Without one, every read of a row must give the same example.
  virtual Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) = 0;

  /// Whether `read` uses its seed. What frozen layers make of such examples cannot be cached.
  virtual bool augments() const { return false; }
  /// What label 0, 1, ... is called, if the source names its classes.
  virtual std::vector<std::string> class_names() const { return {}; }
  /// What the tuned file should record, such as the preprocessing.
  virtual Metadata metadata() const { return {}; }
  /// Names an example in a message.
  virtual std::string describe(int64_t row) const { return "row " + std::to_string(row); }

  /// Every example is read once before training, to check it and to tie checkpoints to the data. A source whose inputs
  /// are slow to read and always finite, such as photos, avoids that by returning a text that changes when they do
  /// (say, file names and sizes), and by overriding `read_labels`.
  virtual std::optional<std::string> fingerprint() const { return std::nullopt; }
  virtual Tensor read_labels(std::span<const int64_t> rows) { return read(rows, std::nullopt).labels; }

  /// For sequences that differ in length: that of a row. Batches are then made of rows of like length, which `read`
  /// should pad to the `length_bucket` of their longest.
  virtual int64_t length(int64_t /*row*/) const { return 0; }
  /// As `read`, for rows of one length, and without padding. It is used wherever padding would change a result.
  virtual Batch read_unpadded(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) {
    return read(rows, augmentation);
  }

  /// Of a row that is read without augmentation. With it, predicted boxes are in the photo's pixels, not the input's.
  virtual std::optional<Placement> placement(int64_t /*row*/) const { return std::nullopt; }

  /// How many inputs of the model each example holds for Loss::Contrastive: an anchor, a positive and any negatives.
  /// The positive's arrays are among the inputs as "view1/NAME", the first negative's as "view2/NAME", and so on. The
  /// labels are int64 [examples, views]: a number that only equal inputs share, or 0 for a negative that the example
  /// lacks. `length` is then the size of an example as `read` pads it, and `read_unpadded` gets one row at a time.
  virtual int64_t views() const { return 1; }

  /// Null unless a model answers these examples with text. It lives as long as the data set.
  virtual Writing* writing() { return nullptr; }
  /// Opens the examples that the source itself sets aside for validation, such as the val split of a data.yaml, or
  /// gives null. Trainer::fit and `inspect` ask for them if they get no others and no TrainOptions::validation_split.
  virtual std::unique_ptr<Dataset> open_validation() const { return nullptr; }

  /// Set by open_examples: what its model had recorded under the keys of `metadata`. It tells an option that departs
  /// from a model's record on purpose from data that was opened for another model.
  std::optional<Metadata> model_record;
};

/// The least of 16, 32, 48, 64, 96, 128, 192, 256, ... that holds `length`. Few lengths need few plans.
REGIO_API int64_t length_bucket(int64_t length);

/// Examples that are already in memory.
class REGIO_API TensorDataset : public Dataset {
 public:
  /// Shares the tensors' elements. Throws unless all but scalars have the same number of rows.
  explicit TensorDataset(Batch examples, std::vector<std::string> class_names = {});
  /// Likewise, for inputs whose batch axis may be another, or none.
  TensorDataset(const Model& model, Batch examples, std::vector<std::string> class_names = {});

  int64_t size() const override;
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override;
  Tensor read_labels(std::span<const int64_t> rows) override;
  std::vector<std::string> class_names() const override { return class_names_; }

 private:
  TensorDataset(const std::vector<TensorSpec>& specs, Batch examples, std::vector<std::string> class_names);

  Batch examples_;
  std::map<std::string, int64_t> batch_axes_;  ///< Of the inputs that have one.
  std::vector<std::string> class_names_;
};

}  // namespace regio
