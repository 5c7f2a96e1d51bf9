#include "tools/libregio/text/speech/clip_list.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "tools/libregio/data/csv_numbers.hpp"
#include "tools/libregio/data/media_files.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/row_source.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

std::string single_spaced(std::string_view text) {
  std::string spaced;
  bool follows_space = false;
  for_each_character(text, [&](int32_t code, std::string_view bytes) {
    if (!is_white_space(code)) spaced.append(follows_space && !spaced.empty() ? " " : "").append(bytes);
    follows_space = is_white_space(code);
  });
  return spaced;
}

/// The first of `names` that the row has.
std::string column_among(const Fields& fields, std::span<const char* const> names, const char* purpose) {
  for (const char* name : names) {
    if (fields.rest().contains(name)) return name;
  }
  fail("a row needs {}, as {}. This one has {}", purpose, quoted_list(names, 3), quoted_list(fields.names()));
}

/// From the list's folder, or from its "clips", as Common Voice has it. A list from Windows has backslashes.
std::string clip_path(const std::string& list, const std::string& name) {
  const std::filesystem::path folder = to_path(list).parent_path();
  const std::filesystem::path stated = folder / to_path(name);
  for (const auto& path : {stated, folder / to_path(replaced(name, "\\", "/")), folder / "clips" / to_path(name)}) {
    if (data::is_present(path)) return path.string();
  }
  return stated.string();
}

std::string take_clip_name(Fields& fields) {
  const std::string column = column_among(fields, hints::kClipColumns, "the file of a clip");
  const Json value = fields.take(column);
  const Json& name = value.is_object() ? member(value, "path") : value;
  if (!name.is_string() || is_blank(name)) fail("\"{}\" names no file. Fill it in, or remove the row", column);
  return name.get<std::string>();
}

std::string take_transcript(Fields& fields, const std::string& label) {
  const std::string column =
      label.empty() ? column_among(fields, hints::kTranscriptColumns, "the clip's text") : lower_cased(label);
  if (!fields.rest().contains(column)) fail("it has no \"{}\", but {}", label, quoted_list(fields.names()));
  const Json value = fields.take(column);
  if (value.is_structured()) fail("\"{}\" must be text, but is a JSON {}", column, value.type_name());
  std::string text = value.is_null() ? "" : single_spaced(value.is_string() ? value.get<std::string>() : value.dump());
  if (text.empty()) fail("\"{}\" is empty. Fill it in, or remove the row", column);
  return text;
}

/// A row that means a part of its file would get the whole.
void require_whole_file(Fields& fields) {
  for (const char* name : {"offset", "start", "start_time", "begin_time"}) {
    const Json& start = member(fields.rest(), name);
    if (start == 0 || (start.is_string() && data::parse_number(start.get<std::string>()) == 0.0)) continue;
    fields.refuse({name}, "a clip must be a whole file");
  }
}

std::vector<ListedClip> rows_of_list(const std::string& path, const data::Options& options, bool needs_text) {
  std::vector<ListedClip> clips;
  UnusedFields unused;
  RowSource source = RowSource::of_file(path, options, hints::kClipColumns);
  source.for_each([&](const RowPlace& place, Json object) {
    Fields fields(std::move(object), options.ignored);
    require_whole_file(fields);
    ListedClip clip{clip_path(path, take_clip_name(fields)), fmt::format("{}: {}", path, place.name())};
    take_clip_fields(fields, source.label(), needs_text, clip);
    if (needs_text) unused.add(fields);
    clips.push_back(std::move(clip));
  });
  unused.report(path, options);
  if (clips.empty()) fail("{}: it lists no clips", path);
  return clips;
}

}  // namespace

void take_clip_fields(Fields& fields, const std::string& label, bool needs_text, ListedClip& clip) {
  if (needs_text) clip.text = take_transcript(fields, label);
  if (!is_blank(member(fields.rest(), "language"))) clip.language = fields.take_string("language");
}

std::string list_in_folder(const std::string& folder) {
  std::vector<std::string> lists;
  std::error_code failed;
  for (const auto& entry : std::filesystem::directory_iterator(to_path(folder), failed)) {
    const std::string name = lower_cased(entry.path().filename().string());
    if (name == "metadata.csv" || name == "metadata.jsonl" || name == "metadata.tsv")
      lists.push_back(entry.path().string());
  }
  std::ranges::sort(lists);
  if (lists.size() > 1) fail("{} holds both {} and {}. Give one of them", folder, lists[0], lists[1]);
  return lists.empty() ? "" : lists[0];
}

std::vector<ListedClip> transcribed_clips(const std::string& path, const data::Options& options) {
  const std::string list = data::is_folder(to_path(path)) ? list_in_folder(path) : path;
  if (list.empty() || data::medium_of(*File::open(list)) != data::Medium::None) {
    fail(
        "{} has no transcripts. Give a folder whose metadata.csv has the columns file_name and transcription, or JSON "
        "Lines of \"audio\" and \"text\"",
        path);
  }
  return rows_of_list(list, options, true);
}

std::vector<ListedClip> clips_to_transcribe(const std::string& path, const data::Options& options) {
  if (!data::is_folder(to_path(path))) {
    const std::shared_ptr<const File> file = File::open(path);
    const bool is_list =
        data::medium_of(*file) == data::Medium::None && (data::medium_by_extension(path) == data::Medium::Recording ||
                                                         within(path, [&] { return holds_json(file, options); }));
    return is_list ? rows_of_list(path, options, false) : std::vector<ListedClip>{{path}};
  }
  // The folder's list may state languages, which `eval` would follow.
  std::map<std::filesystem::path, std::string> languages;
  if (const std::string list = list_in_folder(path); !list.empty()) {
    for (const ListedClip& clip : rows_of_list(list, options, false))
      languages[to_path(clip.path).lexically_normal()] = clip.language;
  }
  std::vector<ListedClip> clips;
  for (const std::string& file : data::example_files(path)) {
    if (data::medium_of(*File::open(file)) != data::Medium::Sound) continue;
    clips.push_back({.path = file, .language = languages[to_path(file).lexically_normal()]});
  }
  if (clips.empty()) fail("{} holds no sounds", path);
  return clips;
}

}  // namespace regio::language
