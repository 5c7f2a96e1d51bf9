// Photos with their boxes, as a data.yaml or COCO's JSON lists them.
#pragma once

#include <array>
#include <compare>

#include "media_source.hpp"

namespace regio::data {

struct BoxLabel {
  int32_t label = 0;
  std::array<float, 4> edges{};  ///< Left, top, right and bottom, as fractions of the upright photo.

  auto operator<=>(const BoxLabel&) const = default;
};

struct LabelledPhoto {
  std::string path;
  std::vector<BoxLabel> boxes;  ///< None for a background.
};

struct BoxLabels {
  std::vector<std::string> classes;
  std::vector<LabelledPhoto> photos;
  Faults faults;  ///< Of the photos that were left out.
};

/// Cuts off what rounding has put outside the photo. Nothing if more than that lies outside.
std::optional<BoxLabel> box_within_photo(int32_t label, const std::array<double, 4>& fractions);

/// The splits that a data.yaml names.
std::vector<std::string> yolo_splits(const std::string& path, const Options& options);
BoxLabels read_yolo_labels(const std::string& path, const std::string& split, const Request& request);
BoxLabels read_coco_labels(const std::string& path, const Request& request);

/// Whether this file is to be read as photos with boxes, for a model with these inputs.
bool describes_boxes(const std::string& path, const std::vector<TensorSpec>& inputs);
/// Whether a folder lists no boxes, and has subfolders that may be classes: none is `images` or `labels`, or holds one.
bool has_class_folders(const std::string& path);
/// Spells the classes as the model does, and drops boxes that repeat. `name` is that of the data.
void tidy_box_labels(BoxLabels& labels, const std::string& name, const Request& request);
/// From a data.yaml, COCO's JSON or a folder that holds either. Throws the faults, unless the options skip them.
BoxLabels read_box_labels(const std::string& path, const Request& request);

std::unique_ptr<Dataset> open_box_dataset(const std::string& path, const Request& request);
/// Photos prepared for a detector. If the request is for labels, `labels` is called after the last photo, and the
/// label of each photo is its place there.
std::unique_ptr<Dataset> open_detector_photos(MediaSource& source, const std::function<BoxLabels()>& labels,
                                              const Request& request);

}  // namespace regio::data
