#include "array_file.hpp"

#include <algorithm>

#include "fail.hpp"
#include "zip.hpp"

namespace regio::data {
namespace {

enum class ArrayFormat { Unknown, Npy, Npz, Safetensors };

ArrayFormat array_format_of(const File& file) {
  const std::string start = file.start(9);
  if (start.starts_with(kNpyMagic)) return ArrayFormat::Npy;
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return ArrayFormat::Npz;
  if (start.size() == 9 && start.ends_with(std::string_view("\0\0\0\0{", 5))) return ArrayFormat::Safetensors;
  return ArrayFormat::Unknown;
}

StoredArray open_npy(const std::shared_ptr<const File>& file, int64_t offset_bytes, int64_t size_bytes,
                     const Options& options) {
  const NpyHeader header = read_npy_header(*file, offset_bytes);
  const int64_t needed = array_bytes(header.type, header.shape);
  if (needed > size_bytes - header.size_bytes) {
    fail("it is truncated: {} {} needs {} bytes, but only {} follow", to_string(header.type), to_string(header.shape),
         needed, size_bytes - header.size_bytes);
  }
  return {header, file, offset_bytes + header.size_bytes, options.scratch_directory};
}

StoredArrays open_npz(const std::shared_ptr<const File>& file, const Options& options) {
  StoredArrays arrays;
  std::shared_ptr<File> unpacked;
  const std::vector<ZipMember> members = list_zip(*file);
  bool holds_npy = false;
  for (const ZipMember& member : members) {
    if (!member.name.ends_with(".npy") || member.name.starts_with("__MACOSX/")) continue;
    const std::string name = member.name.substr(0, member.name.size() - 4);
    holds_npy = true;
    if (std::count(options.ignored.begin(), options.ignored.end(), name) > 0) continue;  // it may hold strings
    if (arrays.contains(name)) fail("it holds two arrays called \"{}\"", name);
    within(fmt::format("array \"{}\"", name), [&] {
      if (member.method == 0) {
        unpack(*file, member, [](std::string_view) {});  // for its CRC
        arrays.emplace(name, open_npy(file, member.offset_bytes, member.size_bytes, options));
        return;
      }
      if (member.size_bytes > options.max_array_bytes) {
        fail(ErrorKind::Limit, "it unpacks to {} bytes, over the limit of {}", member.size_bytes,
             options.max_array_bytes);
      }
      if (!unpacked) unpacked = File::scratch(options.scratch_directory);
      const int64_t start = unpacked->size_bytes();
      unpack(*file, member, [&](std::string_view piece) { unpacked->append(piece.data(), std::ssize(piece)); });
      arrays.emplace(name, open_npy(unpacked, start, member.size_bytes, options));
    });
  }
  if (!holds_npy && !members.empty()) {
    fail("it is a zip archive without NumPy arrays. Unpack it if it holds images; export a spreadsheet as CSV");
  }
  return arrays;
}

}  // namespace

bool holds_arrays(const File& file) { return array_format_of(file) != ArrayFormat::Unknown; }

StoredArrays open_arrays(const std::shared_ptr<const File>& file, const Options& options) {
  const ArrayFormat format = array_format_of(*file);
  StoredArrays arrays;
  if (format == ArrayFormat::Safetensors) {
    for (const StoredTensor& tensor : index_safetensors(file->name()).tensors) {
      arrays.emplace(tensor.name, StoredArray({tensor.type, tensor.shape}, file, tensor.offset_bytes, ""));
    }
    return arrays;
  }
  return within(file->name(), [&] {
    if (format == ArrayFormat::Npz) return open_npz(file, options);
    if (file->size_bytes() == 0) fail("the file is empty");
    if (file->start(32).starts_with("version https://git-lfs")) fail("it is a Git LFS pointer. Run `git lfs pull`");
    if (format == ArrayFormat::Unknown) fail("it is not an npz, npy or safetensors file");
    return StoredArrays{{"arr_0", open_npy(file, 0, file->size_bytes(), options)}};
  });
}

Tensors read_arrays(const std::string& path) {
  Tensors tensors;
  for (const auto& [name, array] : open_arrays(File::open(path), {})) tensors[name] = array.read_all();
  return tensors;
}

void write_npz(const std::string& path, const Tensors& arrays) {
  ZipWriter zip(path);
  for (const auto& [name, array] : arrays) {
    const Tensor stored = array.dtype() == DType::BFloat16 ? array.cast(DType::Float32) : array;
    zip.add(name + ".npy", npy_header(stored.dtype(), stored.shape()),
            {reinterpret_cast<const char*>(stored.data()), static_cast<size_t>(stored.size_bytes())});
  }
  zip.commit();
}

}  // namespace regio::data
