#include "tools/libregio/text/speech/clip_dataset.hpp"

#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"

namespace regio::language {

void ClipDataset::add_rows(std::vector<ListedClip> clips, const data::Options& options,
                           const std::function<void(ClipRow&)>& label) {
  constexpr size_t kMostNamed = 10;
  std::vector<ClipRow> listed;
  for (ListedClip& clip : clips) {
    ClipRow& row = listed.emplace_back(ClipRow{std::move(clip)});
    within(row.place.empty() ? row.path : row.place, [&] { label(row); });
  }
  std::vector<std::string> faults;
  for (ClipRow& row : listed) {
    if (options.on_progress) options.on_progress(&row - listed.data(), std::ssize(listed));
    try {
      std::error_code absent;
      if (!std::filesystem::exists(to_path(row.path), absent)) fail("there is no such file");
      row.clip = store_.add(row.path);
      if (row.clip.size() <= window_) longest_clip_ = std::max(longest_clip_, row.clip.size());
      rows_.push_back(std::move(row));
    } catch (const Error& error) {
      faults.push_back(fmt::format("{}{}{}: {}", row.place, row.place.empty() ? "" : ": ", row.path, error.what()));
    }
  }
  if (options.on_progress) options.on_progress(std::ssize(listed), std::ssize(listed));
  if (faults.empty()) return;
  if (listed.size() == 1) fail("{}", faults[0]);
  const std::string count = fmt::format("{} of {} clips", faults.size(), listed.size());
  std::string causes;
  for (size_t k = 0; k < std::min(faults.size(), kMostNamed); ++k) causes += "\n  " + faults[k];
  if (!options.skip_unreadable || rows_.empty()) {
    const char* way_out = rows_.empty() ? "" : "; data::Options::skip_unreadable leaves them out";
    throw Error(ErrorKind::Invalid, fmt::format("{} cannot be read{}:{}", count, way_out, causes));
  }
  if (options.on_note) options.on_note(fmt::format("Skipped {}:{}", count, causes));
}

std::string ClipDataset::describe(int64_t row) const {
  const ClipRow& found = rows_.at(row);
  return found.text.empty() ? found.path : fmt::format("{} ({})", found.place, found.path);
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
  std::error_code absent;
  const bool is_given = !options.tokenizer.empty();
  if (is_given && std::filesystem::is_directory(to_path(options.tokenizer), absent)) return {options.tokenizer};
  if (!is_given && model.files().empty()) return {};
  const std::filesystem::path file = to_path(is_given ? options.tokenizer : model.files()[0]);
  const std::filesystem::path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  if (is_given) return {folder.string()};
  return {folder.string(), folder.parent_path().string()};
}

}  // namespace regio::language
