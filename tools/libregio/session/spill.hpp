// Variables that wait in a scratch file while plans run that do not use them.
#pragma once

#include <set>

#include "core/variable.hpp"

namespace regio {

class Spill {
 public:
  /// Those of `variables` that have pages of their own may be spilled, to a file in `scratch_directory`.
  void allow(const std::vector<std::shared_ptr<Variable>>& variables, const std::string& scratch_directory);
  bool allows(const Variable* variable) const { return allowed_.contains(variable); }
  int64_t size_bytes() const;
  /// What of that is resident, once `drop_pages` has been called.
  int64_t resident_bytes() const;

  bool has_started() const { return !backed_.empty(); }
  /// Moves those that a plan has laid out to the file, for good. They are still used as any variable is.
  void start();
  void drop_pages() const;

 private:
  std::string directory_;
  std::map<const Variable*, std::shared_ptr<Variable>> allowed_;
  std::set<Variable*> backed_;
};

}  // namespace regio
