// Predicting and evaluating by what a model writes.
#pragma once

#include "regio/runner.hpp"
#include "regio/trainer.hpp"
#include "tools/libregio/train/examples.hpp"

namespace regio {

/// Null for other data, and in a build without models that write.
inline Writing* writing_of(Dataset& data) { return kBuildsWriting ? data.writing() : nullptr; }

/// Passes on what `model` writes for each of these rows. A cancelled call throws ErrorKind::Cancelled.
void write_each(const Model& model, Writing& data, std::span<const int64_t> rows, const RunOptions& options,
                const CancelCheck& cancelled, const std::function<void(int64_t row, std::string text)>& on_text);

/// The examples that have a loss, if any has.
std::optional<Examples> with_loss(const Examples& examples, const Writing& writing, const Note& note);

/// Makes an evaluation of tokens one of the text that `model` writes for these rows.
void add_word_errors(Evaluation& evaluation, const Model& model, Writing& writing, std::span<const int64_t> rows,
                     const RunOptions& options, const CancelCheck& cancelled);

}  // namespace regio
