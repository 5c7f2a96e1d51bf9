// The files of a data set that cannot be used.
#pragma once

#include "regio/data.hpp"

namespace regio::data {

/// They are gathered, so that one error names them all.
class Faults {
 public:
  void add(const std::string& place, const std::string& cause);
  int64_t count() const { return count_; }
  /// Throws them, or notes them if the options skip such files. They are among `total` of these `things`.
  void report(int64_t total, const char* things, const Options& options) const;
  /// Throws them, where leaving them out would not help.
  [[noreturn]] void refuse(int64_t total, const char* things, const char* way_out = "") const;

 private:
  static constexpr size_t kMostCauses = 10;
  static constexpr int64_t kMostPlaces = 3;

  struct Cause {
    std::string text;
    std::string first_places;
    int64_t count = 0;
  };

  /// A line for each cause.
  std::string listing() const;

  std::vector<Cause> first_causes_;
  int64_t count_ = 0;
};

}  // namespace regio::data
