#pragma once

#include <set>
#include <span>

#include "regio/data.hpp"
#include "tools/libregio/text/json.hpp"

namespace regio::language {

/// Null, or a string, list or object with nothing in it. Tables and exporters write these for what is absent.
bool is_blank(const Json& value);

/// The members of a row or a message, by their names in lower case. Each is taken out as it is used, so that what is
/// left over can be named.
class Fields {
 public:
  /// Leaves out the `ignored` names, in any case.
  explicit Fields(Json object, std::span<const std::string> ignored = {});

  bool has(const char* name) const { return !member(rest_, name).is_null(); }
  /// The first of `names` that it has, or null.
  const char* first_among(std::span<const char* const> names) const;
  const char* first_of(std::initializer_list<const char*> names) const {
    return first_among({names.begin(), names.size()});
  }
  /// Null if it is absent.
  Json take(const std::string& name);
  /// Throws unless it is a string.
  std::string take_string(const char* name);
  /// Parses one that is JSON text, as a cell of a table must be. Null if it is blank.
  Json take_structure(const char* name);

  const Json& rest() const { return rest_; }
  std::vector<std::string> names() const;
  /// Throws if one of `names` is left and not blank.
  void refuse(std::initializer_list<const char*> names, std::string_view reason) const;

 private:
  Json rest_ = Json::object();
};

/// The fields that nothing has read, over all rows of a file.
class UnusedFields {
 public:
  void add(const Fields& fields);
  /// In a note.
  void report(const std::string& path, const data::Options& options) const;

 private:
  static constexpr size_t kMostNames = 32;

  std::set<std::string> names_;
};

}  // namespace regio::language
