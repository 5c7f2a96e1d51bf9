// What a fit has done and how good the result is, in plain sentences.
#pragma once

#include "tools/libregio/train/state.hpp"

namespace regio {

/// `stages` follow from the rate that trial steps found to be safe. `is_given` says that the caller chose another.
std::string rate_note(const std::vector<Stage>& stages, double safe_rate, bool is_given);

/// Which weights the run has kept. `solved` says that it began by solving the head.
std::string kept_sentence(const Progress& progress, bool solved);

enum class Judge : uint8_t { Validation, HeldOut, Training };
/// This and the next each start with a space. How those weights do on some examples, beside guessing.
std::string score_sentence(const Evaluation& evaluation, Judge judge);
/// Likewise for a solved head. `is_result` says that no steps follow.
std::string cross_validation_sentence(const Evaluation& evaluation, bool is_result);
/// Empty unless so many are copies that held-out ones flatter the model.
std::string copies_sentence(int64_t copies, int64_t examples);

}  // namespace regio
