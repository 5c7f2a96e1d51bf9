#include <zlib.h>

#include "fail.hpp"
#include "sound.hpp"
#include "sound_input.hpp"

namespace regio::data {
namespace {

/// Of one clip, for a model that takes any length: over an hour at 16 kHz.
constexpr int64_t kMostSamples = int64_t{1} << 26;

int64_t shared_sample_rate(const MediaFiles& media, const Request& request) {
  SharedRate shared;
  for (const MediaFile& file : media.files) {
    if (const std::optional<int64_t> rate = sample_rate_of(file.path)) shared.add(file.path, *rate);
  }
  shared.note(request);
  return shared.rate().value_or(1);  // if no file can be read, decoding says why
}

class SoundDataset : public SequenceDataset {
 public:
  SoundDataset(MediaSource& source, const WaveInput& input, int64_t sample_rate, const Request& request)
      : SequenceDataset(request, input.inputs, input.time_axis, input.length()), record_(input.record(sample_rate)) {
    const bool is_open = input.length() < 0;
    const int64_t longest = is_open ? kMostSamples : input.length();
    decode_sequences(source, request, [&](const Media& sound) {
      const Tensor wave = read_sound(sound, sample_rate, longest + 1);  // one more shows that it is cut
      if (is_open && wave.size() > longest) {
        fail(ErrorKind::Limit, "it is longer than the limit of {} samples. Cut it into clips", longest);
      }
      Tensor example = input.prepared(wave);
      crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(example.data()), example.size_bytes());
      return example;
    });
  }

  Metadata metadata() const override { return record_; }
  std::optional<std::string> fingerprint() const override { return fmt::format("samples {:08x}", crc_); }

 private:
  Metadata record_;
  uLong crc_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> open_sound_dataset(MediaSource& source, int64_t sample_rate, const Request& request) {
  return std::make_unique<SoundDataset>(source, WaveInput(request), sample_rate, request);
}

std::unique_ptr<Dataset> open_sound_dataset(MediaFiles media, const Request& request) {
  const WaveInput input(request);
  const std::optional<int64_t> stated = stated_sample_rate(request);
  const int64_t sample_rate = stated ? *stated : shared_sample_rate(media, request);
  FileSource source(std::move(media), request.options);
  return std::make_unique<SoundDataset>(source, input, sample_rate, request);
}

}  // namespace regio::data
