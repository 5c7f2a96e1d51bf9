#include "tools/libregio/edit/export/folder_export.hpp"

#include <algorithm>

#include "core/os/directory.hpp"
#include "core/os/path.hpp"
#include "core/text.hpp"
#include "schema/listing.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/onnx/protobuf.hpp"

namespace regio {
namespace {

/// Marks each ONNX file of a saved folder, with its path there.
constexpr const char* kFileKey = "regio.file";

/// A name that is new to the joined graph may be taken in a file, by what an earlier fine-tune has added there.
std::string free_name(const Joining& joining, size_t file, std::string name) {
  const auto has_it = [&](const Joining::Section& each) { return each.file == file && each.names.contains(name); };
  while (std::ranges::any_of(joining.sections, has_it)) name.insert(0, "next.");
  return name;
}

/// Adds to `own` what `edits` change in a section, under the names of its file.
void add_section(const Joining& joining, const OnnxEdits& edits, const Joining::Section& section, OnnxEdits& own) {
  std::map<std::string, std::string> file_names;
  for (const auto& [name, joined] : section.names) {
    file_names.emplace(joined, name);
    if (edits.removed.contains(joined)) own.removed.insert(name);
    const auto weight = std::ranges::find(edits.initializers, joined, &PendingTensor::name);
    if (weight != edits.initializers.end()) own.initializers.emplace_back(*weight).name = name;
  }
  // From the last node back, since a new one belongs to the sections that read it.
  Names read;
  for (auto node = edits.nodes.rbegin(); node != edits.nodes.rend(); ++node) {
    if (!file_names.contains(node->outputs[0]) && !read.contains(node->outputs[0])) continue;
    read.insert(node->inputs.begin(), node->inputs.end());
    Node& added = own.nodes.emplace_back(*node);
    for (std::vector<std::string>* names : {&added.inputs, &added.outputs}) {
      for (std::string& name : *names)
        name = file_names.contains(name) ? file_names.at(name) : free_name(joining, section.file, name);
    }
    if (added.name.starts_with("regio/")) added.name = "regio/" + added.outputs[0];
  }
  for (const Node& node : edits.nodes) {
    for (const std::string& name : node.outputs) read.erase(name);
  }
  for (const std::string& name : read) {
    if (name.empty() || file_names.contains(name)) continue;
    const auto weight = std::ranges::find(edits.initializers, name, &PendingTensor::name);
    ensure(weight != edits.initializers.end(), "a new node reads only what its own file holds");
    own.initializers.emplace_back(*weight).name = free_name(joining, section.file, name);
  }
}

OnnxEdits edits_of_file(const Joining& joining, const OnnxEdits& edits, size_t file) {
  OnnxEdits own;
  for (const Joining::Section& section : joining.sections) {
    if (section.file == file) add_section(joining, edits, section, own);
  }
  Names seen;  // both branches of a merged decoder may read it
  std::erase_if(own.initializers, [&](const PendingTensor& weight) { return !seen.insert(weight.name).second; });
  if (file == 1) own.metadata = edits.metadata;
  own.metadata[kFileKey] = joining.files.networks[file];
  return own;
}

bool was_saved_in_folder(const std::string& path) {
  try {
    const FileBytes file = FileBytes::map(path);
    for (protobuf::Field field(file.bytes()); field.next();) {
      if (field.number() == onnx::model::kMetadata &&
          protobuf::find_string(field.bytes(), onnx::entry::kKey) == kFileKey)
        return true;
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Invalid) throw;
  }
  return false;
}

std::string without_final_slash(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

/// A hidden folder that goes with this object, and all that is still in it.
class StagingFolder {
 public:
  explicit StagingFolder(std::string path) : path_(std::move(path)) {
    remove();  // what a process that was killed has left
    create_directories(path_, path_);
  }
  StagingFolder(const StagingFolder&) = delete;
  StagingFolder& operator=(const StagingFolder&) = delete;
  ~StagingFolder() { remove(); }

  const std::string& path() const { return path_; }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove_all(to_path(path_), ignored);
  }

  std::string path_;
};

/// The path of `name` in a folder, which gets the subfolder for it.
std::string place_in(const std::string& folder, const std::string& name) {
  std::string path = text("{}/{}", folder, name);
  create_directories(directory_of(path), directory_of(path));
  return path;
}

}  // namespace

void check_folder_destination(const Joining& joining, const std::string& path) {
  const ModelFiles& files = joining.files;
  const std::string folder = without_final_slash(path);
  const std::optional<FileStatus> status = path_status(folder);
  if (status ? status->kind != FileKind::Directory : folder.ends_with(".onnx"))
    fail("cannot write {}: the model has several files, so it is saved as a folder. Name one.", path);
  OutputFile::check_writable(status ? text("{}/{}", folder, kPartialPrefix) : folder);
  for (const auto& source : joining.sources) source->require_unchanged();
  if (!status) return;

  bool is_earlier_result = false;
  for (const std::string subfolder : {"", "onnx/"}) {
    for (const std::string& name : names_in(text("{}/{}", folder, subfolder))) {
      if (!name.ends_with(".onnx") || name.starts_with('.')) continue;
      const std::string file = text("{}/{}{}", folder, subfolder, name);
      for (const auto& source : joining.sources) {
        if (source->model().comes_from(file))
          fail("cannot write {}: the input model is stored in that folder. Choose another name.", path);
      }
      is_earlier_result = std::ranges::count(files.networks, subfolder + name) > 0 && was_saved_in_folder(file);
      if (!is_earlier_result) fail("cannot write {}: it holds another model, {}. Choose another name.", path, file);
    }
  }
  if (is_earlier_result) return;
  for (const std::string& name : files.settings) {
    if (path_status(text("{}/{}", folder, name)))
      fail("cannot write {}: that would replace its {}. Choose another name.", path, name);
  }
  for (const std::string& name : files.absent_settings) {
    if (path_status(text("{}/{}", folder, name)))
      fail("cannot write {}: its {} would apply to the model. Choose another name.", path, name);
  }
}

void write_folder(const Joining& joining, const OnnxEdits& edits, const std::string& path) {
  check_folder_destination(joining, path);
  const ModelFiles& files = joining.files;
  const std::string folder = link_target(without_final_slash(path));
  const bool exists = path_status(folder).has_value();
  const StagingFolder staged(exists ? text("{}/{}model", folder, kPartialPrefix)
                                    : text("{}/{}{}", directory_of(folder), kPartialPrefix, file_name_of(folder)));
  std::vector<std::string> written;
  for (size_t k = 0; k < files.networks.size(); ++k) {
    const std::string file = place_in(staged.path(), files.networks[k]);
    write_onnx(*joining.sources[k], edits_of_file(joining, edits, k), file);
    if (path_status(file + ".data")) written.push_back(files.networks[k] + ".data");
    written.push_back(files.networks[k]);
  }
  for (const std::string& name : files.settings) {
    const FileBytes original = FileBytes::map(files.folder + name);
    OutputFile copy(place_in(staged.path(), name));
    original.stream(original.bytes(), [&](std::string_view piece) { copy.write(piece); });
    copy.commit();
    written.push_back(name);
  }
  if (exists) {
    for (const std::string& name : files.absent_settings) remove_file(text("{}/{}", folder, name));
    for (const std::string& name : written) replace_file(text("{}/{}", staged.path(), name), place_in(folder, name));
    sync_directory(directory_of(text("{}/{}", folder, files.networks[0])));
  } else {
    std::error_code error;
    std::filesystem::rename(to_path(staged.path()), to_path(folder), error);
    if (error) fail(ErrorKind::Io, "cannot write {}: {}", path, error.message());
  }
  sync_directory(exists ? folder : directory_of(folder));
}

}  // namespace regio
