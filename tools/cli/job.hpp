// Opening what a command reads, and checking what it will write.
#pragma once

#include "arguments.hpp"

namespace regio::cli {

/// The model, with its adapter.
Model load_model(const Arguments& arguments);
/// The arrays of --inputs; none without that flag.
Tensors load_inputs(const Arguments& arguments);
/// The data flags, with notes and progress going to the terminal.
data::Options reporting_data_options(const Arguments& arguments);

/// Refuses an output that cannot be written, that is one of the command's inputs, or that is named twice.
void check_outputs(const Arguments& arguments, const Model& model);

}  // namespace regio::cli
