#include "tools/libregio/api/writing.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace regio {

void write_each(const Model& model, Writing& data, std::span<const int64_t> rows, const RunOptions& options,
                const CancelCheck& cancelled, const std::function<void(int64_t row, std::string text)>& on_text) {
  const Writing::Writer write = data.writer(model, options);
  // A cancelled generator gives its tokens so far, so the cancel is remembered.
  bool is_cancelled = false;
  const CancelCheck asks = [&] { return is_cancelled = is_cancelled || (cancelled && cancelled()); };
  for (const int64_t row : rows) {
    std::string written = asks() ? "" : write(row, asks);
    if (is_cancelled) fail(ErrorKind::Cancelled, "cancelled");
    on_text(row, std::move(written));
  }
}

std::optional<Examples> with_loss(const Examples& examples, const Writing& writing, const Note& note) {
  std::vector<int64_t> scored = iota(examples.size());
  std::erase_if(scored, [&](int64_t row) { return !writing.has_loss(row); });
  if (std::ssize(scored) < examples.size() && note) {
    note(text("{} of the {} examples are too long for the loss, and count only for the WER.",
              examples.size() - std::ssize(scored), examples.size()));
  }
  return scored.empty() ? std::nullopt : std::optional(examples.subset(scored));
}

void add_word_errors(Evaluation& evaluation, const Model& model, Writing& writing, std::span<const int64_t> rows,
                     const RunOptions& options, const CancelCheck& cancelled) {
  evaluation.examples = std::ssize(rows);
  evaluation.classes.clear();
  evaluation.guess_accuracy.reset();
  WordErrors total;
  write_each(model, writing, rows, options, cancelled, [&](int64_t row, const std::string& written) {
    const WordErrors found = writing.errors_in(row, written);
    total.errors += found.errors;
    total.words += found.words;
  });
  evaluation.wer = static_cast<double>(total.errors) / static_cast<double>(std::max<int64_t>(total.words, 1));
}

}  // namespace regio
