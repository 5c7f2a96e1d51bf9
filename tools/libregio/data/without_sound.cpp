// Takes the place of sound.cpp where REGIO_SOUND is off.
#include "fail.hpp"
#include "sound.hpp"

namespace regio::data {
namespace {

[[noreturn]] void refuse_sound() {
  fail(ErrorKind::Unsupported,
       "this build of regio reads no sounds. Give the samples as arrays, or build it with REGIO_SOUND=ON, which "
       "needs libsndfile and libsamplerate");
}

}  // namespace

std::optional<int64_t> sample_rate_of(const std::string& /*path*/) { refuse_sound(); }

Tensor read_sound(const Media& /*sound*/, int64_t /*sample_rate*/, int64_t /*most_samples*/) { refuse_sound(); }

void stream_sound(const Media& /*sound*/, int64_t /*sample_rate*/, int64_t /*most_samples*/,
                  const SampleSink& /*sink*/) {
  refuse_sound();
}

}  // namespace regio::data
