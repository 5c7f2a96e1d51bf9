#pragma once

#include "arguments.hpp"

namespace regio::cli {

/// Trains as the arguments say, shows the progress and writes the results. Throws if it is interrupted.
FitResult finetune(const Arguments& arguments);

}  // namespace regio::cli
