#include "tools/libregio/text/speech/clip_dataset.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"

namespace regio::language {

void ClipDataset::keep(ClipRow row, const data::Media& sound) {
  row.clip = store_.add(sound);
  if (row.clip.size() <= window_) longest_clip_ = std::max(longest_clip_, row.clip.size());
  rows_.push_back(std::move(row));
}

// All rows are checked first, since decoding takes long.
void ClipDataset::add_files(std::vector<ListedClip> files, const data::Options& options,
                            const std::function<void(ClipRow&)>& label) {
  std::vector<ClipRow> listed;
  for (ListedClip& clip : files) {
    ClipRow& row = listed.emplace_back(ClipRow{std::move(clip)});
    within(row.place.empty() ? row.path : row.place, [&] { label(row); });
  }
  data::Faults faults;
  for (const ClipRow& row : listed) {
    if (options.on_progress) options.on_progress(&row - listed.data(), std::ssize(listed));
    try {
      if (!data::is_present(to_path(row.path))) fail("there is no such file");
      keep(row, row.path);
    } catch (const Error& error) {
      faults.add(row.place.empty() ? row.path : row.place + ": " + row.path, error.what());
    }
  }
  if (options.on_progress) options.on_progress(std::ssize(listed), std::ssize(listed));
  if (rows_.empty()) faults.refuse(std::ssize(listed), "clips");
  faults.report(std::ssize(listed), "clips", options);
}

void ClipDataset::add_rows(ClipSource clips, const data::Options& options, const std::function<void(ClipRow&)>& label) {
  if (!clips.next_held) return add_files(std::move(clips.files), options, label);
  for (ClipRow row; const std::optional<Samples> samples = clips.next_held(row); row = {}) {
    within(row.path, [&] {
      label(row);
      keep(row, *samples);
    });
  }
}

std::string ClipDataset::describe(int64_t row) const {
  const ClipRow& found = rows_.at(row);
  return found.text.empty() || found.place.empty() ? found.path : fmt::format("{} ({})", found.place, found.path);
}

std::optional<std::string> ClipDataset::fingerprint() const {
  std::string all = fmt::format("clips {:08x}", store_.checksum());
  for (const ClipRow& row : rows_) all += fmt::format(" {}{}", row.clip.size(), row.language);
  return all;
}

std::string ClipDataset::excess_of(const ClipRow& row) const {
  if (row.clip.size() > window_) {
    return fmt::format("the clip lasts {:.6g} s, but the model hears {:.6g} s at once",
                       store_.seconds_of(row.clip.size()), store_.seconds_of(window_));
  }
  if (std::ssize(row.labels) <= most_labels_) return "";
  return fmt::format("the text takes {} tokens, but the model has room for {}", row.labels.size(), most_labels_);
}

const ClipDataset::ClipRow& ClipDataset::whole_row(int64_t row) const {
  if (row < 0 || row >= size()) fail("row {} is outside the {} examples", row, size());
  const std::string excess = excess_of(rows_[row]);
  if (excess.empty()) return rows_[row];
  fail(ErrorKind::Limit, "{}: {}. Cut it into shorter clips, each with its own text", describe(row), excess);
}

int64_t ClipDataset::label_width(std::span<const int64_t> rows) const {
  int64_t longest = 0;
  for (const int64_t row : rows) longest = std::max<int64_t>(longest, std::ssize(whole_row(row).labels));
  return std::min(length_bucket(longest), most_labels_);
}

Tensor ClipDataset::padded_labels(std::span<const int64_t> rows, int64_t width) const {
  Tensor labels(DType::Int64, {std::ssize(rows), width});
  std::ranges::fill(labels.values<int64_t>(), kIgnoredLabel);
  for (int64_t k = 0; k < std::ssize(rows); ++k)
    std::ranges::copy(whole_row(rows[k]).labels, labels.values<int64_t>().begin() + k * width);
  return labels;
}

Tensor ClipDataset::read_labels(std::span<const int64_t> rows) { return padded_labels(rows, label_width(rows)); }

// The pieces meet in pauses and do not overlap, so no word is heard twice or in halves.
std::string ClipDataset::heard_in_pieces(Clip clip, int64_t usual, int64_t most,
                                         const std::function<std::string(Clip)>& hear) const {
  std::string text;
  while (clip.size() > 0) {
    const Clip piece = store_.first_piece(clip, usual, most);
    clip.begin = piece.end;
    const std::string heard = store_.is_silent(piece) ? "" : hear(piece);  // a model makes words up for silence
    const size_t first = heard.find_first_not_of(' ');
    if (first == std::string::npos) continue;
    text.append(text.empty() ? "" : " ").append(heard, first, heard.find_last_not_of(' ') + 1 - first);
  }
  return text;
}

std::vector<std::string> vocabulary_folders(const Model& model, const SpeechOptions& options) {
  const bool is_given = !options.tokenizer.empty();
  if (is_given && data::is_folder(to_path(options.tokenizer))) return {options.tokenizer};
  if (!is_given && model.files().empty()) return {};
  const std::filesystem::path file = to_path(is_given ? options.tokenizer : model.files()[0]);
  const std::filesystem::path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  if (is_given) return {folder.string()};
  return {folder.string(), folder.parent_path().string()};
}

}  // namespace regio::language
