#include "text_reader.hpp"

#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unicode/ucsdet.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <utility>

#include "fail.hpp"

namespace regio::data {
namespace {

constexpr int64_t kTextPieceBytes = 64 << 10;
constexpr int64_t kDetectionBytes = 64;
/// ICU gives UTF-16 this confidence when nothing speaks for it or against it.
constexpr int32_t kNoEvidence = 10;
constexpr std::string_view kByteOrderMark = "\uFEFF";
constexpr const char* kNotText = "it is not text, and not an npz, npy or safetensors file either";

/// ICU's error handler for UTF-8. Spreadsheets on Windows write the other letters, even into a file that began as
/// UTF-8.
void read_as_windows_1252(const void* /*context*/, UConverterToUnicodeArgs* output, const char* bytes, int32_t count,
                          UConverterCallbackReason reason, UErrorCode* status) {
  if (reason > UCNV_IRREGULAR) return;
  UChar letters[8];
  *status = U_ZERO_ERROR;
  const std::unique_ptr<UConverter, void (*)(UConverter*)> windows(ucnv_open("windows-1252", status), ucnv_close);
  const int32_t length = ucnv_toUChars(windows.get(), letters, std::size(letters), bytes, count, status);
  ucnv_cbToUWriteUChars(output, letters, length, 0, status);
}

std::shared_ptr<UConverter> decoder_for(const std::string& start) {
  UErrorCode status = U_ZERO_ERROR;
  const std::unique_ptr<UCharsetDetector, void (*)(UCharsetDetector*)> detector(ucsdet_open(&status), ucsdet_close);
  ucsdet_setText(detector.get(), start.data(), static_cast<int32_t>(start.size()), &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.get(), &count, &status);
  // Its guesses among the 8-bit encodings need prose, which a table does not have.
  const auto* wide = std::find_if(matches, matches + count, [&](const UCharsetMatch* match) {
    return std::string_view(ucsdet_getName(match, &status)).starts_with("UTF-16") &&
           ucsdet_getConfidence(match, &status) > kNoEvidence;
  });
  const bool is_wide = wide != matches + count;
  status = U_ZERO_ERROR;  // no match at all counts as an error
  std::shared_ptr<UConverter> decoder(ucnv_open(is_wide ? ucsdet_getName(*wide, &status) : "UTF-8", &status),
                                      ucnv_close);
  ucnv_setToUCallBack(decoder.get(), is_wide ? UCNV_TO_U_CALLBACK_STOP : read_as_windows_1252, nullptr, nullptr,
                      nullptr, &status);
  if (U_FAILURE(status)) fail(ErrorKind::Internal, "cannot decode text: {}", u_errorName(status));
  return decoder;
}

}  // namespace

TextReader::TextReader(std::shared_ptr<const File> file)
    : file_(std::move(file)), decoder_(decoder_for(file_->start(kDetectionBytes))) {}

std::string TextReader::decode_piece() {
  const bool is_first = offset_bytes_ == 0;
  const std::string bytes = file_->read(offset_bytes_, std::min(kTextPieceBytes, file_->size_bytes() - offset_bytes_));
  offset_bytes_ += std::ssize(bytes);

  // A byte gives at most one UTF-16 unit, and so do the few that the last piece left open.
  std::u16string units(bytes.size() + 4, 0);
  const char* source = bytes.data();
  UChar* end = units.data();
  UErrorCode status = U_ZERO_ERROR;
  const bool is_last = offset_bytes_ == file_->size_bytes();
  ucnv_toUnicode(decoder_.get(), &end, end + units.size(), &source, source + bytes.size(), nullptr, is_last, &status);
  if (status == U_TRUNCATED_CHAR_FOUND) fail("it is truncated: its UTF-16 text ends inside a character");

  const auto count = static_cast<int32_t>(end - units.data());
  std::string piece(3 * static_cast<size_t>(count), 0);
  int32_t length = 0;
  u_strToUTF8(piece.data(), static_cast<int32_t>(piece.size()), &length, units.data(), count, &status);
  piece.resize(length);
  if (U_FAILURE(status) || piece.find('\0') != std::string::npos) fail("{}", kNotText);
  if (is_first && piece.starts_with(kByteOrderMark)) piece.erase(0, kByteOrderMark.size());
  return piece;
}

bool TextReader::refill() {
  text_.clear();
  position_ = 0;
  while (text_.empty() && offset_bytes_ < file_->size_bytes()) {
    for (const char byte : decode_piece()) {
      const bool ends_a_return = std::exchange(after_return_, byte == '\r') && byte == '\n';
      if (!ends_a_return) text_ += byte == '\r' ? '\n' : byte;
    }
  }
  return !text_.empty();
}

}  // namespace regio::data
