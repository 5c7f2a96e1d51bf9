// A JSON object of settings, from which a reader takes what it understands.
#pragma once

#include <optional>
#include <span>

#include "regio/model.hpp"

namespace regio {

/// Each call takes its member out, if that has the type asked for. So what is left at the end was not understood.
/// A member that is null counts as absent.
class Settings {
 public:
  Settings() = default;
  /// Of valid JSON. Any other value than an object has no members.
  explicit Settings(std::string_view json);

  bool empty() const { return members_.empty(); }
  bool has(const std::string& key) const { return members_.contains(key); }
  /// Adds the members of `other` that this lacks.
  void fall_back_on(Settings other) { members_.merge(other.members_); }

  std::optional<bool> flag(const std::string& key);
  std::optional<double> number(const std::string& key);
  /// A list of numbers, or a single one.
  std::vector<double> numbers(const std::string& key);
  std::optional<std::string> word(const std::string& key);
  Settings object(const std::string& key);
  /// The member as it is written, whatever its type.
  std::string json(const std::string& key);

  /// Takes out each of `keys`. One such as "num_beams=1" is taken only if it has that value.
  void pass_over(std::span<const std::string_view> keys);
  /// The keys that are left, but for those that are false or an empty list, or that start with an underscore.
  std::vector<std::string> rest() const;

 private:
  template <class Read>
  auto take(const std::string& key, const Read& read);

  Metadata members_;
};

/// The elements of a list, as they are written. Any other value has none.
std::vector<std::string> elements_of(std::string_view json);
/// With commas between.
std::string joined(const std::vector<std::string>& words);

}  // namespace regio
