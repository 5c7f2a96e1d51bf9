// In the optional library regio::text: examples of every kind, from files or from memory. Every interface opens its
// data here.
#pragma once

#include "regio/text.hpp"
#include "regio/train_options.hpp"

namespace regio {

/// What examples are opened for.
enum class Use {
  Training,
  Evaluation,  ///< Without augmentation, and from the data's own split for validation if it has one.
  Prediction,  ///< Labels are not read.
};

/// A data set keeps copies of `on_note` and `on_progress`, and may call them for as long as it is used.
struct ExampleOptions : data::Options {
  std::string tokenizer;            ///< The folder of tokenizer.json or vocab.json; by default the model's, or one up.
  int64_t max_length = 0;           ///< As in language::TextOptions.
  int threads = 0;                  ///< For a model that must run while its data is opened, as to detect a language.
  int64_t memory_budget_bytes = 0;  ///< As for open_within_budget.
};

/// Sets an option from text, by the name that C, Python and Java use: "label", "size", "flip", "max_length", ...
/// Numbers of a list have commas between, a switch is "true" or "false", and each "ignored" adds a column. Throws for
/// another name, or a value that the option does not take.
REGIO_API void set_option(ExampleOptions& options, std::string_view name, std::string_view value);
REGIO_API std::vector<std::string> example_option_names();
/// Takes over what the run decides, where `options` leave it open: threads, budget, scratch directory, and whether the
/// loss can do without labels.
REGIO_API void suit_training(ExampleOptions& options, const TrainOptions& training);

/// Reads "4096", "64MiB" or "1.5 GB". K, M, G and T alone count in powers of 1024, as KiB does; KB counts in 1000s.
REGIO_API std::optional<int64_t> parse_size(std::string_view text);
/// Reads finite numbers of at least `least`, with commas between.
REGIO_API std::optional<std::vector<double>> parse_numbers(std::string_view text, double least);

/// What opening throws for an option that does not apply to such examples, such as a language for photos.
class REGIO_API UnfitOption : public Error {
 public:
  explicit UnfitOption(const std::string& message) : Error(ErrorKind::Invalid, message) {}
};

/// The examples of a file or a folder, of whichever kind they and the model are: see docs/data.md.
REGIO_API std::unique_ptr<Dataset> open_examples(const std::string& path, const Model& model,
                                                 const ExampleOptions& options = {}, Use use = Use::Training);

/// Opens one path after another for Use::Prediction, all prepared alike. Recordings to transcribe come as one data set,
/// which is faster.
REGIO_API void open_each(const std::vector<std::string>& paths, const Model& model, const ExampleOptions& options,
                         const std::function<void(Dataset&)>& visit);

/// An object in a photo.
struct LabelledBox {
  std::string name;               ///< Of its class.
  std::array<double, 4> edges{};  ///< Left, top, right and bottom, in the upright photo's pixels.
};

/// One example in memory: a photo, a sound or a row of text.
struct Example {
  std::optional<Pixels> pixels;
  std::vector<LabelledBox> boxes;  ///< Of that photo, for a detector.
  std::optional<Samples> samples;
  /// As the columns of a file. "label" is a class, by its name or its number. "text" is what a classifier or a language
  /// model reads, or what is said in a sound. Rows of text may have all that those of a file may, such as "prompt".
  std::map<std::string, std::string> fields;
  std::vector<language::Message> messages;  ///< A chat.
  std::string json;  ///< In place of `fields` and `messages`: a row of text as a line of JSON Lines holds it.
};

/// Gives the next example, or none after the last. What an example points to must live until the next call.
using ExampleSource = std::function<std::optional<Example>()>;

/// The same examples as files of this content give. Each is asked for once, during this call, and kept as those of
/// files are, so the caller needs to hold only one at a time.
REGIO_API std::unique_ptr<Dataset> open_examples(const ExampleSource& next, const Model& model,
                                                 const ExampleOptions& options = {}, Use use = Use::Training);

}  // namespace regio
