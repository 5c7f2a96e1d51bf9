#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/os/directory.hpp"
#include "regio/error.hpp"
#include "regio/files.hpp"
#include "schema/checkpoint.hpp"
#include "schema/checksum.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/failing_calls.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return proto::raw<uint64_t>({header.size()}) + header + data;
}

PendingTensors sample_state() {
  return {pending("flag", Tensor::of<bool>({3}, {true, false, true})),
          pending("w/0", Tensor::of<float>({2}, {1.5, -2})), pending("step", Tensor::of<int64_t>({}, {7}))};
}

void check_sample_state(const TensorFile& file) {
  CHECK(file.tensors.size() == 3);
  CHECK(file.tensors.at("w/0").to_vector<float>() == std::vector<float>{1.5, -2});
  CHECK(file.tensors.at("flag").to_vector<int>() == std::vector{1, 0, 1});
  CHECK(file.tensors.at("step").shape().empty());
  CHECK(file.tensors.at("step").values<int64_t>()[0] == 7);
  CHECK(file.metadata == Metadata{{"note", "\"a\"\n\\é"}});
}

TEST_CASE("The checksum is CRC-64/XZ, in one piece or in many", "[storage]") {
  CHECK(checksum("123456789") == 0x995DC9BBDF1939FA);
  CHECK(checksum("456789", checksum("123")) == 0x995DC9BBDF1939FA);
}

TEST_CASE("Whichever write, sync, close or rename fails, one whole file remains", "[storage]") {
  const Folder folder;
  const CheckpointDirectory checkpoints(folder.path());
  const std::string path = folder / "checkpoint.safetensors";
  const PendingTensors tensors{pending("w", Tensor(DType::Float32, {20'000}))};
  const std::string empty_model = proto::model("");
  const OnnxModel model = read_onnx_buffer(std::as_bytes(std::span(empty_model)));
  const std::function<void()> savers[] = {[&] { checkpoints.save(tensors, {}); },
                                          [&] { write_safetensors(path, tensors, {}); },
                                          [&] { write_onnx(*model.source, {tensors}, path); }};
  const auto files_at_start = open_files();

  for (const auto& save : savers) {
    call_log = CallLog{};
    save();
    const std::string calls = call_log->letters;
    const std::string whole = contents_of(path);
    const std::set<std::string> names = folder.names();
    REQUIRE(names.size() == (kIsPosix ? 1 : 2));            // on Windows, the lock is a file
    REQUIRE(calls.ends_with(kIsPosix ? "wscrs" : "wscr"));  // the rename of Windows syncs by itself
    for (size_t call = calls.find('w') + 1; call <= calls.size(); ++call) {
      CAPTURE(calls, call);
      folder.write("checkpoint.safetensors", "earlier");
      call_log = CallLog{call};
      CHECK_THROWS_WITH(save(), mentions(kFullDisk) && mentions(folder.path()));
      call_log.reset();
      CHECK(contents_of(path) == (call > calls.rfind('r') + 1 ? whole : "earlier"));
      CHECK(folder.names() == names);
    }
  }
  CHECK(open_files() == files_at_start);
}

TEST_CASE("An output file is checked without a trace", "[storage]") {
  const Folder folder;
  OutputFile::check_writable(folder / "new");
  CHECK(folder.names().empty());
  CHECK_THROWS_WITH(OutputFile::check_writable(folder / "absent/new"), mentions("absent/new"));
  CHECK_THROWS_WITH(OutputFile::check_writable(folder.path()), mentions("directory"));
}

void replace(const std::string& path, std::string_view bytes = "new") {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

TEST_CASE("A file that is mapped or open is replaced, and its readers keep the earlier bytes", "[storage]") {
  const Folder folder;
  const std::string path = folder.write("model", "first");
  {
    const FileBytes mapped = FileBytes::map(path);
    replace(path, "second");
    const std::shared_ptr<File> opened = File::open(path);
    replace(path, "third");
    CHECK(contents_of(path) == "third");
    CHECK(mapped.bytes() == "first");
    CHECK_NOTHROW(mapped.require_unchanged());
    CHECK(opened->start(10) == "second");
  }
  CHECK(folder.names() == std::set<std::string>{"model"});
}

TEST_CASE("A scratch file passes 4 GiB, knows its disk, and leaves nothing", "[storage]") {
  const Folder folder;
  {
    const std::shared_ptr<File> file = File::scratch(folder.path());
    CHECK(file->free_bytes() > 0);
    constexpr int64_t kFar = (int64_t{1} << 32) + 70'001;  // a hole takes no room
    file->write(0, "near", 4);
    file->write(kFar, "far", 3);
    CHECK(file->read(kFar, 3) == "far");
    CHECK(FileBytes::map(file->descriptor(), kFar, 3, "scratch").bytes() == "far");
    CHECK(file->start(4) == "near");
  }
  CHECK(folder.names().empty());
}

TEST_CASE("A path may be longer than the 260 characters of Windows", "[storage]") {
  const Folder folder;
  const std::string directory = folder / (std::string(150, 'a') + "/" + std::string(150, 'b'));
  create_directories(directory, "it");
  replace(directory + "/file", "first");
  replace(directory + "/file", "second");
  CHECK(File::open(directory + "/file")->start(10) == "second");
}

#ifdef _WIN32
TEST_CASE("Paths may have backslashes and name devices, and must be UTF-8", "[storage]") {
  const Folder folder;
  folder.write("in/file", "old");
  replace(to_path(folder / "in/file").make_preferred().string());
  CHECK(contents_of(folder / "in/file") == "new");
  CHECK_NOTHROW(replace("NUL"));
  CHECK_THROWS_WITH(File::open(folder / "caf\xE9"), mentions("not UTF-8"));
  const std::pair<std::string, std::string> places[] = {
      {"a", "."}, {"C:a", "C:."}, {"C:\\a", "C:\\."}, {"\\a", "\\."}, {"C:/b\\a", "C:/b"}, {"\\\\h\\s\\a", "\\\\h\\s"}};
  for (const auto& [path, directory] : places) {
    CHECK(directory_of(path) == directory);
    CHECK(file_name_of(path) == "a");
  }
}
#else
TEST_CASE("An output file keeps an earlier file's mode, and a pipe stays one", "[storage]") {
  const Folder folder;
  REQUIRE(chmod(folder.write("private", "old").c_str(), 0600) == 0);
  replace(folder / "private");
  CHECK(std::filesystem::status(folder / "private").permissions() == std::filesystem::perms(0600));

  REQUIRE(mkfifo((folder / "pipe").c_str(), 0600) == 0);
  const Descriptor reader(open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  replace(folder / "pipe");
  char received[8] = {};
  CHECK(read(reader.number(), received, 7) == 3);
  CHECK(std::filesystem::is_fifo(folder / "pipe"));
}

TEST_CASE("An output file is written through links, which stay", "[storage]") {
  const Folder folder;
  folder.write("store/old", "old");
  std::filesystem::create_symlink("store/old", folder / "link");
  std::filesystem::create_symlink(folder / "link", folder / "chain");
  std::filesystem::create_symlink("store/new", folder / "dangling");
  std::filesystem::create_symlink("circle", folder / "circle");
  for (const auto& [link, target] : {std::pair("chain", "store/old"), std::pair("dangling", "store/new")}) {
    OutputFile file(folder / link);
    file.write("fresh");
    file.commit();
    CHECK(std::filesystem::is_symlink(folder / link));
    CHECK(contents_of(folder / target) == "fresh");
  }
  CHECK_THROWS_WITH(OutputFile::check_writable(folder / "circle"), mentions("circle"));
}
#endif

TEST_CASE("safetensors files round-trip, aligned", "[storage]") {
  const Folder folder;
  write_safetensors(folder / "a", sample_state(), {{"note", "\"a\"\n\\é"}});
  check_sample_state(read_safetensors(folder.write("a.safetensors", contents_of(folder / "a"))));
  for (const StoredTensor& tensor : index_safetensors(folder / "a").tensors) {
    CHECK(tensor.offset_bytes % element_bytes(tensor.type) == 0);
  }
}

TEST_CASE("safetensors headers of other writers are read, and bad ones refused", "[storage]") {
  const Folder folder;
  const auto load = [&](const std::string& header, const std::string& data) {
    return read_safetensors(folder.write("a.safetensors", safetensors_bytes(header, data))).tensors;
  };
  const Tensors read =
      load(R"({"b\u00e9\ud83d\ude00" : {"data_offsets":[1, 5],"shape":[],"dtype":"F32","x":[{"y":-1e3},null]},
      "none":{"dtype":"I64","shape":[0,2],"data_offsets":[1,1]}, "a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}  )",
           "\7" + proto::raw<float>({2.5}));
  CHECK(read.at("bé😀").values<float>()[0] == 2.5F);
  CHECK(read.at("a").values<uint8_t>()[0] == 7);
  CHECK(read.at("none").shape() == Shape{0, 2});

  const std::string one = R"({"dtype":"U8","shape":[1],"data_offsets":[0,1]})";
  CHECK_THROWS_WITH(load("{\"a\":" + one + ",\"a\":" + one + "}", "x"), mentions("twice"));
  CHECK_THROWS_WITH(load("{\"a\":" + one + ",\"b\":" + one + "}", "xy"), mentions("overlaps"));
  CHECK_THROWS_WITH(load("{\"a\":" + one + "}", ""), mentions("truncated"));
  CHECK_THROWS_WITH(load("{\"a\":" + one + "}", "xy"), mentions("damaged"));
  CHECK_THROWS_WITH(load(R"({"a":{"dtype":"F32","shape":[2],"data_offsets":[0,1]}})", "x"), mentions("do not fit"));
  CHECK_THROWS_WITH(load(R"({"a":{"dtype":"F8_E5M2","shape":[],"data_offsets":[0,1]}})", "x"), mentions("F8_E5M2"));
  CHECK_THROWS_WITH(load(R"({"a":{"shape":[-1]}})", ""), mentions("-1"));
  const auto of_rank = [](size_t rank) {
    return R"({"a":{"dtype":"U8","data_offsets":[0,1],"shape":)" + to_string(Shape(rank, 1)) + "}}";
  };
  CHECK_NOTHROW(load(of_rank(16), "x"));
  CHECK_THROWS_WITH(load(of_rank(17), "x"), mentions("limit of 16"));
  const auto nested = [&](size_t depth) {
    return "{\"a\":{\"x\":" + std::string(depth - 2, '[') + std::string(depth - 2, ']') + "," + one.substr(1) + "}";
  };
  CHECK_NOTHROW(load(nested(64), "x"));
  CHECK_THROWS_WITH(load(nested(65), "x"), mentions("limit of 64"));
  CHECK_THROWS_WITH(read_safetensors(folder.write("b", proto::raw<uint64_t>({100'000'000}) + "{")),
                    mentions("truncated"));
  CHECK_THROWS_WITH(read_safetensors(folder.write("b", proto::raw<uint64_t>({100'000'001}) + "{")), mentions("limit"));
}

TEST_CASE("A checkpoint directory is created, locked and cleaned", "[storage]") {
  const Folder folder;
  const std::string directory = folder / "a/b";
  {
    const CheckpointDirectory first(directory);
    CHECK_FALSE(first.load());
    CHECK_THROWS_WITH(CheckpointDirectory(directory), mentions("another run"));
    first.save(sample_state(), {{"note", "\"a\"\n\\é"}});
  }
  const std::string partial = folder.write("a/b/.regio-partial-1-0", "left by a killed run");
  check_sample_state(CheckpointDirectory(directory).load().value());
  CHECK_FALSE(std::filesystem::exists(to_path(partial)));
  CHECK_THROWS_WITH(CheckpointDirectory(folder.write("file", "")), mentions("checkpoint directory"));
}

TEST_CASE("A checkpoint of version 1 loads, but not with any byte changed or missing", "[storage]") {
  const Folder folder;
  const CheckpointDirectory checkpoints(folder.path());
  const auto load = [&](const std::string& bytes) {
    folder.write("checkpoint.safetensors", bytes);
    return checkpoints.load().value();
  };
  const std::string good = contents_of(SCHEMA_FIXTURES "checkpoint-v1.safetensors");
  check_sample_state(load(good));
  for (size_t at = 0; at < good.size(); ++at) {
    std::string changed = good;
    changed[at] ^= 1;
    CHECK_THROWS_WITH(load(changed), mentions("checksum"));
    CHECK_THROWS_WITH(load(good.substr(0, at)), mentions("checksum"));
  }
  std::string later = good.substr(0, good.size() - 8);
  later[later.find("version\":\"1") + 10] = '2';
  CHECK_THROWS_WITH(load(later + proto::raw<uint64_t>({checksum(later)})), mentions("version \"2\""));
}

}  // namespace
}  // namespace regio::test
