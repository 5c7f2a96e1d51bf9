#include "words.hpp"

#include <unicode/unorm2.h>
#include <unicode/ustring.h>

#include "fail.hpp"

namespace regio::data {
namespace {

/// Calls one of ICU's functions that fill a buffer, again if that was too small. Nothing if it refuses its input.
template <class Text, class Call>
std::optional<Text> filled_by(size_t likely_size, const Call& call) {
  constexpr size_t kLongestText = INT32_MAX;
  if (likely_size > kLongestText) fail(ErrorKind::Limit, "a text of {} bytes is too long to normalise", likely_size);
  Text result(likely_size, 0);
  UErrorCode status = U_BUFFER_OVERFLOW_ERROR;
  while (status == U_BUFFER_OVERFLOW_ERROR) {
    status = U_ZERO_ERROR;
    result.resize(std::max(0, call(result.data(), static_cast<int32_t>(result.size()), &status)));
  }
  if (status == U_MEMORY_ALLOCATION_ERROR) throw std::bad_alloc();
  return U_SUCCESS(status) != 0 ? std::optional(std::move(result)) : std::nullopt;
}

/// `change` takes the text in UTF-16, as a pointer and a length, and then the arguments of `filled_by`'s call.
template <class Change>
std::optional<std::string> changed(const std::string& text, const Change& change) {
  const auto before = filled_by<std::u16string>(text.size(), [&](UChar* out, int32_t room, UErrorCode* status) {
    int32_t length = 0;
    u_strFromUTF8(out, room, &length, text.data(), static_cast<int32_t>(text.size()), status);
    return length;
  });
  if (!before) return std::nullopt;
  const auto after = filled_by<std::u16string>(text.size(), [&](UChar* out, int32_t room, UErrorCode* status) {
    return change(before->data(), static_cast<int32_t>(before->size()), out, room, status);
  });
  if (!after) return std::nullopt;
  return filled_by<std::string>(text.size(), [&](char* out, int32_t room, UErrorCode* status) {
    int32_t length = 0;
    u_strToUTF8(out, room, &length, after->data(), static_cast<int32_t>(after->size()), status);
    return length;
  });
}

}  // namespace

std::optional<std::string> normalized(const std::string& text, NormalForm form) {
  return changed(text, [form](const UChar* in, int32_t length, UChar* out, int32_t room, UErrorCode* status) {
    const UNormalizer2* normalizer = unorm2_getInstance(nullptr, form.compatible ? "nfkc" : "nfc",
                                                        form.composes ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
    return unorm2_normalize(normalizer, in, length, out, room, status);
  });
}

std::string composed(const std::string& text) { return normalized(text, {.composes = true}).value_or(text); }

std::string case_folded(const std::string& text) {
  const auto fold = [](const UChar* in, int32_t length, UChar* out, int32_t room, UErrorCode* status) {
    return u_strFoldCase(out, room, in, length, 0, status);
  };
  return composed(changed(normalized(text, {}).value_or(text), fold).value_or(text));
}

}  // namespace regio::data
