#include "zip.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "fail.hpp"

namespace regio::data {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kDirectoryEnd = "PK\5\6";
constexpr std::string_view kDirectoryEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr int64_t kLocalHeaderBytes = 30;
constexpr int64_t kDirectoryEntryBytes = 46;
constexpr int64_t kDirectoryEndBytes = 22;
constexpr int64_t kDirectoryEnd64Bytes = 56;
constexpr int64_t kEnd64LocatorBytes = 20;
constexpr uint32_t kSeeZip64 = 0xFFFFFFFF;
constexpr uint16_t kZip64Extra = 1;
constexpr uint16_t kZip64Version = 45;
constexpr int64_t kZipPieceBytes = 64 << 10;

[[noreturn]] void damaged_zip(const char* what) { fail("the zip archive is truncated or damaged: {}", what); }

std::string_view part_at(std::string_view record, int64_t offset, int64_t count) {
  if (offset + count > std::ssize(record)) damaged_zip("a record ends early");
  return record.substr(offset, count);
}

int64_t number_at(std::string_view record, int64_t offset, int64_t width) {
  int64_t value = 0;
  std::memcpy(&value, part_at(record, offset, width).data(), width);
  if (value < 0 || value > int64_t{1} << 60) damaged_zip("a size is impossible");
  return value;
}

/// Each number in as many bytes as its type has.
template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
  return bytes;
}

uint32_t crc_of(std::string_view bytes, uint32_t so_far) {
  return bytes.empty() ? so_far : crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string read_directory(const File& file) {
  const int64_t tail_bytes = std::min(file.size_bytes(), kEnd64LocatorBytes + kDirectoryEndBytes + 0xFFFF);
  const std::string tail = file.read(file.size_bytes() - tail_bytes, tail_bytes);
  const size_t end =
      tail_bytes < kDirectoryEndBytes ? std::string::npos : tail.rfind(kDirectoryEnd, tail_bytes - kDirectoryEndBytes);
  if (end == std::string::npos) damaged_zip("its directory is missing");
  const int64_t locator = static_cast<int64_t>(end) - kEnd64LocatorBytes;
  if (locator < 0 || part_at(tail, locator, 4) != kEnd64Locator) {
    return file.read(number_at(tail, end + 16, 4), number_at(tail, end + 12, 4));
  }
  const std::string end64 = file.read(number_at(tail, locator + 8, 8), kDirectoryEnd64Bytes);
  if (!end64.starts_with(kDirectoryEnd64)) damaged_zip("its zip64 directory is missing");
  return file.read(number_at(end64, 48, 8), number_at(end64, 40, 8));
}

void read_zip64_sizes(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    const std::string_view body = part_at(extra, 4, number_at(extra, 2, 2));
    if (number_at(extra, 0, 2) == kZip64Extra) {
      int64_t taken = 0;
      for (int64_t* field : {&member.size_bytes, &member.stored_bytes, &member.offset_bytes}) {
        if (*field == kSeeZip64) *field = number_at(body, 8 * taken++, 8);
      }
    }
    extra.remove_prefix(4 + body.size());
  }
}

class Inflater {
 public:
  Inflater() {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  void feed(std::string& input, const std::function<void(std::string_view)>& sink) {
    stream_.next_in = reinterpret_cast<Bytef*>(input.data());
    stream_.avail_in = input.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
      stream_.avail_out = output_.size();
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) damaged_zip("a member does not unpack");
      sink({output_.data(), output_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

 private:
  z_stream stream_{};
  std::string output_ = std::string(kZipPieceBytes, '\0');
};

}  // namespace

std::vector<ZipMember> list_zip(const File& file) {
  std::vector<ZipMember> members;
  const std::string directory = read_directory(file);
  int64_t stored_bytes = 0;
  for (std::string_view rest = directory; !rest.empty();) {
    if (!rest.starts_with(kDirectoryEntry)) damaged_zip("its directory has a bad entry");
    const std::string_view name = part_at(rest, kDirectoryEntryBytes, number_at(rest, 28, 2));
    const std::string_view extra = part_at(rest, kDirectoryEntryBytes + name.size(), number_at(rest, 30, 2));
    ZipMember member{.name = std::string(name),
                     .method = number_at(rest, 10, 2),
                     .encrypted = (number_at(rest, 8, 2) & 1) != 0,
                     .crc = static_cast<uint32_t>(number_at(rest, 16, 4)),
                     .offset_bytes = number_at(rest, 42, 4),
                     .stored_bytes = number_at(rest, 20, 4),
                     .size_bytes = number_at(rest, 24, 4)};
    read_zip64_sizes(extra, member);
    // The local header has an extra field of its own, and its sizes may be placeholders.
    const std::string local = file.read(member.offset_bytes, kLocalHeaderBytes);
    if (!local.starts_with(kLocalHeader)) damaged_zip("a member is not where the directory says");
    member.offset_bytes += kLocalHeaderBytes + number_at(local, 26, 2) + number_at(local, 28, 2);
    // Members that overlap would let a small file take any time to read.
    stored_bytes += member.stored_bytes;
    if (stored_bytes > file.size_bytes()) damaged_zip("its members are larger than the file");
    members.push_back(std::move(member));
    rest.remove_prefix(
        part_at(rest, 0, kDirectoryEntryBytes + name.size() + extra.size() + number_at(rest, 32, 2)).size());
  }
  return members;
}

void unpack(const File& file, const ZipMember& member, const std::function<void(std::string_view)>& sink) {
  if (member.encrypted) fail(ErrorKind::Unsupported, "it is encrypted");
  if (member.method != 0 && member.method != Z_DEFLATED) {
    fail(ErrorKind::Unsupported, "it is packed by zip method {}; save it with NumPy", member.method);
  }
  uint32_t crc = 0;
  int64_t size_bytes = 0;
  const auto take = [&](std::string_view piece) {
    size_bytes += std::ssize(piece);
    if (size_bytes > member.size_bytes) damaged_zip("a member is larger than the directory says");
    crc = crc_of(piece, crc);
    sink(piece);
  };
  std::optional<Inflater> inflater;
  if (member.method == Z_DEFLATED) inflater.emplace();
  for (int64_t done = 0; done < member.stored_bytes; done += kZipPieceBytes) {
    std::string piece = file.read(member.offset_bytes + done, std::min(kZipPieceBytes, member.stored_bytes - done));
    inflater ? inflater->feed(piece, take) : take(piece);
  }
  if (size_bytes != member.size_bytes || crc != member.crc) damaged_zip("a member's CRC does not match");
}

void ZipWriter::write(std::string_view bytes) {
  file_.write(bytes);
  size_bytes_ += bytes.size();
}

// Every record takes its zip64 form, so that there is one path for all sizes.
void ZipWriter::add(const std::string& name, std::string_view header, std::string_view body) {
  constexpr uint16_t kNone = 0;
  constexpr uint16_t kUtf8Names = 1 << 11;
  constexpr uint16_t kFirstDay = 0x21;  // 1 January 1980, so that equal arrays give equal files
  if (name.size() > 0xFFFF) fail(ErrorKind::Limit, "a name of {} bytes is too long for an npz file", name.size());
  const uint64_t size = header.size() + body.size();
  const std::string common = packed(kZip64Version, kUtf8Names, kNone, kNone, kFirstDay, crc_of(body, crc_of(header, 0)),
                                    kSeeZip64, kSeeZip64, static_cast<uint16_t>(name.size()));
  directory_ += std::string(kDirectoryEntry) + packed(kZip64Version) + common +
                packed(uint16_t{28}, kNone, kNone, kNone, uint32_t{0}, kSeeZip64) + name +
                packed(kZip64Extra, uint16_t{24}, size, size, size_bytes_);
  ++members_;
  write(std::string(kLocalHeader) + common + packed(uint16_t{20}) + name +
        packed(kZip64Extra, uint16_t{16}, size, size));
  write(header);
  write(body);
}

void ZipWriter::commit() {
  const uint64_t start = size_bytes_;
  const uint64_t length = directory_.size();
  write(directory_);
  if (members_ > 0) {  // NumPy knows an empty archive by its plain end record
    write(std::string(kDirectoryEnd64) +
          packed(uint64_t{kDirectoryEnd64Bytes - 12}, kZip64Version, kZip64Version, uint64_t{0}, members_, members_,
                 length, start) +
          std::string(kEnd64Locator) + packed(uint32_t{0}, start + length, uint32_t{1}));
  }
  const auto count = static_cast<uint16_t>(std::min<uint64_t>(members_, 0xFFFF));
  const auto capped = [](uint64_t value) { return static_cast<uint32_t>(std::min<uint64_t>(value, kSeeZip64)); };
  write(std::string(kDirectoryEnd) + packed(uint32_t{0}, count, count, capped(length), capped(start), uint16_t{0}));
  file_.commit();
}

}  // namespace regio::data
