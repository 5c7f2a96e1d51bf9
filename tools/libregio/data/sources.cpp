#include "sources.hpp"

#include <set>

#include "array_file.hpp"
#include "box_labels.hpp"
#include "core/os/path.hpp"
#include "fail.hpp"
#include "media_dataset.hpp"
#include "words.hpp"

namespace regio::data {
namespace {

std::unique_ptr<Dataset> open_media(const std::string& path, const Request& request) {
  if (request.labelled && !is_folder(to_path(path)) && request.finds_boxes())
    fail("{} is one example. A detector's data is a data.yaml, or COCO's JSON", path);
  MediaFiles media = list_media(path, request);
  if (media.medium == Medium::Sound) return open_sound_dataset(std::move(media), request);
  if (media.medium == Medium::Image) {
    FileSource photos(std::move(media), request.options);
    const bool is_for_detector = !request.labelled && request.finds_boxes();
    return is_for_detector ? open_detector_photos(photos, {}, request) : open_image_dataset(photos, request);
  }
  if (rows_are_examples(media, request)) return open_table_folder(media, request);
  return open_recording_dataset(std::move(media), request);
}

}  // namespace

std::vector<std::string> known_classes(const Model& model, const Options& options) {
  std::vector<std::string> names = model.class_names();
  names.insert(names.end(), options.class_names.begin(), options.class_names.end());
  return names;
}

Request request_for(const Model& model, const Options& options, bool labelled) {
  Metadata recorded = options.like;
  recorded.insert(model.metadata().begin(), model.metadata().end());
  Request request{model.inputs(), model.outputs(), recorded, labelled, options, known_classes(model, options)};
  request.finds_boxes = [model] { return model.finds_boxes(); };
  request.options.labels_optional |= labelled && !model.needs_labels();
  if (!options.on_note) return request;
  // The tables of a folder would all say the same.
  request.options.on_note = [hear = options.on_note,
                             said = std::make_shared<std::set<std::string>>()](const std::string& note) {
    if (said->insert(note).second) hear(note);
  };
  return request;
}

std::unique_ptr<Dataset> open_source(const std::string& path, const Request& request) {
  const bool is_of_boxes = is_folder(to_path(path))
                               ? request.labelled && request.finds_boxes() && !has_class_folders(path)
                               : describes_boxes(path, request.inputs);
  if (is_of_boxes) return open_box_dataset(path, request);
  if (!request.options.split.empty())
    fail("{} has no split \"{}\": only boxes come in splits", path, request.options.split);
  if (is_folder(to_path(path))) return open_media(path, request);
  const std::shared_ptr<const File> file = File::open(path);
  if (medium_of(*file) != Medium::None) return open_media(path, request);
  if (medium_by_extension(path) == Medium::Recording && !request.labelled && takes_recordings(request))
    return open_media(path, request);
  // Content decides. The extension only picks the right complaint about a file that is no such thing.
  const std::string extension = lower_case(to_path(path).extension().string());
  if (holds_arrays(*file) || extension == ".npz" || extension == ".npy" || extension == ".safetensors") {
    return open_array_dataset(file, request);
  }
  return open_csv_dataset(file, request);
}

std::unique_ptr<Dataset> open_dataset(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, true));
}

std::unique_ptr<Dataset> open_unlabelled(const std::string& path, const Model& model, const Options& options) {
  return open_source(path, request_for(model, options, false));
}

}  // namespace regio::data
