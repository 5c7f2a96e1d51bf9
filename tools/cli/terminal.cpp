#include "terminal.hpp"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "core/os/program.hpp"
#include "quantities.hpp"

namespace regio::cli {
namespace {

bool progress_is_shown = false;

/// The bytes of the printable UTF-8 character that starts `text`, or 0.
size_t printable_length(std::string_view text) {
  UChar32 code = 0;
  size_t length = 0;
  U8_NEXT(text, length, text.size(), code);
  if (code < 0) return 0;
  const bool controls = (U_GET_GC_MASK(code) & (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) != 0;
  const bool turns_text = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return controls || turns_text ? 0 : length;
}

std::string escaped(std::string_view text, bool keep_newlines) {
  std::string out;
  while (!text.empty()) {
    const size_t length = keep_newlines && text[0] == '\n' ? 1 : printable_length(text);
    out += length > 0 ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

size_t character_count(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

void put(std::FILE* stream, std::string_view text) { std::fwrite(text.data(), 1, text.size(), stream); }

}  // namespace

std::string plain(std::string_view text) { return escaped(text, false); }

std::string plain_lines(std::string_view text) { return escaped(text, true); }

void clear_progress() {
  if (std::exchange(progress_is_shown, false)) put(stderr, "\r\033[K");
}

void print_part(std::string_view text) {
  clear_progress();
  put(stdout, text);
}

void print(std::string_view line) {
  print_part(line);
  put(stdout, "\n");
}

void print_table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t k = 0; k < row.size(); ++k) widths[k] = std::max(widths[k], character_count(plain(row[k])));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t k = 0; k < row.size(); ++k) {
      const std::string cell = plain(row[k]);
      const std::string padding(widths[k] - character_count(cell), ' ');
      line.append("  ").append(alignments[k] == 'r' ? padding + cell : cell + padding);
    }
    print(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void say(std::string_view message) {
  clear_progress();
  std::fflush(stdout);
  // Only an indented line continues a message, so a name with a line break cannot pose as another.
  for (size_t end = 0; end != std::string_view::npos; message.remove_prefix(end + 1)) {
    end = message.find("\n  ");
    put(stderr, plain(message.substr(0, end)) + "\n");
  }
}

void ProgressBar::show(std::string_view unit, int64_t done, int64_t total, std::string_view detail) {
  static const bool on_terminal = terminal_columns().has_value();
  if (first_ < 0 || done < first_) *this = {}, first_ = done;
  if (done >= total) return clear_progress();
  const double now = watch_.seconds();
  if (done == first_ || now - shown_at_ < (on_terminal ? 0.1 : 10)) return;
  shown_at_ = now;

  const double left = now * static_cast<double>(total - done) / static_cast<double>(done - first_);
  const std::string status = fmt::format("{} {}/{}  {}{} left", unit, done, total, detail, duration_text(left));
  if (!on_terminal) return say(status);
  constexpr int64_t kBarWidth = 20;
  const int64_t filled = done * kBarWidth / total;
  const int reported_columns = terminal_columns().value_or(0);
  const size_t columns = reported_columns > 0 ? reported_columns : 80;
  const std::string line =
      fmt::format("[{}{}] {}", std::string(filled, '#'), std::string(kBarWidth - filled, '.'), status);
  put(stderr, "\r" + line.substr(0, columns - 1) + "\033[K");
  progress_is_shown = true;
}

}  // namespace regio::cli
