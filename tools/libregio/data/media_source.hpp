// Where the photos, sounds or recordings of a data set come from.
#pragma once

#include <utility>
#include <variant>

#include "faults.hpp"
#include "media_files.hpp"

namespace regio::data {

/// The path of a file, or what the caller holds.
using Media = std::variant<std::string, Pixels, Samples>;
using Decode = std::function<Tensor(const Media&)>;

class MediaSource {
 public:
  virtual ~MediaSource() = default;
  /// What `decode` makes of the next example; nothing after the last. What it throws is given the example's name.
  virtual std::optional<Tensor> next(const Decode& decode) = 0;
  /// After the last: the names and labels of those that `next` gave.
  virtual MediaFiles finish() = 0;
};

/// The files that cannot be decoded are named in one error, or left out if the options say so.
class FileSource final : public MediaSource {
 public:
  FileSource(MediaFiles media, const Options& options)
      : listed_(std::exchange(media.files, {})), kept_(std::move(media)), options_(options) {}

  std::optional<Tensor> next(const Decode& decode) override;
  MediaFiles finish() override;

 private:
  std::vector<MediaFile> listed_;
  MediaFiles kept_;
  const Options& options_;
  int64_t done_ = 0;
  Faults faults_;
};

}  // namespace regio::data
