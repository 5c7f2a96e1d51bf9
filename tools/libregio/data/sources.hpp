// The kinds of data set.
#pragma once

#include "regio/data.hpp"
#include "regio/files.hpp"

namespace regio::data {

/// The names of the model's classes, and then those of the options.
std::vector<std::string> known_classes(const Model& model, const Options& options);

/// What a data set is opened for.
struct Request {
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  Metadata recorded;  ///< How earlier data was prepared: Options::like, on top of the model's metadata.
  bool labelled = true;
  Options options;
  std::vector<std::string> classes;  ///< See known_classes.
  /// Whether the model is a detector. It may have to trace the model, so only sources of photos ask.
  std::function<bool()> finds_boxes = [] { return false; };

  /// Those that a box means by a bare number.
  const std::vector<std::string>& numbered_classes() const {
    return options.class_names.empty() ? classes : options.class_names;
  }
  /// Empty when nothing is recorded.
  std::string recorded_value(const std::string& key) const { return recorded.contains(key) ? recorded.at(key) : ""; }
  void note(const std::string& sentence) const {
    if (options.on_note) options.on_note(sentence);
  }
};

/// Lets Options::on_progress hear of a long file now and then, so that it can stop the reading.
class RowProgress {
 public:
  explicit RowProgress(const Options& options) : on_progress_(options.on_progress) {}

  void add_row() {
    if (++rows_ % kRowsBetween == 0 && on_progress_) on_progress_(0, 1);
  }
  void finish() const {
    if (rows_ >= kRowsBetween && on_progress_) on_progress_(1, 1);
  }

 private:
  static constexpr int64_t kRowsBetween = 4096;

  std::function<void(int64_t, int64_t)> on_progress_;
  int64_t rows_ = 0;
};

Request request_for(const Model& model, const Options& options, bool labelled);

std::unique_ptr<Dataset> open_source(const std::string& path, const Request& request);
std::unique_ptr<Dataset> open_array_dataset(const std::shared_ptr<const File>& file, const Request& request);
std::unique_ptr<Dataset> open_csv_dataset(const std::shared_ptr<const File>& file, const Request& request);

}  // namespace regio::data
