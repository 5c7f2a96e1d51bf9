// The classes that a model has and its new data lacks, and what it takes to keep them.
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"
#include "tools/libregio/edit/head/class_record.hpp"
#include "tools/libregio/edit/head/classes.hpp"

namespace regio {

/// A head that is one stored float matrix, with a row for each class.
struct LinearHead {
  std::string features;  ///< The value that it reads.
  std::string weight;
  std::string bias;           ///< Empty if it has none.
  bool classes_first = true;  ///< In the weight as it is stored.
  int64_t classes = 0;
  int64_t width = 0;  ///< The number of features.
};
std::optional<LinearHead> linear_head(const Graph& graph, const std::string& output);

struct KeptClasses {
  int64_t old_count = 0;        ///< The first so many classes were the model's before.
  std::vector<int64_t> absent;  ///< Those of them that the data lacks. Their rows of the head do not change.
  ClassRecord record;           ///< Of the absent ones, as far as the model has it.
  bool grows = false;

  /// Whether training can tell the present classes from the absent ones. If not, it would only push the former up.
  bool can_replay() const { return !absent.empty() && record.size() == absent.size(); }
  bool imprints() const { return !absent.empty() && !can_replay() && grows; }
};

/// Fills in `kept` from its `old_count`. `classes` are the head's.
void find_absent_classes(const LinearHead& head, const Metadata& metadata, const ClassNames& classes,
                         const ClassNames& of_data, KeptClasses& kept);

}  // namespace regio
