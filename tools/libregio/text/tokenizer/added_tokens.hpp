// The tokens that are cut out of a text before the model sees it.
#pragma once

#include <bitset>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace regio::language {

struct AddedToken {
  std::string content;
  int64_t id = 0;
  bool special = false;
  bool normalized = false;   ///< It is looked for after the normalizer has run.
  bool single_word = false;  ///< It does not match inside a word.
  bool takes_blanks_before = false;
  bool takes_blanks_after = false;
};

/// Bytes [begin, end) of a text: an added token, or what lies between two.
struct Cut {
  size_t begin = 0;
  size_t end = 0;
  const AddedToken* token = nullptr;
};

class TokenCutter {
 public:
  /// Whether the token may match these bytes.
  using Permit = std::function<bool(const AddedToken&, size_t begin, size_t end)>;

  /// `token` must outlive the cutter.
  void add(const std::string& spelling, const AddedToken& token);
  /// The longest match wins, from the left.
  std::vector<Cut> cut(std::string_view text, const Permit& permit) const;

 private:
  Cut match_at(std::string_view text, size_t at, const Permit& permit) const;

  std::map<std::string, const AddedToken*, std::less<>> by_spelling_;
  std::set<size_t, std::greater<>> lengths_;
  std::bitset<256> first_bytes_;
};

}  // namespace regio::language
