#include "examples.hpp"

namespace regio::test {
namespace {

std::string npy(const std::string& dict, const std::string& elements, char version = 1) {
  const std::string length = proto::raw<uint32_t>({static_cast<uint32_t>(dict.size())}).substr(0, version == 1 ? 2 : 4);
  return std::string("\x93NUMPY") + version + '\0' + length + dict + elements;
}

std::string npy_dict(const std::string& type, const std::string& shape, const std::string& fortran = "False") {
  return "{'descr': " + type + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
}

std::string as_utf16(const std::u16string& text, bool big_endian) {
  std::string bytes = proto::raw(std::vector(text.begin(), text.end()));
  for (size_t at = 0; big_endian && at < bytes.size(); at += 2) std::swap(bytes[at], bytes[at + 1]);
  return bytes;
}

TEST_CASE("Archives from NumPy are read whole and by shuffled rows", "[arrays]") {
  const Folder folder;
  for (const std::string name : {"stored.npz", "compressed.npz", "zip64.npz"}) {
    CAPTURE(name);
    const std::string path = folder.write(name, contents_of(DATA_FIXTURES + name));
    const Tensor x = data::read_arrays(path).at("x");
    CHECK(x.shape() == Shape{4, 3, 2});
    CHECK(numbers_of(x) == counting(24));
    const auto examples = data::open_dataset(path, model_with(""));
    const Batch batch = examples->read(std::vector<int64_t>{3, 0, 1}, std::nullopt);
    CHECK(batch.inputs.size() == 1);
    CHECK(numbers_of(batch.inputs.at("x").rows(0, 2)) == Numbers{18, 19, 20, 21, 22, 23, 0, 1, 2, 3, 4, 5});
    CHECK(numbers_of(batch.labels) == Numbers{3, 0, 1});
    CHECK_THROWS_WITH(examples->read(std::vector<int64_t>{4}, std::nullopt), mentions("row 4"));
  }
}

TEST_CASE("A damaged archive is refused", "[arrays]") {
  const Folder folder;
  const std::string good = contents_of(DATA_FIXTURES "stored.npz");
  for (size_t length = 0; length < good.size(); length += 7) {
    CHECK_THROWS_WITH(data::read_arrays(folder.write("cut.npz", good.substr(0, length))), mentions("cut.npz"));
  }
  std::string changed = good;
  changed[200] ^= 1;
  CHECK_THROWS_WITH(data::read_arrays(folder.write("a.npz", changed)), mentions("CRC"));

  data::Options options{.max_array_bytes = 128 + 24 * 8};
  CHECK_NOTHROW(data::open_dataset(DATA_FIXTURES "compressed.npz", model_with(""), options));
  --options.max_array_bytes;
  CHECK_THROWS_WITH(data::open_dataset(DATA_FIXTURES "compressed.npz", model_with(""), options), mentions("limit"));
}

TEST_CASE("npy headers are read in every form", "[arrays]") {
  const Folder folder;
  const auto load = [&](const std::string& bytes) {
    return data::read_arrays(folder.write("a.npy", bytes)).at("arr_0");
  };
  CHECK(numbers_of(load(npy("{'shape':(2L,),\"descr\":\">i2\",'fortran_order':False}", "\1\2\xff\xfe", 2))) ==
        Numbers{258, -2});
  CHECK(numbers_of(load(npy(npy_dict("'|b1'", "()"), "\5", 3))) == Numbers{1});
  CHECK(load(npy(npy_dict("'<f4'", "(0, 3)", "True"), "")).shape() == Shape{0, 3});

  std::vector<int32_t> by_columns(300 * 259);  // larger than a tile both ways
  for (int k = 0; k < 300 * 259; ++k) by_columns[k] = k % 300 * 259 + k / 300;
  CHECK(
      (numbers_of(load(npy(npy_dict("'<i4'", "(300, 259)", "True"), proto::raw(by_columns)))) == counting(300 * 259)));

  std::string longest = npy_dict("'|u1'", "()");
  longest.resize(65536, ' ');
  CHECK_NOTHROW(load(npy(longest, "x", 2)));
  CHECK_THROWS_WITH(load(npy(longest + " ", "x", 2)), mentions("limit"));
  const std::string sixteen = "(1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,";
  CHECK(load(npy(npy_dict("'|u1'", sixteen + ")"), "x")).rank() == 16);
  CHECK_THROWS_WITH(load(npy(npy_dict("'|u1'", sixteen + "1)"), "x")), mentions("limit of 16"));
  CHECK_THROWS_WITH(load(npy(npy_dict("'|O'", "(1,)"), "")), mentions("pickle"));
  CHECK_THROWS_WITH(load(npy(npy_dict("'<U3'", "(1,)"), "")), mentions("strings"));
  CHECK_THROWS_WITH(load(npy(npy_dict("[('a', '<f4')]", "(1,)"), "")), mentions("record"));
  CHECK_THROWS_WITH(load(npy(npy_dict("'<f4'", "(1000000000,)"), "abcd")), mentions("truncated"));
  CHECK_THROWS_WITH(load(npy(npy_dict("'<f4'", "(-1,)"), "")), mentions("negative"));
}

TEST_CASE("Written archives keep names, types and shapes", "[arrays]") {
  const Folder folder;
  const Tensor pair = Tensor::of<float>({1, 2}, {1, -2});
  data::write_npz(folder / "a.npz", {{"/a/b:0", pair},
                                     {"empty", Tensor(DType::Bool, {0, 2})},
                                     {"brain", pair.cast(DType::BFloat16)},
                                     {"scalar", Tensor::of<int64_t>({}, {9})}});
  const Tensors read = data::read_arrays(folder.write("b.npz", contents_of(folder / "a.npz")));
  CHECK(numbers_of(read.at("/a/b:0")) == Numbers{1, -2});
  CHECK(read.at("brain").values<float>()[1] == -2);
  CHECK(read.at("empty").shape() == Shape{0, 2});
  CHECK(read.at("scalar").shape().empty());
  data::write_npz(folder / "a.npz", {});
  CHECK(data::read_arrays(folder / "a.npz").empty());
}

TEST_CASE("An array data set needs labels and equal counts", "[arrays]") {
  const Folder folder;
  const auto open = [&](const Tensors& arrays, const std::string& label = "") {
    data::write_npz(folder / "a.npz", arrays);
    return data::open_dataset(folder / "a.npz", model_with(""), {.label = label});
  };
  const auto rows = [](int64_t count) { return Tensor(DType::Int64, {count}); };
  CHECK_THROWS_WITH(open({{"x", rows(2)}, {"y", rows(2)}}), mentions("no array \"labels\""));
  CHECK(open({{"x", rows(2)}, {"y", rows(2)}}, "y")->size() == 2);
  CHECK_THROWS_WITH(open({{"x", rows(2)}, {"labels", rows(3)}}), mentions("\"labels\" has 3 rows"));
  CHECK_THROWS_WITH(open({{"x", rows(0)}, {"labels", rows(0)}}), mentions("no examples"));
}

TEST_CASE("An array of strings can be left out", "[arrays]") {
  CHECK_THROWS_WITH(data::open_dataset(DATA_FIXTURES "named.npz", model_with("")), mentions("data::Options::ignored"));
  const auto examples = data::open_dataset(DATA_FIXTURES "named.npz", model_with(""), {.ignored = {"names"}});
  CHECK(numbers_of(read_all(*examples).labels) == Numbers{0, 1});
}

TEST_CASE("An array data set is not held in memory", "[arrays][large]") {
  const Folder folder;
  data::write_npz(folder / "a.npz",
                  {{"x", Tensor(DType::UInt8, {128, 256 << 10})}, {"labels", Tensor(DType::Int64, {128})}});
  const int64_t start = resident_bytes();
  const auto large = data::open_dataset(folder / "a.npz", model_with(""));
  for (int64_t row = 0; row < 128; ++row) large->read({&row, 1}, std::nullopt);
  CHECK(resident_bytes() - start < 16 << 20);
}

TEST_CASE("A safetensors file is a data set", "[arrays]") {
  const Folder folder;
  const std::string header =
      R"({"x":{"dtype":"F32","shape":[2,1],"data_offsets":[2,10]},"labels":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}})";
  const std::string bytes = proto::raw<uint64_t>({header.size()}) + header + "\1\2" + proto::raw<float>({5, 6});
  const Batch batch = read_all(*data::open_dataset(folder.write("a.safetensors", bytes), model_with("")));
  CHECK(numbers_of(batch.inputs.at("x")) == Numbers{5, 6});
  CHECK(numbers_of(batch.labels) == Numbers{1, 2});
}

TEST_CASE("A table reads the same however it was saved", "[csv]") {
  const Folder folder;
  const std::u16string wide = u"a\tb\tlabel\r\n1.5\t-2\tthé\r\n0.25\t1000\tcat\r\n3\t4\tthé\r\n";
  const std::string tables[] = {
      "a,b,label\n1.5,-2,thé\n0.25,1000,cat\n3,4,thé\n",
      "\uFEFFa,b,Label\r\n1.5,-2,thé\r\n0.25,1000,cat\r\n3,4,thé",
      "a,b,label\r1.5,-2,thé\r0.25,1000,cat\r3,4,thé\r",
      "\"a, \"\"x\"\"\",\"b\nb\",label\n\"1.5\", -2 , \"thé\"\n.25,+1e3,cat \n3.,4,thé\n",
      ",a,b,label\n0,1.5,-2,thé\n1,0.25,1000,cat\n2,3,4,thé\n",
      "a;b;label\n1,5;-2;thé\n0,25;1000;cat\n3;4;thé\n",
      "a,b,label\n\"1,5\",−2,thé\n\"0,25\",1000,cat\n3,4,thé\n",
      "sep=;\nMeasured in May, by hand;;\n;;\na;b;label;\n\n1.5;-2;thé;\n;;;\n0.25;1000;cat;\n3;4;thé;\n\n",
      "species a b\nthé  1.5 -2\ncat 0.25 1000 \n thé 3 4\n",
      "a,b,label\ncm,cm,-\n1.5,-2,thé\n0.25,1000,cat\n3,4,thé\n",
      "1.5|-2|thé\n0.25|1000|cat\n3|4|thé\n",
      "\xFF\xFE" + as_utf16(wide, false),
      "\xFE\xFF" + as_utf16(wide, true),
      "a,b,label\n1.5,-2,the\u0301\n0.25,1000,cat\n3,4,thé\n",
      "400,410,label\n1.5,-2,thé\n0.25,1000,cat\n3,4,thé\n",
      "Here it is:\n```csv\na,b,label\n1.5,-2,thé\n0.25,1000,cat\n3,4,thé\n```\n",
      "# a b label\n1.5 -2 thé\n0.25 1000 cat\n3 4 thé\n",
      "# made in May\n# by me and my dog\n# 400 410 label\n1.5 -2 thé\n0.25 1000 cat\n3 4 thé\n# the end\n",
  };
  for (const std::string& table : tables) {
    CAPTURE(table);
    const auto examples = data::open_dataset(folder.write("a.csv", table), model_with(proto::input("x", {-1, 2})));
    const Batch batch = read_all(*examples);
    CHECK(numbers_of(batch.inputs.at("x")) == Numbers{1.5, -2, 0.25, 1000, 3, 4});
    CHECK(examples->class_names() == Words{"cat", "thé"});
    CHECK(numbers_of(batch.labels) == Numbers{1, 0, 1});
  }
}

TEST_CASE("A bad or ambiguous table is refused with its place", "[csv]") {
  const Folder folder;
  const auto open = [&](const std::string& table, const data::Options& options = {}) {
    return data::open_dataset(folder.write("a.csv", table), model_with(proto::input("x", {-1, 2})), options);
  };
  const std::pair<const char*, const char*> cases[] = {
      {"", "no examples"},
      {"a,b,label\n", "no examples"},
      {"a,b,label\n1,2,0\n1,2\n1,2,0\n", "line 3, column 3"},
      {"a,b,label\n1,2\n1,2,0\n1,2,0\n", "line 2, column 3"},
      {"a,b,label\n1,2,0\n1,2,0,5\n1,2,0\n", "line 3, column 4"},
      {"a,b,label\n1,,0\n1,2,0\n", "line 2, column 2 (\"b\"): the value is missing"},
      {"a,b,label\n1,2,0\n1,2,NA\n", "line 3, column 3"},
      {"a,b,label\n1,two,0\n1,2,0\n1,2,0\n", "line 2, column 2 (\"b\"): \"two\" is not a number"},
      {"a,b,label\n1,2,0\n\n1,inf,0\n", "line 4, column 2"},
      {"a,b,label\n1,2,0\n1,\"2,0\n", "line 3 opens a quote"},
      {"```\na,b,label\n1,2,0\n```\n1,2,0\n", "line 5 follows the Markdown fence"},
      {"a;b;label\n1,234;2;0\n", "decimals or thousands"},
      {"a;b;label\n1.234;2;0\n", "decimals or thousands"},
      {"a;b;label\n1.234;2,5;0\n", "another decimal mark"},
      {"a,b,label\n1,2,cat\n1,2,NA\n1,2,dog\n", "put it in quotes"},
      {"a,b,label\n1,2,0\n1,2,NA\n1,2,NA\n", "line 3, column 3"},
      {"400,410,kind\n1,2,a\n1,2,b\n1,2,a\n1,2,b\n", "data::Options::label \"kind\""},
      {"a,\"b\n  c\",label\n1,,0\n", "(\"b\\x0a  c\")"},
      {"a,b,c\n1,2,0\n", "data::Options::label"},
      {"text,label\nfine film,good\n", "token ids"},
      {"id,a,b,label\n1,1,2,0\n", "3 columns \"id\", \"a\", \"b\""},
  };
  for (const auto& [table, cause] : cases) {
    CAPTURE(table);
    CHECK_THROWS_WITH(open(table), mentions("a.csv") && mentions(cause) && !mentions(" --"));
  }
  CHECK(open("id,a,b,kind,note\n1,1,2,cat,odd\n", {.ignored = {"note", "1"}})->class_names() == Words{"cat"});
  CHECK_NOTHROW(open("a,b,label\n1,2,0\n", {.max_row_bytes = 9}));
  CHECK_THROWS_WITH(open("a,b,label\n1,2,0\n", {.max_row_bytes = 8}), mentions("limit"));
}

TEST_CASE("Names tell a header of numbers, and words that look like marks are classes", "[csv]") {
  const Folder folder;
  const std::string port = proto::input("x", {-1, 2});
  const auto open = [&](const std::string& table, const data::Options& options = {}) {
    return data::open_dataset(folder.write("a.csv", table), model_with(port), options);
  };
  const auto spectra = open("400,410,kind\n1,2,0\n3,4,1\n", {.label = "kind"});
  CHECK(numbers_of(read_all(*spectra).labels) == Numbers{0, 1});
  const auto later =
      data::open_unlabelled(folder.write("b.csv", "410,400\n2,1\n"), model_with(port, spectra->metadata()));
  CHECK(numbers_of(read_all(*later).inputs.at("x")) == Numbers{1, 2});
  CHECK(open("1,2,target\n1,2,other\n1,2,target\n")->size() == 3);
  CHECK(open("a,b,label\n1,2,Na\n1,2,\"NA\"\n1,2,Nan\n1,2,K\n")->class_names() == Words{"K", "NA", "Na", "Nan"});
}

TEST_CASE("Classes take the model's spelling of their accents", "[csv]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1}), {{"regio.classes", R"({"0": "the\u0301"})"}});
  const auto examples = data::open_dataset(folder.write("a.csv", "a,label\n1,thé\n2,cafe\u0301\n"), model);
  CHECK(examples->class_names() == Words{"cafe\u0301", "the\u0301"});
}

TEST_CASE("Other classes keep the data's spelling and its order, which checkpoints record", "[csv]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1}));
  const auto examples = data::open_dataset(folder.write("a.csv", "a,label\n1,fig\n2,e\u0301clair\n3,île\n"), model);
  CHECK(examples->class_names() == Words{"e\u0301clair", "fig", "île"});
  CHECK(numbers_of(read_all(*examples).labels) == Numbers{1, 0, 2});
}

TEST_CASE("Characters survive the seams between the pieces of a long table", "[csv]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1}));
  std::string narrow = "a,label\n";
  std::u16string wide = u"\uFEFFa,label\n";
  for (int row = 0; row < 8000; ++row) {
    narrow += "1,\U0001F408\U0001F408x\r\n";
    wide += u"1,\U0001F408\U0001F408x\r\n";
  }
  for (const std::string& table : {narrow, as_utf16(wide, false)}) {
    const auto examples = data::open_dataset(folder.write("a.csv", table), model);
    CHECK(examples->class_names() == Words{"\U0001F408\U0001F408x"});
    CHECK_THAT(examples->describe(7999), mentions("line 8001"));
  }
  CHECK_THROWS_WITH(data::open_dataset(folder.write("a.csv", as_utf16(wide, false) + "1"), model),
                    mentions("line 8002 is not text in UTF-16LE"));
  CHECK_THROWS_WITH(data::open_dataset(folder.write("a.csv", narrow + "1,\xB3\r\n1,x\r\n"), model),
                    mentions("line 8002 is not text in UTF-8"));
}

TEST_CASE("A table in another encoding is read by its name, and refused without", "[csv]") {
  const Folder folder;
  const auto open = [&](const std::string& table, const std::string& encoding) {
    return data::open_dataset(folder.write("a.csv", table), model_with(proto::input("x", {-1, 1})),
                              {.encoding = encoding});
  };
  const std::u16string wide = u"a,label\n1,cat\n2,кот\n";
  const std::tuple<std::string, const char*, const char*, const char*> cases[] = {
      {"a,label\r\n1,cat\r\n2,\xBF\xF3\xB3w\r\n", "windows-1250", "żółw", "line 3 "},
      {"a,label\r1,cat\r2,\xB6limak", "latin2", "ślimak", "line 3 "},
      {"a,label\n1,cat\n2,\xEA\xEE\xF2\n", "cp1251", "кот", "line 3 "},
      {"a,label\n1,cat\n2,\xCB\xCF\xD4", "koi8-r", "кот", "line 3 "},
      {as_utf16(wide, false), "UTF-16LE", "кот", "line 1 "},
      {as_utf16(wide, true), "UTF-16BE", "кот", "line 1 "},
  };
  for (const auto& [table, encoding, name, line] : cases) {
    CAPTURE(encoding);
    CHECK(open(table, encoding)->class_names() == Words{"cat", name});
    CHECK_THROWS_WITH(open(table, ""), mentions(line) && mentions("data::Options::encoding"));
  }
  CHECK(open("\uFEFFa,label\n1,żółw\n", "cp1251")->class_names() == Words{"żółw"});
  CHECK_THROWS_WITH(open("\uFEFFa,label\n1,cat\n", "polish"), mentions("encoding \"polish\" is unknown"));
}

TEST_CASE("A table may name 100,000 classes", "[csv][large]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 1}));
  std::string table = "a,label\n";
  for (int k = 0; k < 100'000; ++k) table += "1,c" + std::to_string(k) + "\n";
  CHECK(data::open_dataset(folder.write("a.csv", table), model)->class_names().size() == 100'000);
  CHECK_THROWS_WITH(data::open_dataset(folder.write("a.csv", table + "1,more\n"), model),
                    mentions("more than 100000 classes"));
}

TEST_CASE("Several columns are targets, and an autoencoder's are its inputs", "[csv]") {
  const Folder folder;
  const auto open = [&](const std::string& table, const Model& model, const std::string& label = "") {
    return data::open_dataset(folder.write("a.csv", table), model, {.label = label});
  };
  const std::string ports = proto::input("x", {-1, 2}) + proto::output("x", {-1, 2});
  const auto several = open("a,b,c,d\n1,2,3,4\n", model_with(ports), "d,1");
  CHECK(numbers_of(read_all(*several).inputs.at("x")) == Numbers{2, 3});
  CHECK(numbers_of(read_all(*several).labels) == Numbers{4, 1});
  const Model tuned = model_with(ports, several->metadata());
  CHECK(numbers_of(read_all(*open("d,c,b,a\n5,6,7,8\n", tuned)).labels) == Numbers{5, 8});
  CHECK_THROWS_WITH(open("b,c\n2,3\n", tuned), mentions("no column \"d\""));

  const auto alone = open("v,y\n1,2\n", model_with(ports));
  CHECK(read_all(*alone).labels.dtype() == DType::Float32);
  CHECK(numbers_of(read_all(*alone).labels) == Numbers{1, 2});
  CHECK(numbers_of(read_all(*open("y,id,v\n4,9,3\n", model_with(ports, alone->metadata()))).labels) == Numbers{3, 4});
  CHECK(numbers_of(read_all(*open("v,w,label\n1,2,0\n", model_with(ports))).labels) == Numbers{0});
  CHECK_THROWS_WITH(open("u,v,w\n1,2,3\n", model_with(ports)), mentions("no column is called label"));
}

TEST_CASE("Columns find their inputs and labels their type", "[csv]") {
  const Folder folder;
  const auto open = [&](const std::string& table, const Model& model, const std::string& label = "") {
    return data::open_dataset(folder.write("a.csv", table), model, {.label = label});
  };
  const Model image = model_with(proto::input("x", {-1, 2, -1}) + proto::output("x", {-1, 1}));
  const Batch headless = read_all(*open("7.0,1,2,3,4\n", image, "1"));
  CHECK(headless.inputs.at("x").shape() == Shape{1, 2, 2});
  CHECK(headless.labels.values<int64_t>()[0] == 7);
  const auto regression = open("ä,b,target\n\n1,2,0.5\n", image);
  CHECK(read_all(*regression).labels.shape() == Shape{1, 1});
  CHECK_THAT(regression->describe(0), mentions("line 3 of"));

  const Model trained = model_with(proto::input("x", {-1, 2}), regression->metadata());
  const Batch reordered = read_all(*data::open_unlabelled(folder.write("b.csv", "id,B,Ä\n9,2,1\n"), trained));
  CHECK(numbers_of(reordered.inputs.at("x")) == Numbers{1, 2});
  CHECK_THROWS_WITH(open("ä,c,target\n1,2,3\n", trained), mentions("lacks \"b\""));

  const Model two = model_with(proto::input("ids", {-1, 2}, proto::kInt64) + proto::input("age", {-1}));
  const Batch split = read_all(*open("ids_0,age,ids_1,label\n5,0.5,6,TRUE\n", two));
  CHECK(split.inputs.at("ids").values<int64_t>()[1] == 6);
  CHECK(numbers_of(split.inputs.at("age")) == Numbers{0.5});
  CHECK_THROWS_WITH(open("ids_0,age,ids_1,label\n5.5,1,6,0\n", two), mentions("int64"));
}

TEST_CASE("A stray quote joins no rows", "[csv]") {
  const Folder folder;
  const auto labels = [&](const std::string& table) {
    const auto examples =
        data::open_dataset(folder.write("a.csv", table), model_with(proto::input("x", {-1, 1})), {.ignored = {"note"}});
    return numbers_of(read_all(*examples).labels);
  };
  CHECK(labels("a\tnote\tlabel\n1\t\"Awful\t0\n2\tgood\t1\n3\ta 15\" laptop\t0\n") == Numbers{0, 1, 0});
  CHECK(labels("a\tnote\tlabel\n1\t\"Awful\t0\n2\tgood\t1\n") == Numbers{0, 1});
  CHECK(labels("a\tnote\tlabel\n1\t\"two\nlines\"\t0\n2\t\"a\ttab\"\t1\n") == Numbers{0, 1});
  CHECK(labels("note,a,label\n\"well,then,\nbye\",1,0\n\"Never,\" she said,2,1\n") == Numbers{0, 1});
  for (const char* table :
       {"a,note,label\n1,\"Awful,0\n2,good,1\n3,a 15\" laptop,0\n",
        "a,note,label\n1,\"Awful,0\n2,good,1\n3,size 15\",0\n4,fine,1\n",
        "a\tnote\tlabel\n1\t\"Awful\t0\n2\tsize 15\"\t1\n", "a\tnote\tlabel\n1\t\"Awful\t0\n2\t\"two\nlines\"\t1\n"}) {
    CAPTURE(table);
    CHECK_THROWS_WITH(labels(table), mentions("line 2 opens a quote"));
  }
  const auto quoted =
      data::open_dataset(folder.write("a.csv", "a,label\n1,\"Big\" cat\n"), model_with(proto::input("x", {-1, 1})));
  CHECK(quoted->class_names() == Words{"\"Big\" cat"});
}

TEST_CASE("Columns that are left over are named", "[csv]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 2}), {{"regio.csv.columns", "a\nb"}});
  std::string notes;
  data::Options options{.ignored = {"id"}, .on_note = [&](const std::string& note) { notes += note; }};
  data::open_unlabelled(folder.write("a.csv", "id,a,c,b,label\n1,2,3,4,0\n"), model, options);
  CHECK(notes == "Left out the columns \"c\", which the model does not take.");
  options.ignored = {"b"};
  CHECK_THROWS_WITH(data::open_dataset(folder / "a.csv", model, options), mentions("leaves out \"b\""));
}

TEST_CASE("Class folders may hold tables whose rows are the examples", "[csv]") {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, 2}));
  folder.write("lime/a.csv", "red,green\n1,2\n3,4\n5,6\n");
  folder.write("plum/a.csv", "green;red\n8;7\n");
  const auto examples = data::open_dataset(folder.path(), model);
  const Batch batch = read_all(*examples);
  CHECK(numbers_of(batch.inputs.at("x")) == Numbers{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(numbers_of(batch.labels) == Numbers{0, 0, 0, 1});
  CHECK(examples->class_names() == Words{"lime", "plum"});
  CHECK_THAT(examples->describe(2), mentions("line 4 of") && mentions("lime"));
  CHECK_THAT(examples->describe(3), mentions("line 2 of") && mentions("plum"));
  CHECK(data::open_unlabelled(folder.path(), model)->size() == 4);
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model_with(proto::input("x", {-1, 3}))),
                    mentions("it has 2 columns") && mentions("3 as a whole example"));

  folder.write("plum/b.csv", "red,green,label\n1,2,lime\n");
  CHECK_THROWS_WITH(data::open_dataset(folder.path(), model), mentions("b.csv: both its folder and its column"));
  CHECK(data::open_dataset(folder.path(), model, {.ignored = {"label"}})->size() == 5);
}

TEST_CASE("Only the steps of a recording are padded", "[csv]") {
  const Folder folder;
  const auto open = [&](const Shape& first, const Shape& second, const Shape& input) {
    data::write_npz(folder.write("a/0.npy", ""), {{"x", Tensor(DType::Float32, first)}});
    data::write_npz(folder.write("b/0.npy", ""), {{"x", Tensor(DType::Float32, second)}});
    return read_all(*data::open_dataset(folder.path(), model_with(proto::input("x", input)))).inputs.at("x").shape();
  };
  CHECK(open({5, 3}, {9, 3}, {-1, 8, 3}) == Shape{2, 8, 3});
  CHECK(open({5}, {9}, {-1, 8}) == Shape{2, 8});
  CHECK_THROWS_WITH(open({3, 8}, {2, 8}, {-1, 3, 8}), mentions("[2, 8], but one example is [3, 8]"));
  CHECK_THROWS_WITH(open({3, 8}, {4, 8}, {-1, 3, 8}), mentions("[4, 8], but one example is [3, 8]"));
  CHECK_THROWS_WITH(open({5}, {5}, {-1, 8}), mentions("hold 5 numbers, but the model takes 8"));
  folder.write("a/1.csv", "1,2,3,4\n5,6,7,8\n");
  CHECK_THROWS_WITH(open({3, 4}, {3, 4}, {-1, 3, 4}), mentions("1.csv") && mentions("[2, 4]"));
}

TEST_CASE("Folders of splits are no classes", "[csv]") {
  const auto open = [](const Words& names) {
    const Folder folder;
    for (const std::string& name : names) folder.write(name + "/a.csv", "1,2\n");
    return data::open_dataset(folder.path(), model_with(proto::input("x", {-1, 2})))->class_names();
  };
  for (const Words& splits : {Words{"Train", "TEST"},
                              {"train"},
                              {"training_set", "test_set"},
                              {"seg_train", "seg_test", "seg_pred"},
                              {"train2017", "val2017", "annotations"},
                              {"train-images", "val-images"},
                              {"TrainData", "devset"},
                              {"1. Training", "2. Validation"},
                              {"trainA", "trainB", "testA", "testB"}}) {
    CAPTURE(splits);
    CHECK_THROWS_WITH(open(splits), mentions("holds the splits"));
  }
  for (const Words& classes : {Words{"bus", "train"},
                               {"invalid", "valid"},
                               {"bullet_train", "test_tube"},
                               {"negative_test", "positive_test"},
                               {"contest", "strain", "value"},
                               {"a", "b", "c", "d", "e", "f", "g", "test", "train"}}) {
    CHECK(open(classes) == classes);
  }
}

}  // namespace
}  // namespace regio::test
