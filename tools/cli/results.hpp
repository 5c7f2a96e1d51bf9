// Where a command may write.
#pragma once

#include "arguments.hpp"

namespace regio::cli {

/// Refuses an output that cannot be written, that is one of the command's inputs, or that is named twice.
void check_outputs(const Arguments& arguments, const Model& model);

/// Where an interrupted run saves what was meant for `result`: tuned.interrupted.onnx for tuned.onnx, or
/// tuned.interrupted-2.onnx if the command reads or writes that. Empty if `result` is, or is a device.
std::string interrupted_path(const std::string& result, const Arguments& arguments, const Model& model);

}  // namespace regio::cli
