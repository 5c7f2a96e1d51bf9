#pragma once

#include "regio/options.hpp"

namespace regio {

/// Throws on a value that is out of its range, and on options that contradict each other.
void check_options(TrainOptions options);
/// By TrainOption::name.
const TrainOption& option_named(std::string_view name);
/// The option's value, as a checkpoint records it.
std::string option_text(const TrainOption& option, TrainOptions options);

}  // namespace regio
