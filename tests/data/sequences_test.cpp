#include "examples.hpp"

namespace regio::test {
namespace {

std::string recording_of(int steps, const std::string& header = "time,a,b\n") {
  std::string table = header;
  for (int step = 1; step <= steps; ++step) table += "0," + std::to_string(step) + ",-1\n";
  return table;
}

Batch read_rows(Dataset& examples, const std::vector<int64_t>& rows) { return examples.read(rows, std::nullopt); }

TEST_CASE("Recordings are padded to a bucket, with their mask and lengths", "[sequences]") {
  const Folder folder;
  folder.write("run/0.csv", recording_of(2));
  folder.write("run/1.csv", recording_of(3, "time,b,a\n"));
  folder.write("walk/0.csv", recording_of(40));
  const std::string ports = proto::input("x", {-1, -1, 2}) + proto::input("Mask", {-1, -1}, proto::kInt64) +
                            proto::input("x_lens", {-1}, proto::kInt64);
  const auto examples = data::open_dataset(folder.path(), model_with(ports), {.ignored = {"time"}});
  CHECK(examples->length(1) == 3);
  const Batch batch = read_rows(*examples, {1, 0});
  const Tensor& x = batch.inputs.at("x");
  REQUIRE(x.shape() == Shape{2, 16, 2});
  Numbers swapped{-1, 1, -1, 2, -1, 3};
  swapped.resize(32);
  CHECK(numbers_of(x.rows(0, 1)) == swapped);
  Numbers mask{1, 1};
  mask.resize(16);
  CHECK(numbers_of(batch.inputs.at("Mask").rows(1, 2)) == mask);
  CHECK(numbers_of(batch.inputs.at("x_lens")) == Numbers{3, 2});
  CHECK(read_rows(*examples, {2}).inputs.at("x").shape() == Shape{1, 40, 2});

  const auto lone = data::open_unlabelled(folder / "run/0.csv", model_with(ports, examples->metadata()));
  CHECK(numbers_of(read_all(*lone).inputs.at("x")) == Numbers{1, -1, 2, -1});
}

TEST_CASE("Recordings are read in the encoding that is named", "[sequences]") {
  const Folder folder;
  folder.write("run/0.csv", recording_of(2, "\xE2\xF0\xE5\xEC\xFF,a,b\n"));
  const Model model = model_with(proto::input("x", {-1, -1, 2}));
  const auto examples = data::open_dataset(folder.path(), model, {.ignored = {"время"}, .encoding = "windows-1251"});
  CHECK(numbers_of(read_all(*examples).inputs.at("x")) == Numbers{1, -1, 2, -1});
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model),
                    mentions("0.csv: line 1 ") && mentions("data::Options::encoding"));
}

TEST_CASE("Arrays as recordings may have their steps last", "[sequences]") {
  const Folder folder;
  const auto save = [&](const std::string& name, const Tensor& array) {
    data::write_npz(folder.write(name, ""), {{"x", array}});
  };
  save("a/0.npy", Tensor::of<double>({2, 1}, {1, 2}));
  save("b/0.npy", Tensor::of<float>({2, 2}, {3, 4, 5, 6}));
  const auto open = [&] { return data::open_dataset(folder.path(), model_with(proto::input("x", {-1, 2, -1}))); };
  CHECK(numbers_of(read_all(*open()).inputs.at("x")) == Numbers{1, 0, 2, 0, 3, 4, 5, 6});
  CHECK(numbers_of(open()->read_unpadded(Shape{0}, std::nullopt).inputs.at("x")) == Numbers{1, 2});
  save("b/1.npy", Tensor(DType::Float32, {5, 2}));
  CHECK_THROWS_WITH(open(), mentions("1.npy") && mentions("[5, 2]"));
}

TEST_CASE("Padded arrays keep the steps that a batch needs", "[sequences]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, -1, 1}) + proto::output("x", {-1, -1, 1}));
  const auto open = [&](int64_t second_length) {
    data::write_npz(folder / "a.npz", {{"values", Tensor::of({2, 40, 1}, counting(80))},
                                       {"labels", Tensor::of({2, 40}, counting(80))},
                                       {"steps", Tensor::of<int64_t>({2}, {3, second_length})}});
    return data::open_dataset(folder / "a.npz", model, {.lengths = "steps"});
  };
  const auto examples = open(17);
  CHECK(examples->length(1) == 17);
  const Batch first = read_rows(*examples, {0});
  CHECK(first.inputs.size() == 1);
  CHECK(numbers_of(first.inputs.at("values")) == counting(16));
  CHECK(numbers_of(first.labels) == counting(16));
  const Batch unpadded = examples->read_unpadded(Shape{0}, std::nullopt);
  CHECK(numbers_of(unpadded.inputs.at("values")) == counting(3));
  CHECK(numbers_of(unpadded.labels) == counting(3));
  const Batch both = read_all(*examples);
  CHECK(both.labels.shape() == Shape{2, 32});
  CHECK(numbers_of(both.inputs.at("values"))[32] == 40);
  CHECK_THROWS_WITH(open(41), mentions("row 1"));
}

}  // namespace
}  // namespace regio::test
