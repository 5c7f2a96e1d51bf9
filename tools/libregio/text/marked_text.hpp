#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace regio::language {

/// Where a byte of a laid-out chat comes from. The bytes of the chat itself are numbered from 1.
using Origin = uint32_t;
constexpr Origin kTemplateOrigin = 0;

/// Text that knows the origin of each byte. That keeps a special token that somebody typed from acting as one, and
/// shows what a template has left out.
class MarkedText {
 public:
  MarkedText() = default;
  /// Unless they are the template's, the bytes are numbered from `first` on.
  explicit MarkedText(std::string bytes, Origin first = kTemplateOrigin)
      : bytes_(std::move(bytes)), origins_(bytes_.size(), kTemplateOrigin) {
    if (first != kTemplateOrigin) std::generate(origins_.begin(), origins_.end(), [&] { return first++; });
  }

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  const std::vector<Origin>& origins() const { return origins_; }
  /// Whether the template wrote all of [begin, end).
  bool is_by_template(size_t begin, size_t end) const {
    return std::all_of(origins_.data() + begin, origins_.data() + end, [](Origin at) { return at == kTemplateOrigin; });
  }

  MarkedText part(size_t begin, size_t end) const {
    MarkedText text;
    text.bytes_ = bytes_.substr(begin, end - begin);
    text.origins_.assign(origins_.data() + begin, origins_.data() + end);
    return text;
  }
  MarkedText& append(const MarkedText& other) {
    bytes_ += other.bytes_;
    origins_.insert(origins_.end(), other.origins_.begin(), other.origins_.end());
    return *this;
  }
  /// All of `bytes` get the one origin.
  MarkedText& append(std::string_view bytes, Origin origin = kTemplateOrigin) {
    bytes_ += bytes;
    origins_.insert(origins_.end(), bytes.size(), origin);
    return *this;
  }

 private:
  std::string bytes_;
  std::vector<Origin> origins_;
};

}  // namespace regio::language
