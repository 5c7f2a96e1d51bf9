// Opening what a command reads, and checking what it will write.
#pragma once

#include "arguments.hpp"
#include "regio/speech.hpp"
#include "regio/text.hpp"

namespace regio::cli {

/// The model, with its functions and its adapter.
Model load_model(const Arguments& arguments);
RunOptions run_options(const Arguments& arguments);
/// A sentence of the library, with flags for the options that it names.
std::string with_flags(const std::string& sentence);
/// The arrays of --inputs; none without that flag.
Tensors load_inputs(const Arguments& arguments);
Tensors load_arrays(const std::string& path, const Arguments& arguments);
/// The one that --tokenizer names, or the one beside the model.
language::Tokenizer load_tokenizer(const Arguments& arguments);
enum class Labels { Needed, Unused };
/// Examples of any kind, text included.
std::unique_ptr<Dataset> open_examples(const std::string& path, const Model& model, const Arguments& arguments,
                                       const data::Options& options, Labels labels = Labels::Needed);
/// All the files of `predict` as one data set, if they are recordings that the model transcribes. Otherwise null.
std::unique_ptr<language::WritingDataset> open_recordings(const Model& model, const Arguments& arguments);
/// Those of --val, or else of the data's own split, prepared as `training` is; null if there are none.
std::unique_ptr<Dataset> open_validation(const Arguments& arguments, const Model& model, const Dataset& training);
/// The data flags, with notes and progress going to the terminal.
data::Options reporting_data_options(const Arguments& arguments);
/// Likewise, for measuring a model on `path`: they choose its split for validation, if it has one.
data::Options held_out_options(const std::string& path, const Model& model, const Arguments& arguments);

}  // namespace regio::cli
