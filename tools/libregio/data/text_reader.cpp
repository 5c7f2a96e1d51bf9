#include "text_reader.hpp"

#include <unicode/ucnv.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <utility>

#include "fail.hpp"

namespace regio::data {
namespace {

constexpr int64_t kTextPieceBytes = 64 << 10;
constexpr int64_t kLongestMarkBytes = 5;
constexpr std::string_view kByteOrderMark = "\uFEFF";

/// It stops at the first bytes that it cannot decode.
std::shared_ptr<UConverter> decoder_of(const std::string& encoding) {
  UErrorCode status = U_ZERO_ERROR;
  std::shared_ptr<UConverter> decoder(ucnv_open(encoding.c_str(), &status), ucnv_close);
  ucnv_setToUCallBack(decoder.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  if (U_FAILURE(status)) {
    fail(
        "the encoding \"{}\" is unknown. data::Options::encoding takes a name such as windows-1250, KOI8-R or UTF-16LE",
        encoding);
  }
  return decoder;
}

}  // namespace

TextReader::TextReader(std::shared_ptr<const File> file, const std::string& encoding)
    : file_(std::move(file)), encoding_(encoding.empty() ? "UTF-8" : encoding), decoder_(decoder_of(encoding_)) {
  const std::string start = file_->start(kLongestMarkBytes);
  UErrorCode status = U_ZERO_ERROR;
  const char* marked = ucnv_detectUnicodeSignature(start.data(), static_cast<int32_t>(start.size()), nullptr, &status);
  if (marked == nullptr) return;
  encoding_ = marked;
  decoder_ = decoder_of(encoding_);
}

bool TextReader::decode_piece(std::string& piece) {
  const bool is_first = offset_bytes_ == 0;
  const std::string bytes = file_->read(offset_bytes_, std::min(kTextPieceBytes, file_->size_bytes() - offset_bytes_));
  offset_bytes_ += std::ssize(bytes);

  // A byte gives at most two UTF-16 units, and so do the few that the last piece left open.
  std::u16string units(2 * (bytes.size() + 8), 0);
  const char* source = bytes.data();
  UChar* end = units.data();
  UErrorCode decoded = U_ZERO_ERROR;
  const bool is_last = offset_bytes_ == file_->size_bytes();
  ucnv_toUnicode(decoder_.get(), &end, end + units.size(), &source, source + bytes.size(), nullptr, is_last, &decoded);

  const auto count = static_cast<int32_t>(end - units.data());
  piece.resize(3 * static_cast<size_t>(count));
  int32_t length = 0;
  UErrorCode encoded = U_ZERO_ERROR;
  u_strToUTF8(piece.data(), static_cast<int32_t>(piece.size()), &length, units.data(), count, &encoded);
  piece.resize(length);
  if (is_first && piece.starts_with(kByteOrderMark)) piece.erase(0, kByteOrderMark.size());
  return U_SUCCESS(decoded) && U_SUCCESS(encoded);
}

bool TextReader::refill() {
  text_.clear();
  position_ = 0;
  for (std::string piece; text_.empty() && offset_bytes_ < file_->size_bytes();) {
    const bool is_whole = decode_piece(piece);
    for (const char byte : piece) {
      // UTF-16 without a mark may pass for UTF-8, but for its zeros.
      if (byte == '\0') {
        fail(
            "line {} holds a zero byte: the file is not text in {}, nor npz, npy or safetensors. If it is UTF-16, give "
            "data::Options::encoding UTF-16LE or UTF-16BE",
            last_line_, encoding_);
      }
      const bool ends_a_return = std::exchange(after_return_, byte == '\r') && byte == '\n';
      if (ends_a_return) continue;
      text_ += byte == '\r' ? '\n' : byte;
      last_line_ += text_.back() == '\n' ? 1 : 0;
    }
    if (is_whole) continue;
    fail(
        "line {} is not text in {}. Save the file as UTF-8 or, if it has no byte-order mark, name its encoding with "
        "data::Options::encoding, such as windows-1252",
        last_line_, encoding_);
  }
  return !text_.empty();
}

std::string read_text(const std::string& path, const std::string& encoding) {
  TextReader reader(File::open(path), encoding);
  std::string text;
  while (reader.peek() != TextReader::kEnd) text += static_cast<char>(reader.take());
  return text;
}

}  // namespace regio::data
