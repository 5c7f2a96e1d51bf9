// Class names: in a file's metadata, and matched between data and model.
#pragma once

#include "regio/model.hpp"

namespace regio {

using ClassNames = std::vector<std::string>;

/// Names the output that was trained, where that is not the first.
constexpr const char* kScoredOutputKey = "regio.output";
/// What config.json says of the head as it was published: its `id2label`, and its `problem_type`.
constexpr const char* kFolderClassesKey = "regio.id2label";
constexpr const char* kProblemTypeKey = "regio.problem_type";

/// From JSON, or as Python prints a dictionary or a list. Empty unless it names the classes 0, 1, ... in some order.
ClassNames foreign_classes(const std::string& literal);
/// An object from class numbers to names.
std::string classes_json(const ClassNames& names);

/// Ours, or else another tool's, or else the folder's. Empty where the file records none.
ClassNames recorded_classes(const Metadata& metadata);
/// Whether a fine-tune has named them.
bool has_own_classes(const Metadata& metadata);
/// Keeps other tools' records true as well. Without names, a new head has `count` numbered classes there.
void record_classes(Metadata& metadata, const ClassNames& names, int64_t count);

/// Such as `2 classes ("cat", "dog")`. Of many, only the first are named.
std::string listed_classes(const ClassNames& names);
/// Its number, where it has no name.
std::string class_name(const ClassNames& names, int64_t number);
/// "0", "1", ...
ClassNames numbered_classes(int64_t count);
/// Those of `names` that `known` lacks.
ClassNames classes_missing_from(const ClassNames& known, const ClassNames& names);
/// Whether the data's names are "0" up to the model's last number, and the model has no such name.
bool numbers_all_classes(const ClassNames& of_model, const ClassNames& of_data);
/// The model's number for each class of the data. Empty when the labels stand as they are. A model that names no
/// classes takes names such as "7" for numbers, and others in their order. So does any model where the data
/// `numbers_all_classes`.
std::vector<int64_t> class_numbers(const ClassNames& of_model, const ClassNames& of_data);

}  // namespace regio
