#include "csv_reader.hpp"

#include <algorithm>
#include <utility>

#include "fail.hpp"

namespace regio::data {
namespace {

constexpr int64_t kTextPieceBytes = 64 << 10;

void append_code_point(uint32_t code, std::string& out) {
  if (code < 0x80) return out.push_back(static_cast<char>(code));
  int shift = code < 0x800 ? 6 : code < 0x10000 ? 12 : 18;
  out += static_cast<char>(0xFF80 >> shift / 6 | code >> shift);
  while ((shift -= 6) >= 0) out += static_cast<char>(0x80 | (code >> shift & 0x3F));
}

bool is_utf8(std::string_view text) {
  int due = 0;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    if ((due > 0) != ((byte & 0xC0) == 0x80)) return false;
    due = due > 0 ? due - 1 : byte >= 0xF0 ? 3 : byte >= 0xE0 ? 2 : byte >= 0xC0 ? 1 : 0;
  }
  return due == 0;
}

void trim(std::string& cell) {
  constexpr std::string_view kBlanks[] = {" ", "\t", "\xC2\xA0"};  // the last is the no-break space
  std::string_view kept = cell;
  for (size_t before = 0; kept.size() != std::exchange(before, kept.size());) {
    for (const std::string_view blank : kBlanks) {
      if (kept.starts_with(blank)) kept.remove_prefix(blank.size());
      if (kept.ends_with(blank)) kept.remove_suffix(blank.size());
    }
  }
  if (kept.size() != cell.size()) cell = std::string(kept);
}

}  // namespace

std::string as_utf8(const std::string& text) {
  if (is_utf8(text)) return text;
  constexpr std::u16string_view kFrom0x80 = u"€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
  std::string converted;
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    append_code_point(byte >= 0x80 && byte < 0xA0 ? kFrom0x80[byte - 0x80] : byte, converted);
  }
  return converted;
}

TextReader::TextReader(std::shared_ptr<const File> file) : file_(std::move(file)) {
  const std::string start = file_->start(3);
  const bool little_mark = start.starts_with("\xFF\xFE");
  const bool big_mark = start.starts_with("\xFE\xFF");
  offset_bytes_ = little_mark || big_mark ? 2 : start == "\xEF\xBB\xBF" ? 3 : 0;
  // Without a mark, the zero half of a first ASCII character gives UTF-16 away.
  if (little_mark || (start.size() > 1 && start[0] != 0 && start[1] == 0)) encoding_ = Encoding::Utf16Little;
  if (big_mark || (start.size() > 1 && start[0] == 0 && start[1] != 0)) encoding_ = Encoding::Utf16Big;
}

void TextReader::append(uint32_t unit) {
  const uint32_t previous = std::exchange(previous_unit_, unit);
  if (unit == 0) fail("it is not text, and not an npz, npy or safetensors file either");
  if (unit == '\r' || unit == '\n') {
    if (unit == '\r' || previous != '\r') text_ += '\n';
  } else if (encoding_ == Encoding::Bytes) {
    text_ += static_cast<char>(unit);
  } else if ((unit & 0xFC00) == 0xDC00) {
    append_code_point(0x10000 + ((previous & 0x3FF) << 10 | (unit & 0x3FF)), text_);
  } else if ((unit & 0xFC00) != 0xD800) {
    append_code_point(unit, text_);
  }
}

bool TextReader::refill() {
  text_.clear();
  position_ = 0;
  while (text_.empty() && offset_bytes_ < file_->size_bytes()) {
    const std::string piece =
        file_->read(offset_bytes_, std::min(kTextPieceBytes, file_->size_bytes() - offset_bytes_));
    offset_bytes_ += std::ssize(piece);
    if (encoding_ == Encoding::Bytes) {
      for (const char byte : piece) append(static_cast<uint8_t>(byte));
      continue;
    }
    if (piece.size() % 2 != 0) fail("it is truncated: its UTF-16 text ends inside a character");
    const size_t high = encoding_ == Encoding::Utf16Big ? 0 : 1;
    for (size_t at = 0; at < piece.size(); at += 2) {
      append(static_cast<uint8_t>(piece[at + high]) << 8 | static_cast<uint8_t>(piece[at + 1 - high]));
    }
  }
  return !text_.empty();
}

int CsvReader::take() {
  const int byte = text_.take();
  if (byte == '\n') {
    ++line_;
  } else if (byte != TextReader::kEnd && ++row_bytes_ > max_row_bytes_) {
    fail(ErrorKind::Limit, "line {} is longer than the limit of {} bytes", line_, max_row_bytes_);
  }
  return byte;
}

void CsvReader::read_quoted(std::string& cell, int64_t first_line) {
  while (true) {
    const int byte = take();
    if (byte == TextReader::kEnd) fail("line {} opens a quote that is never closed", first_line);
    if (byte == '"') {
      if (text_.peek() != '"') return;
      take();
    }
    cell += static_cast<char>(byte);
  }
}

bool CsvReader::read_row(CsvRow& row) {
  if (text_.peek() == TextReader::kEnd) return false;
  row.line = line_;
  row.cells.assign(1, "");
  row_bytes_ = 0;
  for (int byte = take(); byte != '\n' && byte != TextReader::kEnd; byte = take()) {
    std::string& cell = row.cells.back();
    if (byte == ' ' && cell.empty()) continue;
    if (byte == delimiter_) {
      row.cells.emplace_back();
    } else if (byte == '"' && cell.empty()) {
      read_quoted(cell, row.line);
    } else {
      cell += static_cast<char>(byte);
    }
  }
  for (std::string& cell : row.cells) trim(cell);
  return true;
}

bool CsvReader::next(CsvRow& row) {
  while (read_row(row)) {
    if (std::any_of(row.cells.begin(), row.cells.end(), [](const std::string& cell) { return !cell.empty(); }))
      return true;
  }
  return false;
}

}  // namespace regio::data
