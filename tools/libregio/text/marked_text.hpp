#pragma once

#include <string>
#include <string_view>
#include <utility>

namespace regio::language {

/// Who wrote a byte of a laid-out chat.
enum class Author : char { Template, Message, Answer };

/// Text that knows the author of each byte. That keeps a special token that somebody typed from acting as one, and
/// shows where the answers lie.
class MarkedText {
 public:
  MarkedText() = default;
  explicit MarkedText(std::string bytes, Author author = Author::Template)
      : bytes_(std::move(bytes)), authors_(bytes_.size(), static_cast<char>(author)) {}

  const std::string& bytes() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  Author author(size_t at) const { return static_cast<Author>(authors_[at]); }
  /// The first byte by `author` from `from` on, or npos.
  size_t find(Author author, size_t from) const { return authors_.find(static_cast<char>(author), from); }
  /// Whether `author` wrote all of [begin, end).
  bool is_by(Author author, size_t begin, size_t end) const {
    return std::string_view(authors_).substr(begin, end - begin).find_first_not_of(static_cast<char>(author)) ==
           std::string_view::npos;
  }

  MarkedText part(size_t begin, size_t end) const {
    MarkedText text;
    text.bytes_ = bytes_.substr(begin, end - begin);
    text.authors_ = authors_.substr(begin, end - begin);
    return text;
  }
  MarkedText& append(const MarkedText& other) {
    bytes_ += other.bytes_;
    authors_ += other.authors_;
    return *this;
  }
  MarkedText& append(std::string_view bytes, Author author = Author::Template) {
    bytes_ += bytes;
    authors_.append(bytes.size(), static_cast<char>(author));
    return *this;
  }

 private:
  std::string bytes_;
  std::string authors_;
};

}  // namespace regio::language
