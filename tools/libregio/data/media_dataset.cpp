#include "media_dataset.hpp"

#include <utility>

#include "fail.hpp"

namespace regio::data {

const MediaFile& MediaDataset::file_at(int64_t row) const {
  if (row < 0 || row >= size()) fail("row {} is outside the {} examples", row, size());
  return media_.files[row];
}

Tensor MediaDataset::read_labels(std::span<const int64_t> rows) {
  std::vector<int64_t> labels;
  for (const int64_t row : rows) labels.push_back(file_at(row).label);
  return Tensor::of<int64_t>({std::ssize(rows)}, labels);
}

Batch MediaDataset::batch_of_labels(std::span<const int64_t> rows) {
  const Tensor labels = read_labels(rows);
  return {{}, is_labelled() ? labels : Tensor()};
}

Tensor MediaDataset::decoded(int64_t row) const {
  const Decoded& stored = decoded_.at(row);
  Tensor example(stored.type, stored.shape);
  store_->read(stored.offset_bytes, example.data(), example.size_bytes());
  return example;
}

void MediaDataset::decode_all(const Request& request, const std::function<Tensor(const std::string& path)>& decode) {
  const Options& options = request.options;
  const std::vector<MediaFile> all = std::exchange(media_.files, {});
  const int64_t total = std::ssize(all);
  store_ = File::scratch(options.scratch_directory);
  std::map<std::string, std::vector<std::string>> unreadable;  // by the cause
  for (const MediaFile& file : all) {
    if (options.on_progress) options.on_progress(&file - all.data(), total);
    Tensor example;
    try {
      example = decode(file.path);
    } catch (const Error& error) {
      unreadable[error.what()].push_back(file.path);
      continue;
    }
    media_.files.push_back(file);
    decoded_.push_back({example.dtype(), example.shape(), store_->size_bytes()});
    store_->append(example.data(), example.size_bytes());
  }
  if (options.on_progress) options.on_progress(total, total);
  if (unreadable.empty()) return;

  std::string causes;
  for (const auto& [cause, paths] : unreadable) {
    if (causes.size() < 2000) causes += fmt::format("\n  {}: {}", quoted_list(paths, 3), cause);
  }
  const std::string count = fmt::format("{} of {} {}", total - std::ssize(decoded_), total, media_.plural());
  if (options.skip_unreadable) {
    request.note(fmt::format("Skipped {}:{}", count, causes));
    if (is_labelled()) media_.require_examples();
    return;
  }
  if (total == 1) fail("{}", causes.substr(3));
  throw Error(ErrorKind::Invalid,
              fmt::format("{} cannot be read; data::Options::skip_unreadable leaves them out:{}", count, causes));
}

}  // namespace regio::data
