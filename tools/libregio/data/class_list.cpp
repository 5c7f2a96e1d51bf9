#include "class_list.hpp"

#include <algorithm>

#include "words.hpp"

namespace regio::data {

ClassList::ClassList(const std::vector<std::string>& of_model) {
  for (const std::string& name : of_model) spellings_.emplace(composed(name), name);
}

bool ClassList::is_known_to_model(const std::string& name) const { return spellings_.contains(composed(name)); }

bool ClassList::add(const std::string& name) {
  const auto [entry, is_new] = classes_.emplace(composed(name), Class{name});
  auto& [normal_form, added] = *entry;
  if (added.spelling != name) added.spelling = normal_form;
  return is_new;
}

std::vector<std::string> ClassList::finish(const std::vector<std::string>& first) {
  std::map<std::string, size_t> places;
  for (const std::string& name : first) {
    add(name);
    places.emplace(composed(name), places.size());
  }
  std::vector<std::pair<size_t, std::string>> order;
  for (const auto& [normal_form, each] : classes_) {
    const auto of_model = spellings_.find(normal_form);
    order.emplace_back(places.contains(normal_form) ? places.at(normal_form) : places.size(),
                       of_model == spellings_.end() ? each.spelling : of_model->second);
  }
  std::ranges::sort(order);
  std::vector<std::string> names;
  names.reserve(order.size());
  for (auto& [place, name] : order) names.push_back(std::move(name));
  for (int64_t number = 0; number < std::ssize(names); ++number) classes_.at(composed(names[number])).number = number;
  return names;
}

int64_t ClassList::number_of(const std::string& name) const { return classes_.at(composed(name)).number; }

}  // namespace regio::data
