#include "box_labels.hpp"

#include <set>

#include "class_list.hpp"
#include "core/os/path.hpp"
#include "fail.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

namespace fs = std::filesystem;

bool is_yaml(const fs::path& path) { return extension_of(path) == ".yaml" || extension_of(path) == ".yml"; }
bool is_json(const fs::path& path) { return extension_of(path) == ".json"; }

/// The only one of `files`, or else the only one whose name starts with `usual`. Empty if there are none.
std::string chosen_file(const std::vector<std::string>& files, const std::string& usual) {
  if (files.size() <= 1) return files.empty() ? "" : files[0];
  const auto is_usual = [&](const std::string& file) {
    return lower_case(to_path(file).filename().string()).starts_with(usual);
  };
  if (std::ranges::count_if(files, is_usual) != 1) fail("any of {} may list the boxes. Give one", quoted_list(files));
  return *std::ranges::find_if(files, is_usual);
}

/// The data.yaml that `path` is or holds; empty without one.
std::string yaml_at(const std::string& path) {
  if (!is_folder(to_path(path))) return is_yaml(to_path(path)) ? path : "";
  std::vector<std::string> files;
  for (const fs::path& entry : sorted_entries(to_path(path))) {
    if (is_yaml(entry)) files.push_back(entry.string());
  }
  return chosen_file(files, "data");
}

/// By split, as in annotations/instances_val2017.json or valid/_annotations.coco.json. A lone file is of none, "".
std::map<std::string, std::string> coco_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& entry : sorted_entries(folder)) {
    std::ranges::copy_if(is_folder(entry) ? sorted_entries(entry) : std::vector{entry}, std::back_inserter(files),
                         is_json);
  }
  if (files.size() == 1) return {{"", files[0].string()}};
  std::map<std::string, std::vector<std::string>> candidates;
  for (const fs::path& file : files) {
    const std::string name = lower_case(file.lexically_relative(folder).string());
    for (const char* split : {"train", "val", "test"}) {
      if (name.find(split) == std::string::npos) continue;
      candidates[split].push_back(file.string());
      break;
    }
  }
  std::map<std::string, std::string> chosen;
  for (const auto& [split, some] : candidates) chosen[split] = chosen_file(some, "instances");
  return chosen;
}

BoxLabels read_split(const std::string& path, const Request& request) {
  const std::string& asked = request.options.split;
  const std::string yaml = yaml_at(path);
  std::map<std::string, std::string> coco;
  if (yaml.empty()) {
    coco = is_folder(to_path(path)) ? coco_files_in(to_path(path)) : std::map<std::string, std::string>{{"", path}};
    if (coco.empty()) fail("{} holds no data.yaml, nor COCO's JSON. A detector needs one to find the boxes", path);
    if (coco.contains(asked)) return read_coco_labels(coco.at(asked), request);
  }
  const std::string split = asked.empty() ? "train" : asked;
  if (const std::vector<std::string> splits = splits_of(path, request.options);
      std::ranges::count(splits, split) == 0) {
    fail("{} has no split \"{}\"{}", yaml.empty() ? path : yaml, split,
         splits.empty() ? "" : ", only " + quoted_list(splits));
  }
  return yaml.empty() ? read_coco_labels(coco.at(split), request) : read_yolo_labels(yaml, split, request);
}

/// Keeps the data's order, which is that of the tuned file's rows.
void spell_as_model(std::vector<std::string>& names, const std::string& path, const Request& request) {
  ClassList classes(request.classes);
  for (const std::string& name : names) {
    if (!classes.add(name)) fail("{} has two classes called \"{}\". Rename or merge them", path, name);
  }
  // Data that only numbers as many classes as the model has means the model's.
  bool only_numbers = names.size() == request.numbered_classes().size();
  for (size_t k = 0; k < names.size(); ++k)
    only_numbers &= names[k] == std::to_string(k) && !classes.is_known_to_model(names[k]);
  if (only_numbers) {
    names = request.numbered_classes();
    return;
  }
  const std::vector<std::string> spellings = classes.finish();
  for (std::string& name : names) name = spellings[classes.number_of(name)];
}

}  // namespace

std::optional<BoxLabel> box_within_photo(int32_t label, const std::array<double, 4>& fractions) {
  constexpr double kRounding = 0.02;  // two decimals, or a pixel of a thumbnail
  BoxLabel box{label};
  for (size_t k = 0; k < fractions.size(); ++k) {
    if (fractions[k] < -kRounding || fractions[k] > 1 + kRounding) return std::nullopt;
    box.edges[k] = static_cast<float>(std::clamp(fractions[k], 0.0, 1.0));
  }
  return box.edges[0] < box.edges[2] && box.edges[1] < box.edges[3] ? std::optional(box) : std::nullopt;
}

bool describes_boxes(const std::string& path, const std::vector<TensorSpec>& inputs) {
  const bool takes_photos = inputs.size() == 1 && inputs[0].shape.value_or(Shape(4)).size() == 4;
  return is_yaml(to_path(path)) || (is_json(to_path(path)) && takes_photos);
}

bool has_class_folders(const std::string& path) {
  std::vector<fs::path> folders = sorted_entries(to_path(path));
  std::erase_if(folders, [](const fs::path& entry) { return !is_folder(entry); });
  const auto is_for_boxes = [](const fs::path& folder) {
    return std::ranges::any_of(std::array{"images", "labels"},
                               [&](const char* name) { return folder.filename() == name || is_folder(folder / name); });
  };
  return !folders.empty() && std::ranges::none_of(folders, is_for_boxes) && yaml_at(path).empty() &&
         coco_files_in(to_path(path)).empty();
}

std::vector<std::string> splits_of(const std::string& path, const Options& options) {
  if (const std::string yaml = yaml_at(path); !yaml.empty()) return yolo_splits(yaml, options);
  std::vector<std::string> splits;
  if (!is_folder(to_path(path))) return splits;
  const std::map<std::string, std::string> files = coco_files_in(to_path(path));
  for (const char* split : {"train", "val", "test"}) {
    if (files.contains(split)) splits.emplace_back(split);
  }
  return splits;
}

void tidy_box_labels(BoxLabels& labels, const std::string& name, const Request& request) {
  spell_as_model(labels.classes, name, request);
  for (LabelledPhoto& photo : labels.photos) {
    std::set<BoxLabel> seen;
    std::erase_if(photo.boxes, [&](const BoxLabel& box) { return !seen.insert(box).second; });
  }
}

BoxLabels read_box_labels(const std::string& path, const Request& request) {
  BoxLabels labels = read_split(path, request);
  labels.faults.report(std::ssize(labels.photos) + labels.faults.count(), "photos", request.options);
  tidy_box_labels(labels, path, request);
  return labels;
}

}  // namespace regio::data
