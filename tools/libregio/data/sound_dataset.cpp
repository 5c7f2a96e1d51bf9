#include <zlib.h>

#include "fail.hpp"
#include "sound.hpp"
#include "sound_input.hpp"

namespace regio::data {
namespace {

/// Of one clip, for a model that takes any length: over an hour at 16 kHz.
constexpr int64_t kMostSamples = int64_t{1} << 26;

int64_t shared_sample_rate(const MediaFiles& media, const Request& request) {
  const MediaFile* first = nullptr;
  int64_t shared = 1;  // if no file can be read, decoding says why
  for (const MediaFile& file : media.files) {
    const std::optional<int64_t> rate = sample_rate_of(file.path);
    if (!rate) continue;
    if (first == nullptr) {
      first = &file;
      shared = *rate;
    }
    if (*rate == shared) continue;
    fail("{} has {} Hz, but {} has {} Hz. Give the rate that the model takes with data::Options::sample_rate",
         first->path, shared, file.path, *rate);
  }
  if (first == nullptr) return shared;
  request.note(fmt::format(
      "Sounds stay at their {} Hz; data::Options::sample_rate should match the model's pretraining.", shared));
  return shared;
}

class SoundDataset : public SequenceDataset {
 public:
  SoundDataset(MediaFiles media, const WaveInput& input, int64_t sample_rate, const Request& request)
      : SequenceDataset(std::move(media), input.inputs, input.time_axis, input.length()),
        record_(input.record(sample_rate)) {
    const bool is_open = input.length() < 0;
    const int64_t longest = is_open ? kMostSamples : input.length();
    decode_sequences(request, [&](const std::string& path) {
      const Tensor wave = read_sound(path, sample_rate, longest + 1);  // one more shows that it is cut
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

std::unique_ptr<Dataset> open_sound_dataset(MediaFiles media, const Request& request) {
  const WaveInput input(request);
  const std::optional<int64_t> stated = stated_sample_rate(request);
  const int64_t sample_rate = stated ? *stated : shared_sample_rate(media, request);
  return std::make_unique<SoundDataset>(std::move(media), input, sample_rate, request);
}

}  // namespace regio::data
