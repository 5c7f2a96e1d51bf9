// Reading JSON, one value after another.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace regio {

/// Reads values from the front of a text. The caller says what it expects; anything else throws.
class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : rest_(text) {}

  /// Calls `member` with each key, which must read or skip the value.
  void object(const std::function<void(const std::string&)>& member);
  /// Calls `element` for each, which must read or skip it.
  void array(const std::function<void()>& element);
  std::string string();
  /// An array of integers that are not negative.
  std::vector<int64_t> counts();
  /// Reads a null, if that comes next.
  bool null();
  void skip_value(int depth = 0);
  /// Skips a value, and gives it as it is written.
  std::string_view value_text();
  void expect_end();

 private:
  bool accept(std::string_view token);
  void expect(std::string_view token);
  uint32_t code_unit();

  std::string_view rest_;
};

/// A JSON string, with its quotes.
std::string json_quoted(std::string_view string);

}  // namespace regio
