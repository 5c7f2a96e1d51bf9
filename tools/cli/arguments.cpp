#include "arguments.hpp"

#include <cmath>

#include "commands.hpp"
#include "flags.hpp"
#include "quantities.hpp"

namespace regio::cli {
namespace {

/// Reads numbers between separators, as in "0.5,0.5,0.5" or "224x160".
template <class Number>
bool parse_list(const std::string& text, char separator, double least, std::vector<Number>& numbers) {
  for (const std::string& word : CLI::detail::split(text, separator)) {
    char* end = nullptr;
    const double value = std::strtod(word.c_str(), &end);
    if (word.empty() || *end != 0 || !(value >= least && value < 1e15)) return false;
    if (static_cast<double>(numbers.emplace_back(static_cast<Number>(value))) != value) return false;
  }
  return true;
}

bool set_limit(const std::string& setting, Arguments& arguments) {
  Limits& limits = arguments.load.limits;
  data::Options& data = arguments.data_options;
  const std::map<std::string, int64_t*> by_name{
      {"rank", &limits.rank},
      {"nodes", &limits.nodes},
      {"subgraph-depth", &limits.subgraph_depth},
      {"call-depth", &limits.call_depth},
      {"functions", &limits.functions},
      {"loop-iterations", &limits.loop_iterations},
      {"tensor-bytes", &limits.tensor_bytes},
      {"array-bytes", &data.max_array_bytes},
      {"pixels", &data.max_pixels},
      {"row-bytes", &data.max_row_bytes},
  };
  const size_t equals = setting.find('=');
  const auto limit = by_name.find(setting.substr(0, equals));
  const std::optional<int64_t> value = parse_size(setting.substr(equals + 1));
  if (limit == by_name.end() || !value) return false;
  *limit->second = *value;
  return true;
}

void add_threads(Flags& flags, Arguments& a) {
  flags.value("--threads", "N", a.threads, "Threads to use (default: one for each processor)")
      ->check(bounded(0, 4097, "0 to 4096"));
}

void add_model(Flags& flags, Arguments& a) {
  flags.value("MODEL", "", a.model, "An ONNX file")->required();
  flags.value("--adapter", "FILE", a.adapter, "Load an adapter from `finetune --save-adapter` beside the model");
  add_threads(flags, a);
  flags
      .custom("--limit", "NAME=SIZE",
              "Change a limit: rank, nodes, subgraph-depth, call-depth, functions,\n"
              "loop-iterations, tensor-bytes, array-bytes, pixels or row-bytes",
              [&a](const std::string& word) { return set_limit(word, a); })
      ->take_all();
}

CLI::Option* add_inputs(Flags& flags, Arguments& a) {
  return flags.value("--inputs", "FILE", a.inputs, "One array for each input (npz, npy or safetensors)");
}

void add_json(Flags& flags, Arguments& a) { flags.toggle("--json", a.json, "Print JSON"); }

CLI::Option* add_data(Flags& flags, Arguments& a) {
  return flags.value("--data", "PATH", a.data,
                     "Examples: npz, safetensors, CSV, or a folder of class folders of images");
}

void add_preparation(Flags& flags, Arguments& a) {
  data::ImageOptions& images = a.data_options.images;
  flags.heading("Data");
  flags.value("--batch", "N", a.train.batch_size, "Examples in a batch (default: 16)")->check(positive());
  flags.value("--label", "NAME", a.data_options.label,
              "The array or CSV column of the labels; a column also by number");
  flags
      .custom("--ignore", "NAME", "Leave out this array or CSV column; may be repeated",
              [&a](const std::string& name) {
                a.data_options.ignored.push_back(name);
                return true;
              })
      ->take_all();
  flags.value("--scratch", "DIR", a.data_options.scratch_directory,
              "Where to keep temporary data (default: $TMPDIR or /tmp)");
  flags.custom(
      "--image-size", "N|HxW", "The size of an image, if the model leaves it open (default: 224)",
      [&images](const std::string& word) { return parse_list(word, 'x', 1, images.size) && images.size.size() <= 2; });
  CLI::Option* resize =
      flags.value("--resize", "N", images.resize, "Scale the shorter side to N before cutting out the centre");
  resize->check(positive());
  flags.toggle("--stretch", "Squeeze the whole image into the size instead", [&images] { images.stretch = true; })
      ->excludes(resize);
  flags.custom("--mean", "R,G,B", "Subtract this from pixels in [0, 1] (default: ImageNet's)",
               [&images](const std::string& word) { return parse_list(word, ',', -1e15, images.mean); });
  flags.custom("--std", "R,G,B", "Then divide by this, which is above 0 (default: ImageNet's)",
               [&images](const std::string& word) { return parse_list(word, ',', 1e-15, images.deviation); });
  flags.toggle("--skip-bad-images", images.skip_unreadable, "Leave out the images that cannot be read");
}

void add_loss(Flags& flags, Arguments& a) {
  LossOptions& loss = a.train.loss;
  flags.heading("Loss");
  flags
      .choice(
          "--loss", loss.kind,
          {{"cross-entropy", Loss::CrossEntropy}, {"mse", Loss::MeanSquaredError}, {"bce", Loss::BinaryCrossEntropy}},
          "The loss (default: by the labels and the model's last node)")
      ->transform([](const std::string& word) {
        const std::string dashed = CLI::detail::find_and_replace(CLI::detail::to_lower(word), "_", "-");
        return dashed == "ce" ? "cross-entropy" : dashed == "binary-cross-entropy" ? "bce" : dashed;
      });
  flags.value("--loss-output", "NAME", loss.output, "The output that the labels are for (default: the first)");
  flags.value("--label-smoothing", "X", loss.label_smoothing, "Spread this share of a label over all classes")
      ->check(fraction());
  flags.value("--ignore-index", "N", loss.ignore_index, "Labels of this value do not count (default: -100)");
  flags.custom("--class-weights", "balanced|W,W,...", "Weigh the classes", [&loss](const std::string& word) {
    loss.balance_classes = word == "balanced";
    return loss.balance_classes || parse_list(word, ',', 0, loss.class_weights);
  });
}

void add_recipe(Flags& flags, TrainOptions& train) {
  flags.heading("Recipe");
  flags.choice("--optimizer", train.optimizer, {{"sgd", Optimizer::Sgd}, {"adamw", Optimizer::AdamW}},
               "The optimiser (default: adamw)");
  flags.value("--lr", "X", train.learning_rate, "The learning rate (default: by the optimiser and what trains)")
      ->check(not_negative());
  flags.value("--momentum", "X", train.momentum, "SGD's momentum (default: 0)")->check(fraction());
  flags.value("--weight-decay", "X", train.weight_decay, "Weight decay (default: 0.01 for adamw, 0 for sgd)")
      ->check(not_negative());
  flags.choice("--schedule", train.schedule,
               {{"constant", Schedule::Constant}, {"cosine", Schedule::Cosine}, {"linear", Schedule::Linear}},
               "How the rate falls (default: cosine, with a warm-up and clipping)");
  flags.value("--warmup", "STEPS", train.warmup_steps, "Raise the rate from zero over this many steps")
      ->check(not_negative());
  flags.value("--clip", "NORM", train.clip_norm, "Bound the norm of the gradients; 0 does not")->check(not_negative());
  CLI::Option* epochs =
      flags.value("--epochs", "N", train.epochs, "Passes over the data (default: by its size)")->check(positive());
  flags.value("--steps", "N", train.steps, "Updates, instead of --epochs")->check(positive())->excludes(epochs);
  flags.toggle("--no-shuffle", train.shuffle, "Take the examples in their order", false);
  flags.value("--seed", "N", train.seed, "Seeds shuffling, new weights, flips and crops (default: 0)");
}

void add_trainables(Flags& flags, TrainOptions& train) {
  flags.heading("What trains (default: every parameter)");
  flags.value("--train", "REGEX", train.train.pattern, "The weights with a match in their name");
  flags.toggle("--train-head", train.train.head, "The last layer");
  flags.toggle("--train-biases", train.train.biases, "The biases");
  flags.value("--train-last", "N", train.train.last_layers, "The last N layers")->check(positive());
  CLI::Option* lora = flags.value("--lora", "RANK", train.lora.rank, "Low-rank adapters on MatMul, Gemm and Conv");
  lora->check(positive());
  flags.value("--lora-alpha", "X", train.lora.alpha, "Scale the adapters by X / RANK (default: 2 * RANK)")
      ->check(positive())
      ->needs(lora);
  flags.value("--lora-on", "REGEX", train.lora.pattern, "Adapt only the weights with a match in their name")
      ->needs(lora);
  flags.value("--head", "N", train.head_classes, "Give the model a head for N classes")->check(positive());
  flags.choice("--head-mode", train.head_change,
               {{"replace", HeadChange::Replace}, {"grow", HeadChange::Grow}, {"attach", HeadChange::Attach}},
               "Replace the head, grow it and keep the old classes, or attach one to embeddings");
}

void add_training(Flags& flags, Arguments& a) {
  TrainOptions& train = a.train;
  flags.heading("Results");
  flags.value("--out", "FILE", a.out, "Write the tuned ONNX file");
  flags.value("--save-adapter", "FILE", a.adapter_out, "Write only what trained, as safetensors");
  flags.value("--log", "FILE", a.log, "Record each step and validation, as JSON Lines");
  flags.value("--curve", "FILE", a.curve, "Draw the loss curve, as SVG");
  add_preparation(flags, a);
  flags.toggle("--flip", a.data_options.images.flip, "Mirror half of the training images");
  flags.toggle("--crop", a.data_options.images.crop, "Cut the training images at a random place");
  add_recipe(flags, train);
  add_loss(flags, a);
  add_trainables(flags, train);

  flags.heading("Validation");
  CLI::Option* validation = flags.value("--val", "PATH", a.validation, "Examples to validate on after each epoch");
  flags.value("--val-split", "X", train.validation_split, "Hold out this share of --data instead")
      ->check(fraction())
      ->excludes(validation);
  flags.value("--patience", "N", train.patience, "Stop after N validations without gain; 0 never does (default: 3)")
      ->check(not_negative());
  flags.toggle("--keep-last", train.keep_best, "End with the last weights, not with those that validated best", false);

  flags.heading("Device");
  flags.custom(
      "--memory-budget", "SIZE", "Bound the process's peak resident memory, as in 64MiB",
      [&train](const std::string& word) { return (train.memory_budget_bytes = parse_size(word).value_or(0)) > 0; });
  flags.toggle("--no-cache", train.cache_frozen_prefix, "Compute the frozen first layers again in each epoch", false);
  CLI::Option* checkpoint =
      flags.value("--checkpoint", "DIR", train.checkpoint_directory, "Save the run there, and resume from there");
  flags.value("--checkpoint-every", "STEPS", train.checkpoint_every, "How often to save (default: after each epoch)")
      ->check(positive())
      ->needs(checkpoint);
}

void add_commands(CLI::App& app, Arguments& a) {
  Flags finetune(app, a, "finetune", "Train a model on your examples", finetune_command);
  add_model(finetune, a);
  add_data(finetune, a)->required();
  add_json(finetune, a);
  add_training(finetune, a);

  Flags eval(app, a, "eval", "Measure loss and accuracy", eval_command);
  add_model(eval, a);
  add_data(eval, a)->required();
  add_json(eval, a);
  add_preparation(eval, a);
  add_loss(eval, a);

  Flags predict(app, a, "predict", "Print the class of each example", predict_command);
  add_model(predict, a);
  predict.value("FILE", "", a.files, "Images, folders of them, CSV or array files")->required();
  predict.value("--top", "N", a.top, "Print the N likeliest classes (default: 1)")->check(positive());
  add_json(predict, a);
  add_preparation(predict, a);

  Flags inspect(app, a, "inspect", "Say what `finetune` would train, what blocks it and what it costs",
                inspect_command);
  add_model(inspect, a);
  CLI::Option* data = add_data(inspect, a);
  add_inputs(inspect, a)->excludes(data);
  inspect.toggle("--lowered", a.lowered, "Print the primitive commands of the forward and backward pass");
  add_json(inspect, a);
  add_training(inspect, a);

  Flags run(app, a, "run", "Compute every output", run_command);
  add_model(run, a);
  add_inputs(run, a);
  run.value("--out", "FILE", a.out, "Write the outputs, as npz")->required();

  Flags grad(app, a, "grad", "Compute the gradients of inputs and weights", grad_command);
  add_model(grad, a);
  add_inputs(grad, a);
  grad.value("--output-grads", "FILE", a.output_gradients, "The gradient that arrives at one or more outputs")
      ->required();
  grad.value("--train", "REGEX", a.train.train.pattern, "Also for the initializers with a match in their name");
  grad.value("--out", "FILE", a.out, "Write the gradients, as npz")->required();

  Flags bench(app, a, "bench", "Time inference", bench_command);
  add_model(bench, a);
  add_inputs(bench, a);
  bench.value("--seconds", "X", a.seconds, "How long to time, after warming up (default: 1)")->check(not_negative());
  bench.toggle("--profile", a.profile, "Also give time, GFLOP/s and GB/s for each command");
  add_json(bench, a);

  Flags merge(app, a, "merge", "Write a model, with its adapter merged in, as one ONNX file", merge_command);
  add_model(merge, a);
  merge.value("--out", "FILE", a.out, "The ONNX file to write")->required();

  Flags demo(app, a, "demo", "Fine-tune a built-in model on built-in data", demo_command);
  demo.value("--out", "DIR", a.out, "Where to put the model, the data and the results (default: regio-demo)");
  add_threads(demo, a);
}

}  // namespace

Arguments parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Runs and fine-tunes ONNX models on the device.", "regio");
  app.set_version_flag("--version", "regio " REGIO_VERSION);
  app.footer("`regio COMMAND --help` lists a command's flags. Exit status: 0 on success, 2 on wrong usage, else 1.");
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  if (arguments.command == nullptr) throw UsageError("a command is needed, such as finetune or demo");
  if (arguments.command == finetune_command && arguments.out.empty() && arguments.adapter_out.empty()) {
    throw UsageError("--out or --save-adapter is required");
  }
  arguments.train.threads = arguments.threads;
  arguments.train.scratch_directory = arguments.data_options.scratch_directory;
  // Training is bound by memory, so there a copy of unaligned weights on disk is worth its time.
  if (arguments.command == finetune_command || arguments.command == inspect_command) {
    arguments.load.scratch_directory = arguments.train.scratch_directory;
  }
  return arguments;
}

}  // namespace regio::cli
