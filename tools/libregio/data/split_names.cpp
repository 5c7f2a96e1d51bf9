#include "split_names.hpp"

#include <map>
#include <set>

#include "words.hpp"

namespace regio::data {
namespace {

constexpr std::string_view kSplitWords[] = {"train",    "training",   "trainval",   "val",         "valid",
                                            "validate", "validation", "dev",        "development", "test",
                                            "testing",  "eval",       "evaluation", "holdout",     "pred",
                                            "predict",  "prediction", "unlabeled",  "unlabelled"};
/// They add nothing to such a word, and may be joined to it.
constexpr std::string_view kFillerWords[] = {"",      "set",    "sets",    "data", "dataset", "split",
                                             "image", "images", "img",     "imgs", "pics",    "photos",
                                             "audio", "files",  "samples", "dir",  "folder"};

/// In lower case. Digits, punctuation and a capital after a small letter part them.
std::vector<std::string> words_in_name(const std::string& name) {
  std::string spaced;
  bool after_small = false;
  for (const char letter : name) {
    const bool is_capital = letter >= 'A' && letter <= 'Z';
    if (is_capital && after_small) spaced += ' ';
    after_small = letter >= 'a' && letter <= 'z';
    spaced += is_capital || after_small || static_cast<unsigned char>(letter) > 127 ? letter : ' ';
  }
  return split(lower_case(spaced), ' ');
}

struct SplitName {
  std::string split;    ///< Such as "train". Empty if the name has no such word.
  std::string subject;  ///< What else it says, such as "seg".
};

SplitName split_name_of(const std::string& folder) {
  const auto is_filler = [](std::string_view word) { return std::ranges::count(kFillerWords, word) > 0; };
  SplitName name;
  for (const std::string& word : words_in_name(folder)) {
    const auto* split = std::ranges::find_if(kSplitWords, [&](std::string_view each) {
      return word.starts_with(each) && is_filler(word.substr(each.size()));
    });
    if (split != std::end(kSplitWords)) {
      name.split += *split;
    } else if (!is_filler(word)) {
      name.subject += word;
    }
  }
  return name;
}

}  // namespace

std::vector<std::string> splits_among(const std::vector<std::string>& folders) {
  std::vector<std::string> named;
  std::map<std::string, std::set<std::string>> splits_by_subject;
  for (const std::string& folder : folders) {
    const SplitName name = split_name_of(folder);
    if (name.split.empty()) continue;
    named.push_back(folder);
    splits_by_subject[name.subject].insert(name.split);
  }
  const bool are_only_splits =
      named.size() == folders.size() && splits_by_subject.size() == 1 && splits_by_subject.contains("");
  const bool has_two =
      std::ranges::any_of(splits_by_subject, [](const auto& entry) { return entry.second.size() > 1; });
  // Annotations and the like may lie beside the splits. Among many folders, "train" and "test" are words to recognise.
  const bool stand_out = 4 * named.size() >= folders.size();
  return are_only_splits || (has_two && stand_out) ? named : std::vector<std::string>();
}

}  // namespace regio::data
