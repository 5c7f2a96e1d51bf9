// Results go to standard output; progress and messages go to standard error.
#pragma once

#include <fmt/format.h>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace regio::cli {

/// `text` with control characters and invalid UTF-8 spelled out as \xNN, since names come from files.
std::string plain(std::string_view text);
/// The same, but newlines stay.
std::string plain_lines(std::string_view text);

/// Prints a line of the result.
void print(std::string_view line);
/// The start of such a line, or more of it.
void print_part(std::string_view text);
/// Prints rows in aligned columns. `alignments` has an 'l' or an 'r' for each.
void print_table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows);
/// Tells the user something, on a line of its own.
void say(std::string_view message);
void clear_progress();

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// On a terminal, one line that is redrawn; elsewhere, a line every ten seconds.
class ProgressBar {
 public:
  void show(std::string_view unit, int64_t done, int64_t total, std::string_view detail);

 private:
  Stopwatch watch_;
  int64_t first_ = -1;  ///< A resumed run does not start at zero.
  double shown_at_ = 0;
};

}  // namespace regio::cli
