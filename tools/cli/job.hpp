// Opening what a command reads, and checking what it will write.
#pragma once

#include "arguments.hpp"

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
language::Tokenizer load_tokenizer(const Arguments& arguments, const Model& model);
/// The data flags, with notes and progress going to the terminal.
ExampleOptions reporting_data_options(const Arguments& arguments);
/// Those of --val, prepared as `training` is; null without that flag.
std::unique_ptr<Dataset> open_validation(const Arguments& arguments, const Model& model, const Dataset& training);

}  // namespace regio::cli
