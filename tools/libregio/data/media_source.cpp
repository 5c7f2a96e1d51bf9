#include "media_source.hpp"

namespace regio::data {

std::optional<Tensor> FileSource::next(const Decode& decode) {
  while (done_ < std::ssize(listed_)) {
    if (options_.on_progress) options_.on_progress(done_, std::ssize(listed_));
    MediaFile& file = listed_[done_++];
    try {
      Tensor example = decode(file.path);
      kept_.files.push_back(std::move(file));
      return example;
    } catch (const Error& error) {
      faults_.add(file.path, error.what());
    }
  }
  return std::nullopt;
}

MediaFiles FileSource::finish() {
  if (options_.on_progress) options_.on_progress(done_, done_);
  faults_.report(done_, kept_.plural(), options_);
  if (!kept_.classes.empty()) kept_.require_examples();
  return std::move(kept_);
}

}  // namespace regio::data
