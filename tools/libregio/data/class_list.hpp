// The classes that a data set names.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace regio::data {

/// Names that look the same are one class, however their accents are encoded: macOS stores "é" as two characters. The
/// library compares names by their bytes, so each takes the model's spelling, or else the data's, which checkpoints
/// record. One that the data spells in several ways takes Unicode's normal form C.
class ClassList {
 public:
  explicit ClassList(const std::vector<std::string>& of_model);

  bool is_known_to_model(const std::string& name) const;
  /// Returns whether the class is new.
  bool add(const std::string& name);
  size_t size() const { return classes_.size(); }

  /// Numbers the classes and gives their names: all of `first`, and then the others in the order of their spellings.
  /// Call it after the last `add`.
  std::vector<std::string> finish(const std::vector<std::string>& first = {});
  int64_t number_of(const std::string& name) const;

 private:
  struct Class {
    std::string spelling;
    int64_t number = 0;
  };

  std::map<std::string, std::string> spellings_;  ///< The model's, by normal form.
  std::map<std::string, Class> classes_;          ///< The data's, by normal form.
};

}  // namespace regio::data
