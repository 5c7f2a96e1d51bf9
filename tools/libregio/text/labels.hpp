#pragma once

#include <map>

#include "regio/tensor.hpp"
#include "tools/libregio/data/class_list.hpp"
#include "tools/libregio/text/json.hpp"

namespace regio::language {

/// The label of each row. Names are numbered in their sorted order; numbers stay what they are.
class LabelColumn {
 public:
  /// Known classes keep their spelling. Those of `first` come before the sorted ones.
  LabelColumn(const std::vector<std::string>& known_classes, std::vector<std::string> first)
      : classes_(known_classes), class_names_(std::move(first)) {}

  /// Throws on a label that is missing, or neither a name nor a number.
  void add(const Json& label);
  /// After the last `add`.
  void number_classes();

  /// Empty where all labels are numbers.
  const std::vector<std::string>& class_names() const { return class_names_; }
  /// The number of a row's class, or else the number that it has.
  double value(int64_t row) const { return *rows_.at(row); }
  /// int64 for classes. Other numbers are float32, in a column if `as_column`.
  Tensor read(std::span<const int64_t> rows, bool as_column) const;

 private:
  std::map<std::string, double> values_;  ///< By spelling.
  std::vector<const double*> rows_;
  data::ClassList classes_;
  std::vector<std::string> class_names_;
  bool has_names_ = false;
  bool has_fractions_ = false;
};

}  // namespace regio::language
