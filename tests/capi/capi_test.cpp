// The C API, through the shared library.

#include <cstring>
#include <thread>

#include "tests/capi/handles.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

TEST_CASE_METHOD(Handles, "a model inside another file runs on several threads") {
  const Folder folder;
  const int descriptor = open_descriptor(folder.write("app.apk", "before it" + bytes + "after it"));
  regio_model* inner = nullptr;
  REQUIRE(regio_model_load_descriptor(descriptor, 9, std::ssize(bytes), nullptr, &inner, &error) == REGIO_OK);
  close_descriptor(descriptor);
  Tensor other;
  std::thread thread([&] { other = run(inner); });
  const Tensor own = run(inner);
  thread.join();
  regio_model_free(inner);
  CHECK(distance(own, expected) == 0);
  CHECK(distance(other, expected) == 0);
}

TEST_CASE_METHOD(Handles, "inputs and outputs are described") {
  size_t count = 0;
  const regio_tensor* ports = regio_model_inputs(model, &count);
  REQUIRE(count == 1);
  CHECK(Shape(ports->shape, ports->shape + ports->rank) == Shape{-1, 6});
  CHECK(regio_tensor_bytes(ports) == -1);
  REQUIRE(regio_runner_create(model, nullptr, &runner, &error) == REGIO_OK);
  REQUIRE(regio_runner_describe_outputs(runner, &input, 1, &ports, &count, &error) == REGIO_OK);
  CHECK(std::string(ports->name) == "y");
  CHECK(regio_tensor_bytes(ports) == 32 * 3 * 4);
}

TEST_CASE_METHOD(Handles, "wrong arguments get a status and a message") {
  regio_model* missing = model;
  CHECK(regio_model_load("no such file.onnx", nullptr, &missing, &error) == REGIO_IO);
  CHECK_THAT(error.message, mentions("no such file.onnx"));
  CHECK(missing == nullptr);
  CHECK(regio_model_load(nullptr, nullptr, &missing, nullptr) == REGIO_INVALID);
  CHECK(regio_model_load(std::string(5000, 'x').c_str(), nullptr, &missing, &error) == REGIO_IO);
  CHECK(std::string(error.message).ends_with("x..."));

  REQUIRE(regio_runner_create(model, nullptr, &runner, &error) == REGIO_OK);
  const auto refusal = [&](regio_tensor given, regio_tensor buffer) {
    CHECK(regio_runner_run(runner, &given, 1, &buffer, 1, &error) == REGIO_INVALID);
    return std::string(error.message);
  };
  CHECK_THAT(refusal(input, input), mentions("[32, 3], but its buffer is float32 [32, 6]"));
  CHECK_THAT(refusal({"x", 8, 2, input.shape, input.data}, view(expected)), mentions("unknown type 8"));
  CHECK_THAT(refusal({"x", REGIO_FLOAT32, 2, input.shape, nullptr}, view(expected)), mentions("is NULL"));
  CHECK_THAT(refusal({"x", REGIO_FLOAT32, 2, input.shape, static_cast<char*>(input.data) + 1}, view(expected)),
             mentions("not aligned"));
  CHECK(regio_trainer_step(nullptr, &examples, nullptr, &error) == REGIO_INVALID);
  options.schedule = 9;
  CHECK(regio_trainer_create(model, &options, &trainer, &error) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("schedule"));
  regio_run_options run_options;
  regio_run_options_init(&run_options, sizeof run_options);
  run_options.precision = 3;
  regio_runner* refused = nullptr;
  CHECK(regio_runner_create(model, &run_options, &refused, &error) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("precision"));
}

TEST_CASE_METHOD(Handles, "options of a later release serve while their new fields are unset") {
  struct {
    regio_run_options known;
    int64_t added = 7;
  } later;
  regio_run_options_init(&later.known, sizeof later);
  later.added += 1;
  CHECK(regio_runner_create(model, &later.known, &runner, &error) == REGIO_UNSUPPORTED);
  const regio_run_options unset{};
  CHECK(regio_runner_create(model, &unset, &runner, &error) == REGIO_INVALID);
  later.added -= 1;
  CHECK(regio_runner_create(model, &later.known, &runner, &error) == REGIO_OK);
}

TEST_CASE_METHOD(Handles, "a shorter struct has zeros past its size, and is not written there") {
  regio_run_options run;
  regio_run_options_init(&run, sizeof run);
  for (const size_t wrong : {sizeof(void*), sizeof run - 1}) {
    run.struct_size = wrong;
    CHECK(regio_runner_create(model, &run, &runner, &error) == REGIO_INVALID);
  }
  options.struct_size = offsetof(regio_train_options, batch_size);
  CHECK(regio_trainer_create(model, &options, &trainer, &error) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("(batch_size) is 0"));

  options.struct_size = offsetof(regio_train_options, freeze);
  options.freeze = "(";
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  regio_evaluation evaluation{.struct_size = offsetof(regio_evaluation, iou), .iou = 7};
  REQUIRE(regio_trainer_evaluate(trainer, &examples, &evaluation, &error) == REGIO_OK);
  CHECK(evaluation.examples == 32);
  CHECK(evaluation.iou == 7);
}

TEST_CASE_METHOD(Handles, "a term of the loss reads an array among the inputs") {
  const char* term = "output=y,labels=wanted,loss=l1,weight=2";
  options.loss_terms = &term;
  options.loss_term_count = 1;
  const Tensor wanted = expected.clone();
  for (float& score : wanted.values<float>()) score += 1;
  const regio_tensor arrays[] = {view(batch.inputs.begin()->second, "x"), view(wanted, "wanted")};
  const regio_examples unlabelled{arrays, 2};
  regio_step_report report{sizeof report};
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  REQUIRE(regio_trainer_step(trainer, &unlabelled, &report, &error) == REGIO_OK);
  CHECK(report.loss == Approx(2));
}

TEST_CASE_METHOD(Handles, "errors name the fields of the C structs") {
  options.lora_alpha = 2;
  CHECK(regio_trainer_create(model, &options, &trainer, &error) == REGIO_INVALID);
  CHECK(std::string(error.message) == "LoRA needs a rank: set lora_rank");
}

TEST_CASE_METHOD(Handles, "a cancel returns at the check that asks for it, and the trainer goes on") {
  static int checks_left = INT32_MAX;
  options.cancelled = [](void*) { return static_cast<int>(--checks_left <= 0); };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  const Tensor before = first_weight();
  int cancels = 0;
  regio_step_report report{sizeof report};
  for (checks_left = 1; regio_trainer_step(trainer, &examples, &report, &error) == REGIO_CANCELLED;) {
    REQUIRE(checks_left == 0);
    REQUIRE(distance(first_weight(), before) == 0);
    checks_left = ++cancels + 1;
  }
  CHECK(cancels > 4);
  Trainer twin(perceptron().model(), plain_sgd());
  CHECK(report.loss == twin.step(batch).loss);
  CHECK(report.step == 1);
  CHECK(distance(first_weight(), twin.weight("w1")) == 0);
}

TEST_CASE_METHOD(Handles, "a new trainer can be cancelled, also in an endless loop") {
  using namespace proto;
  constexpr int kBool = 9;
  constexpr int kGraph = 5;
  const Bytes body = proto::input("i", {}, kInt64) + proto::input("go", {}, kBool) + proto::input("s", {-1, 2}) +
                     node("RandomNormalLike", {"s"}, {"t"}) + output("go", {}, kBool) + output("t", {-1, 2});
  load(proto::model(proto::input("x", {-1, 2}) + initializer("yes", kBool, {}, nested(9, "\1")) +
                    node("Loop", {"", "yes", "x"}, {"y"}, attribute("body", kGraph, nested(6, body))) +
                    output("y", {-1, 2})));
  options.head_classes = 2;  // for which the output is lowered
  int checks_left = GENERATE(1, 50);
  options.user = &checks_left;
  options.cancelled = [](void* left) { return static_cast<int>(--*static_cast<int*>(left) == 0); };
  CHECK(regio_trainer_create(model, &options, &trainer, &error) == REGIO_CANCELLED);
  CHECK(checks_left == 0);
  CHECK(trainer == nullptr);
}

TEST_CASE_METHOD(Handles, "metadata is listed, and the scores are found") {
  load(perceptron(-1, "Softmax").metadata("b", "2").metadata("a", "1").bytes());
  size_t count = 0;
  const regio_entry* entries = regio_model_entries(model, &count);
  REQUIRE(count == 2);
  CHECK(std::string(entries[0].key) + entries[0].value + entries[1].key + entries[1].value == "a1b2");
  size_t output = 7;
  int are_probabilities = 0;
  REQUIRE(regio_model_describe_scores(model, &output, &are_probabilities, &error) == REGIO_OK);
  CHECK(output == 0);
  CHECK(are_probabilities == 1);
  load(bytes);
  REQUIRE(regio_model_describe_scores(model, &output, &are_probabilities, &error) == REGIO_OK);
  CHECK(are_probabilities == 0);
}

TEST_CASE_METHOD(Handles, "an inspection has the figures of the C++ API, and lists what blocks training") {
  options.train_head = 1;
  regio_inspection* found = nullptr;
  REQUIRE(regio_model_inspect(model, &options, nullptr, &found, &error) == REGIO_OK);
  TrainOptions same = plain_sgd();
  same.train.head = true;
  const Inspection twin = inspect(perceptron().model(), same);
  CHECK(found->forward_flops == twin.forward_flops);
  CHECK(found->step_flops == twin.step_flops);
  CHECK(found->micro_batch == twin.micro_batch);
  CHECK(found->recipe == twin.recipe);
  CHECK(found->peak_bytes > 0);
  CHECK(found->inputs[0].shape[0] == 16);
  std::string trained;
  for (const regio_weight_choice& choice : std::span(found->weights, found->weight_count)) {
    if (choice.trains != 0) trained += choice.weight.name;
  }
  CHECK(trained == "b2w2");
  CHECK(found->run_blocker_count + found->train_blocker_count == 0);
  regio_inspection_free(found);

  options.head_change = REGIO_HEAD_REPLACE;
  options.batch_size = 64;
  const regio_dataset data{.struct_size = sizeof data, .examples = &examples};
  REQUIRE(regio_model_inspect(model, &options, &data, &found, &error) == REGIO_OK);
  CHECK(found->inputs[0].shape[0] == 32);
  REQUIRE(found->train_blocker_count == 1);
  CHECK_THAT(found->train_blockers[0], mentions("a new head needs head_classes"));
  regio_inspection_free(found);
}

TEST_CASE_METHOD(Handles, "buffers hold the bytes of the files, and an adapter loads from one") {
  const auto taken = [](regio_buffer* buffer) {
    size_t size = 0;
    const char* data = static_cast<const char*>(regio_buffer_data(buffer, &size));
    std::string copy(data, size);
    regio_buffer_free(buffer);
    return copy;
  };
  options.lora_rank = GENERATE(0, 2);
  options.head_classes = options.lora_rank > 0 ? 3 : 0;
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  REQUIRE(regio_trainer_fit(trainer, &examples, nullptr, &error) == REGIO_OK);
  const Folder folder;
  REQUIRE(regio_trainer_save_model(trainer, (folder / "tuned").c_str(), &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_adapter(trainer, (folder / "adapter").c_str(), &error) == REGIO_OK);
  regio_buffer* buffer = nullptr;
  REQUIRE(regio_trainer_save_model_buffer(trainer, &buffer, &error) == REGIO_OK);
  CHECK(taken(buffer) == contents_of(folder / "tuned"));
  REQUIRE(regio_trainer_save_adapter_buffer(trainer, &buffer, &error) == REGIO_OK);
  const std::string adapter = taken(buffer);
  CHECK(adapter == contents_of(folder / "adapter"));

  regio_model* adapted = nullptr;
  const auto adapt = [&](std::string copy, int foreign) {
    regio_model_free(adapted);
    return regio_model_with_adapter_buffer(model, copy.data(), copy.size(), foreign, &adapted, &error);
  };
  REQUIRE(adapt(adapter, 0) == REGIO_OK);
  REQUIRE(regio_model_save_buffer(adapted, &buffer, &error) == REGIO_OK);
  const std::string merged = taken(buffer);
  const Tensor scores = run(adapted);
  CHECK(distance(scores, expected) > 0.01);
  CHECK(adapt(adapter.substr(0, adapter.size() - 1), 0) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("the buffer: it is truncated"));
  CHECK(adapt("", 0) == REGIO_INVALID);

  load(contents_of(folder / "tuned"));
  CHECK(distance(run(model), scores) < 1e-5);
  CHECK(adapt(adapter, 0) == REGIO_INVALID);
  CHECK_THAT(error.message, mentions("trained on other weights"));
  CHECK(adapt(adapter, 1) == REGIO_OK);
  regio_model_free(adapted);
  load(merged);
  CHECK(distance(run(model), scores) < 1e-5);
}

TEST_CASE_METHOD(Handles, "a trainer fits, takes the caller's gradient, and saves its weights in every form") {
  int64_t last_step = 0;
  options.epochs = 3;
  options.user = &last_step;
  options.on_step = [](void* user, const regio_step_report* report) { *static_cast<int64_t*>(user) = report->step; };
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  REQUIRE(regio_trainer_fit(trainer, &examples, nullptr, &error) == REGIO_OK);
  CHECK(last_step == 6);

  const Tensor fitted = first_weight();
  const regio_tensor gradient = view(expected);
  REQUIRE(regio_trainer_step_with_gradients(trainer, &input, 1, &gradient, 1, nullptr, &error) == REGIO_OK);
  const Tensor stepped = first_weight();
  CHECK(distance(stepped, fitted) > 0);

  const Folder folder;
  const Tensor y(DType::Float32, {32, 3});
  const regio_tensor output = view(y);
  REQUIRE(regio_trainer_run(trainer, &input, 1, &output, 1, &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_model(trainer, (folder / "tuned").c_str(), &error) == REGIO_OK);
  REQUIRE(regio_trainer_save_adapter(trainer, (folder / "adapter").c_str(), &error) == REGIO_OK);
  regio_model* copies[3] = {};
  CHECK(regio_trainer_model(trainer, &copies[0], &error) == REGIO_OK);
  CHECK(regio_model_load((folder / "tuned").c_str(), nullptr, &copies[1], &error) == REGIO_OK);
  CHECK(regio_model_with_adapter(model, (folder / "adapter").c_str(), &copies[2], &error) == REGIO_OK);
  for (regio_model* copy : copies) {
    CHECK(distance(run(copy), y) < 1e-5);
    regio_model_free(copy);
  }

  REQUIRE(regio_trainer_save_checkpoint(trainer, (folder / "checkpoint").c_str(), &error) == REGIO_OK);
  const regio_tensor earlier = view(fitted, "w1");
  REQUIRE(regio_trainer_write_weight(trainer, &earlier, &error) == REGIO_OK);
  CHECK(distance(first_weight(), fitted) == 0);
  int found = 0;
  REQUIRE(regio_trainer_load_checkpoint(trainer, (folder / "checkpoint").c_str(), &found, &error) == REGIO_OK);
  CHECK(found == 1);
  CHECK(distance(first_weight(), stepped) == 0);
  const regio_tensor* weights = nullptr;
  size_t count = 0;
  REQUIRE(regio_trainer_describe_weights(trainer, &weights, &count, &error) == REGIO_OK);
  CHECK(count == 4);
}

}  // namespace
}  // namespace regio::test
