// Ultralytics' layout: a data.yaml that names the photos and the classes, and a text file of boxes for each photo.
#include <cmath>
#include <set>

#include "box_labels.hpp"
#include "core/os/path.hpp"
#include "csv_numbers.hpp"
#include "fail.hpp"
#include "text_reader.hpp"
#include "words.hpp"
#include "yaml_file.hpp"

namespace regio::data {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> class_number_in(const std::string& word) {
  const double number = parse_number(word).value_or(-1);
  if (number >= 0 && number <= INT32_MAX && number == std::floor(number)) return static_cast<int64_t>(number);
  return std::nullopt;
}

/// The settings of a data.yaml.
class DataYaml {
 public:
  DataYaml(const std::string& path, const Options& options) : path_(path), top_(read_yaml(path, options.encoding, 2)) {}

  /// Null if it is absent or left blank.
  const YamlNode* find(const std::string& key) const {
    for (const YamlNode& item : top_.items) {
      const bool is_blank = item.kind != YamlNode::Kind::Text && item.items.empty();
      if (meaning_of(item.key) == key && !is_blank) return &item;
    }
    return nullptr;
  }

  std::vector<std::string> unknown_keys() const {
    // `download` holds a script, which is never run.
    constexpr std::string_view kKnown[] = {"path",     "train",    "val",       "test",     "names",
                                           "nc",       "download", "roboflow",  "flip_idx", "kpt_names",
                                           "channels", "minival",  "kpt_shape", "license"};
    std::vector<std::string> keys;
    for (const YamlNode& item : top_.items) {
      if (std::ranges::count(kKnown, meaning_of(item.key)) == 0) keys.push_back(item.key);
    }
    return keys;
  }

  /// By the numbers that label files use.
  std::map<int64_t, std::string> classes() const {
    constexpr int64_t kMostUnnamed = 100000;
    const YamlNode* names = find("names");
    const YamlNode* stated = find("nc");
    const int64_t count = stated != nullptr ? class_number_in(stated->text).value_or(0) : 0;
    std::map<int64_t, std::string> classes;
    if (names == nullptr) {
      if (count < 1 || count > kMostUnnamed) fail("{} does not list its classes. Add \"names: [cat, dog]\"", path_);
      for (int64_t number = 0; number < count; ++number) classes[number] = std::to_string(number);
      return classes;
    }
    if (names->items.empty()) fail("{}: \"names\" must be a list, such as [cat, dog]", place_of(*names));
    for (const YamlNode& name : names->items) {
      const std::optional<int64_t> number =
          names->kind == YamlNode::Kind::List ? std::optional<int64_t>(std::ssize(classes)) : class_number_in(name.key);
      if (!number || name.text.empty() || !classes.emplace(*number, name.text).second)
        fail("{}: each class needs a number of its own and a name, as in \"0: cat\"", place_of(name));
    }
    if (stated != nullptr && count != std::ssize(classes))
      fail("{}: nc is {}, but \"names\" lists {} classes", place_of(*stated), stated->text, classes.size());
    return classes;
  }

  /// Where the splits' paths may start, the likeliest first. `path` is often that of the machine that wrote the file.
  std::vector<fs::path> roots() const {
    const fs::path folder = to_path(path_).parent_path();
    const YamlNode* stated = find("path");
    if (stated == nullptr) return {folder};
    const fs::path root = written_path(stated->text);
    return {folder / root, root, folder / ".." / root, folder / "datasets" / root, folder};
  }

  /// The folder or the list of photos that an entry of a split names.
  fs::path locate(const YamlNode& entry, const Request& request) const {
    if (entry.text.empty()) fail("{}: a split must be a folder, a list of photos or a list of those", place_of(entry));
    const fs::path written = written_path(entry.text);
    const std::vector<fs::path> starts = roots();
    const fs::path meant = (starts[0] / written).lexically_normal();
    for (const fs::path& root : starts) {
      // Roboflow writes ../train/images for a folder that lies beside the file.
      for (const fs::path& tail : {written, *written.begin() == ".." ? written.lexically_relative("..") : written}) {
        if (!is_present(root / tail)) continue;
        if (&root == &starts.back() && starts.size() > 1)
          request.note(fmt::format("Found no {}, so the photos beside {} are read.", meant.string(), path_));
        return root / tail;
      }
    }
    fail("{}: there is no {}{}", place_of(entry), meant.string(),
         find("download") != nullptr ? ". Fetch the data yourself: regio does not run \"download\"" : "");
  }

  std::string place_of(const YamlNode& node) const { return fmt::format("{}: line {}", path_, node.line); }

 private:
  static std::string meaning_of(const std::string& key) {
    const std::string lower = lower_case(key);
    return lower == "valid" || lower == "validation" ? "val" : lower;
  }

  std::string path_;
  YamlNode top_;
};

/// `path` under "labels" in place of its last "images". Empty if it has no such folder.
fs::path under_labels(const fs::path& path) {
  fs::path walked;
  fs::path mirrored;
  for (const fs::path& part : fs::absolute(path).lexically_normal()) {
    const std::string name = lower_case(part.string());
    if (name == "images" || name == "jpegimages") {
      mirrored = walked / "labels";
      for (const char* spelling : {"Labels", "LABELS"}) {
        if (!is_present(mirrored) && is_present(walked / spelling)) mirrored = walked / spelling;
      }
    } else if (!mirrored.empty()) {
      mirrored /= part;
    }
    walked /= part;
  }
  return mirrored;
}

/// Under "labels", or else beside the photo. Empty if it has none.
fs::path label_file_of(const fs::path& photo) {
  for (fs::path file : {under_labels(photo), fs::absolute(photo).lexically_normal()}) {
    for (const char* extension : {".txt", ".TXT"}) {
      if (!file.empty() && is_present(file.replace_extension(extension))) return file;
    }
  }
  return {};
}

std::vector<std::string> words_of_line(std::string line) {
  std::ranges::replace(line, '\t', ' ');
  std::vector<std::string> words = split(line.substr(0, line.find('#')), ' ');
  std::erase(words, "");
  return words;
}

/// Unlike an empty file, a note, or the list of classes that labelImg leaves among the labels.
bool starts_with_box(const std::string& path) {
  const std::string start = File::open(path)->start(256);
  const std::vector<std::string> words = words_of_line(start.substr(0, start.find_first_of("\r\n")));
  return words.size() >= 5 && parse_number(words[1]).has_value();
}

/// Of a box's centre and size, or around a polygon's points.
std::array<double, 4> edges_of(const std::vector<double>& numbers) {
  if (numbers.size() == 4) {
    const double x = numbers[0];
    const double y = numbers[1];
    return {x - numbers[2] / 2, y - numbers[3] / 2, x + numbers[2] / 2, y + numbers[3] / 2};
  }
  std::array<double, 4> edges{numbers[0], numbers[1], numbers[0], numbers[1]};
  for (size_t k = 0; k < numbers.size(); ++k) {
    edges[k % 2] = std::min(edges[k % 2], numbers[k]);
    edges[2 + k % 2] = std::max(edges[2 + k % 2], numbers[k]);
  }
  return edges;
}

class YoloReader {
 public:
  YoloReader(const std::string& path, const Request& request)
      : yaml_(path, request.options), request_(request), has_keypoints_(yaml_.find("kpt_shape") != nullptr) {
    for (const auto& [number, name] : yaml_.classes()) {
      labels_by_number_[number] = static_cast<int32_t>(labels_.classes.size());
      labels_.classes.push_back(name);
    }
    if (const std::vector<std::string> keys = yaml_.unknown_keys(); !keys.empty())
      request.note(fmt::format("Ignored {} in {}.", quoted_list(keys), path));
    if (has_keypoints_) request.note(fmt::format("Ignored the keypoints of {}.", path));
  }

  BoxLabels read(const std::string& split) && {
    const YamlNode& entries = *yaml_.find(split);
    for (const YamlNode& entry : entries.kind == YamlNode::Kind::List ? entries.items : std::vector{entries}) {
      const fs::path source = yaml_.locate(entry, request_);
      is_folder(source) ? add_folder(source) : add_list(source);
    }
    if (labels_.photos.empty() && labels_.faults.count() == 0) fail("{}: it holds no photos", yaml_.place_of(entries));
    if (label_files_.empty() && labels_.faults.count() == 0) {
      const fs::path photo = to_path(labels_.photos[0].path);
      fs::path expected = under_labels(photo).empty() ? photo : under_labels(photo);
      fail("{}: none of its photos has a label file, such as {}", yaml_.place_of(entries),
           expected.replace_extension(".txt").string());
    }
    if (unlabelled_ > 0) {
      request_.note(fmt::format("{} of the {} photos of \"{}\" have no label file, and count as backgrounds.",
                                unlabelled_, labels_.photos.size(), split));
    }
    return std::move(labels_);
  }

 private:
  void add_folder(const fs::path& folder) {
    for (const MediaFile& file : files_under(folder)) {
      if (file.medium == Medium::Image) add_photo(to_path(file.path));
    }
    // Boxes without their photo may be those of a renamed one, which would then pass for a background.
    const fs::path mirror = under_labels(is_folder(folder / "images") ? folder / "images" : folder);
    if (mirror.empty() || !is_folder(mirror)) return;
    for (const MediaFile& file : files_under(mirror)) {
      const fs::path path = to_path(file.path);
      if (extension_of(path) != ".txt" || label_files_.contains(path) || !starts_with_box(file.path)) continue;
      labels_.faults.add(file.path, "its photo is missing from " + folder.string());
    }
  }

  void add_list(const fs::path& list) {
    if (medium_by_extension(list.string()) == Medium::Image) return add_photo(list);
    std::vector<fs::path> starts = yaml_.roots();
    starts.insert(starts.begin(), list.parent_path());
    starts.emplace_back();
    int64_t number = 0;
    for (const std::string& line : within(list.string(), [&] { return lines_of(list); })) {
      ++number;
      const size_t first = line.find_first_not_of(" \t\"");
      if (first == std::string::npos || line[first] == '#') continue;
      const fs::path name = written_path(line.substr(first, line.find_last_not_of(" \t\"") + 1 - first));
      const auto start = std::ranges::find_if(starts, [&](const fs::path& each) { return is_present(each / name); });
      if (start != starts.end()) {
        add_photo(*start / name);
      } else {
        labels_.faults.add(fmt::format("{}: line {}", list.string(), number), "there is no photo " + name.string());
      }
    }
  }

  void add_photo(const fs::path& path) {
    LabelledPhoto photo{path.string()};
    const fs::path file = label_file_of(path);
    if (file.empty()) {
      ++unlabelled_;
      return labels_.photos.push_back(std::move(photo));
    }
    label_files_.insert(file);
    try {
      const std::vector<std::string> lines = lines_of(file);
      for (size_t k = 0; k < lines.size(); ++k) {
        const std::vector<std::string> words = words_of_line(lines[k]);
        if (!words.empty()) photo.boxes.push_back(within(fmt::format("line {}", k + 1), [&] { return box_in(words); }));
      }
      labels_.photos.push_back(std::move(photo));
    } catch (const Error& error) {
      labels_.faults.add(file.string(), error.what());
    }
  }

  BoxLabel box_in(const std::vector<std::string>& words) const {
    const size_t count = has_keypoints_ ? std::min<size_t>(words.size(), 5) : words.size();
    if (count < 5 || count % 2 == 0) {
      fail("it has {} values, but a box has 5: the class, the centre's x and y, the width and the height", count);
    }
    const auto label = labels_by_number_.find(class_number_in(words[0]).value_or(-1));
    if (label == labels_by_number_.end()) {
      fail("the class \"{}\" is unknown: the classes are numbered from {} to {}", words[0],
           labels_by_number_.begin()->first, labels_by_number_.rbegin()->first);
    }
    std::vector<double> numbers;
    for (size_t k = 1; k < count; ++k) {
      numbers.push_back(parse_number(words[k]).value_or(NAN));
      if (!std::isfinite(numbers.back())) fail("\"{}\" is no number", words[k]);
    }
    const std::array<double, 4> edges = edges_of(numbers);
    if (edges[0] >= edges[2] || edges[1] >= edges[3]) fail("the box needs a width and a height above 0");
    if (const std::optional<BoxLabel> box = box_within_photo(label->second, edges)) return *box;
    if (const double most = std::ranges::max(numbers); most > 2) {
      fail("the box lies outside its photo: {} looks like pixels, but a fraction of the photo's size is needed", most);
    }
    fail("the box lies outside its photo: it spans {:.3g} to {:.3g} of the width, and {:.3g} to {:.3g} of the height",
         edges[0], edges[2], edges[1], edges[3]);
  }

  std::vector<std::string> lines_of(const fs::path& file) const {
    return split(read_text(file.string(), request_.options.encoding), '\n');
  }

  DataYaml yaml_;
  const Request& request_;
  bool has_keypoints_;
  std::map<int64_t, int32_t> labels_by_number_;
  std::set<fs::path> label_files_;
  int64_t unlabelled_ = 0;
  BoxLabels labels_;
};

}  // namespace

std::vector<std::string> yolo_splits(const std::string& path, const Options& options) {
  const DataYaml yaml(path, options);
  std::vector<std::string> splits;
  for (const char* split : {"train", "val", "test"}) {
    if (yaml.find(split) != nullptr) splits.emplace_back(split);
  }
  return splits;
}

BoxLabels read_yolo_labels(const std::string& path, const std::string& split, const Request& request) {
  return YoloReader(path, request).read(split);
}

}  // namespace regio::data
