// Where rows of text come from: a JSON file, a table, or the caller.
#pragma once

#include "tools/libregio/text/json_rows.hpp"

namespace regio::language {

/// Its rows can be read once.
class RowSource {
 public:
  /// `label` names the field that data::Options::label means, if any.
  RowSource(std::string name, std::string label, NextObject next)
      : name_(std::move(name)), label_(std::move(label)), next_(std::move(next)) {}
  /// The objects of a JSON file, or the rows of a table whose header has one of `columns`, by default one of text.
  static RowSource of_file(const std::string& path, const data::Options& options,
                           std::span<const char* const> columns = {});

  const std::string& name() const { return name_; }
  const std::string& label() const { return label_; }
  /// Null if there is none. It stays to be visited.
  const RowObject* first();
  /// What `visit` throws is given the row's place.
  void for_each(const std::function<void(const RowPlace& place, Json object)>& visit);

  /// Runs `work`, and puts the place of a row in front of what it throws.
  template <class Work>
  auto at(const RowPlace& place, const Work& work) const {
    return within(place.is_in_file() ? name_ + ": " + place.name() : place.name(), work);
  }

 private:
  std::string name_;
  std::string label_;
  NextObject next_;
  std::optional<RowObject> first_;
  bool has_started_ = false;
};

}  // namespace regio::language
