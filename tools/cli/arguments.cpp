#include "arguments.hpp"

#include <cmath>

#include "commands.hpp"
#include "flags.hpp"
#include "option_flags.hpp"

namespace regio::cli {
namespace {

using Group = TrainOption::Group;

/// A flag whose value `set_option` reads.
CLI::Option* add_data_option(Flags& flags, Arguments& a, const char* flag, const char* name, const char* placeholder,
                             const char* help) {
  return flags.custom(flag, placeholder, help, [&a, name](const std::string& word) {
    try {
      set_option(a.data_options, name, word);
    } catch (const Error&) {
      return false;
    }
    return true;
  });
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
  flags.value("--threads", "N", a.threads, "Threads to use (default: one for each fast processor)")
      ->check(bounded(0, 4097, "0 to 4096"));
}

void add_computing(Flags& flags, Arguments& a) {
  add_threads(flags, a);
  add_option(flags, "precision", a.train);
}

void add_model(Flags& flags, Arguments& a) {
  flags.value("MODEL", "", a.model, "An ONNX file, or the folder of a model")->required();
  flags.value("--adapter", "PATH", a.adapter,
              "Load an adapter of `finetune --save-adapter`, or of PEFT, beside the model");
  flags.toggle("--any-base", a.any_base, "Load it though it was trained on other weights");
  flags
      .custom("--functions", "FILE", "Define custom operators by the functions of this ONNX file; may be repeated",
              [&a](const std::string& path) {
                a.functions.push_back(path);
                return true;
              })
      ->take_all();
  add_computing(flags, a);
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

void add_budget(Flags& flags, Arguments& a) {
  flags.custom(
      "--memory-budget", "SIZE", "Bound the process's peak resident memory, as in 64MiB",
      [&a](const std::string& word) { return (a.train.memory_budget_bytes = parse_size(word).value_or(0)) > 0; });
}

void add_json(Flags& flags, Arguments& a) { flags.toggle("--json", a.json, "Print JSON"); }

CLI::Option* add_data(Flags& flags, Arguments& a) {
  return flags.value(
      "--data", "PATH", a.data,
      "Examples: npz, safetensors, CSV, JSON Lines, or a folder of class folders of images, sounds or tables");
}

void add_encoding(Flags& flags, Arguments& a) {
  flags.value("--encoding", "NAME", a.data_options.encoding,
              "Of text files without a byte-order mark, such as windows-1250 (default: UTF-8)");
}

void add_tokenizer(Flags& flags, Arguments& a) {
  flags.value("--tokenizer", "DIR", a.data_options.tokenizer,
              "The folder of tokenizer.json (default: the model's, or one up)");
}

void add_generation(Flags& flags, Arguments& a) {
  GenerateOptions& options = a.generate;
  flags.value("--prompt", "TEXT", a.prompt, "The user's message")->required();
  CLI::Option* system = flags.value("--system", "TEXT", a.system, "A system message before it");
  flags.toggle("--raw", a.raw, "Continue the prompt as it is, without the chat template")->excludes(system);
  add_tokenizer(flags, a);
  flags.value("--max-tokens", "N", options.max_tokens, "Stop after N tokens (default: 256)")->check(positive());
  flags
      .value("--temperature", "X", options.temperature,
             "0 takes the likeliest token; more is bolder (default: the model's, or 0)")
      ->check(not_negative());
  flags
      .value("--top-k", "N", options.top_k,
             "Draw among the N likeliest tokens; 0 keeps all (default: the model's, or 0)")
      ->check(not_negative());
  flags
      .value("--top-p", "X", options.top_p,
             "Draw among the likeliest tokens that sum to X (default: the model's, or 1)")
      ->check(bounded(1e-300, std::nextafter(1.0, 2.0), "a number above 0 and at most 1"));
  flags
      .value("--repetition-penalty", "X", options.repetition_penalty,
             "Above 1, the tokens so far are less likely again (default: the model's, or 1)")
      ->check(positive());
  flags.toggle("--ignore-unsupported", options.ignore_unsupported, "Do without the model's settings that regio lacks");
  flags.value("--seed", "N", options.seed, "Seeds the draws (default: 0)");
}

void add_preparation(Flags& flags, Arguments& a) {
  ImageOptions& images = a.data_options.images;
  flags.heading("Data");
  add_options(flags, Group::Data, a.train);
  flags.value("--label", "NAME", a.data_options.label,
              "The array or CSV column of the labels; a column also by number, several as A,B");
  add_data_option(flags, a, "--ignore", "ignored", "NAME", "Leave out this array, column or key; may be repeated")
      ->take_all();
  add_encoding(flags, a);
  add_data_option(flags, a, "--image-size", "size", "N|HxW",
                  "The size of an image, if the model leaves it open (default: as it records, or 224)");
  CLI::Option* resize =
      flags.value("--resize", "N", images.resize, "Scale the shorter side to N before cutting out the centre");
  resize->check(positive());
  flags.toggle("--stretch", "Squeeze the whole image into the size instead", [&images] { images.stretch = true; })
      ->excludes(resize);
  add_data_option(flags, a, "--mean", "mean", "R,G,B", "Subtract this from pixels in [0, 1] (default: ImageNet's)");
  add_data_option(flags, a, "--std", "deviation", "R,G,B",
                  "Then divide by this, which is above 0 (default: ImageNet's)");
  flags
      .value("--sample-rate", "HZ", a.data_options.sample_rate,
             "Resample sounds to this (default: as the model records)")
      ->check(positive());
  flags.value("--language", "CODE", a.data_options.language,
              "Of speech, such as en, or auto (default: as the model records, or auto)");
  flags.value("--lengths", "NAME", a.data_options.lengths, "The array that holds the length of each padded sequence");
  flags.toggle("--skip-bad-files", a.data_options.skip_unreadable, "Leave out the files that cannot be read");
  add_tokenizer(flags, a);
  flags.value("--max-length", "N", a.data_options.max_length, "Cut each row of text to N tokens")->check(positive());
}

void add_loss(Flags& flags, Arguments& a) {
  LossOptions& loss = a.train.loss;
  flags.heading("Loss");
  add_options(flags, Group::Loss, a.train);
  flags.find("--loss")->transform([&loss](const std::string& word) -> std::string {
    if (word.find_first_of("./") == std::string::npos) return word;
    loss.file = word;
    return "auto";
  });
  flags.custom("--class-weights", "balanced|W,W,...", "Weigh the classes", [&loss](const std::string& word) {
    loss.balance_classes = word == "balanced";
    loss.class_weights = parse_numbers(word, 0).value_or(std::vector<double>());
    return loss.balance_classes || !loss.class_weights.empty();
  });
}

void add_requantise(Flags& flags, Arguments& a) {
  flags.toggle("--requantise", a.requantise,
               "Round the adapters into quantised or 16-bit weights, and say what that costs");
}

void add_training(Flags& flags, Arguments& a) {
  flags.heading("Results");
  flags.value("--out", "FILE", a.out, "Write the tuned ONNX file");
  flags.value("--save-adapter", "FILE", a.adapter_out, "Write only what trained, as safetensors");
  flags.custom("--adapter-format", "regio|peft", "With peft, the adapter is a folder that PEFT loads",
               [&a](const std::string& word) {
                 a.peft_format = word == "peft";
                 return a.peft_format || word == "regio";
               });
  add_requantise(flags, a);
  flags.value("--log", "FILE", a.log, "Record each step and validation, as JSON Lines");
  flags.value("--curve", "FILE", a.curve, "Draw the loss curve, as SVG");
  add_preparation(flags, a);
  flags.toggle("--flip", a.data_options.images.flip, "Mirror half of the training images");
  flags.toggle("--crop", a.data_options.images.crop, "Cut the training images at a random place");
  flags.toggle("--no-augment", "Flip, scale and shift a detector's photos only as --flip and --crop say",
               [&a] { a.data_options.images.augment = false; });
  flags.heading("Recipe");
  add_options(flags, Group::Recipe, a.train);
  add_loss(flags, a);
  flags.heading("What trains (default: every parameter)");
  add_options(flags, Group::Trainables, a.train);
  flags.heading("Validation");
  flags.value("--val", "PATH", a.validation, "Examples to validate on after each epoch");
  add_options(flags, Group::Validation, a.train);
  flags.heading("Device");
  add_budget(flags, a);
  add_options(flags, Group::Device, a.train);

  flags.find("--steps")->excludes("--epochs");
  flags.find("--val-split")->excludes("--val");
  flags.find("--lora-alpha")->needs("--lora");
  flags.find("--lora-on")->needs("--lora");
  flags.find("--checkpoint-every")->needs("--checkpoint");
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
  eval.value("--split", "train|val|test", a.data_options.split, "The part of a data.yaml to read (default: val)");
  add_json(eval, a);
  add_budget(eval, a);
  add_preparation(eval, a);
  add_loss(eval, a);

  Flags predict(app, a, "predict", "Print the class of each example", predict_command);
  add_model(predict, a);
  predict.value("FILE", "", a.files, "Images, sounds, folders of them, CSV or array files")->required();
  predict.value("--top", "N", a.top, "Print the N likeliest classes (default: 1)")->check(positive());
  predict.value("--draw", "DIR", a.drawings, "Write each photo there, with the boxes that a detector finds");
  add_json(predict, a);
  add_budget(predict, a);
  add_preparation(predict, a);

  Flags generate(app, a, "generate", "Answer a prompt with a language model", generate_command);
  add_model(generate, a);
  add_generation(generate, a);
  add_budget(generate, a);
  add_json(generate, a);

  Flags tokenize(app, a, "tokenize", "Print the tokens of each row of text, and which of them train", tokenize_command);
  tokenize.value("DIR", "", a.data_options.tokenizer, "The folder of tokenizer.json")->required();
  tokenize.value("--data", "FILE", a.data, "Rows of text: JSON Lines or CSV")->required();
  add_encoding(tokenize, a);
  add_threads(tokenize, a);

  Flags inspect(app, a, "inspect", "Say what `finetune` would train, what blocks it and what it costs",
                inspect_command);
  add_model(inspect, a);
  CLI::Option* data = add_data(inspect, a);
  add_inputs(inspect, a)->excludes(data);
  CLI::Option* lowered =
      inspect.toggle("--lowered", a.lowered, "Print the primitive commands of the forward and backward pass");
  inspect.value("--after", "PASS", a.after_pass, "Print them as this pass leaves them, such as layout")->needs(lowered);
  inspect
      .toggle("--operators", a.operators, "Only list the operators, as a reduced build's REGIO_OPERATORS takes them")
      ->excludes(lowered);
  add_json(inspect, a);
  add_training(inspect, a);

  Flags run(app, a, "run", "Compute every output", run_command);
  add_model(run, a);
  add_inputs(run, a);
  add_budget(run, a);
  run.value("--out", "FILE", a.out, "Write the outputs, as npz")->required();

  Flags grad(app, a, "grad", "Compute the gradients of inputs and weights", grad_command);
  add_model(grad, a);
  add_inputs(grad, a);
  add_budget(grad, a);
  grad.value("--output-grads", "FILE", a.output_gradients, "The gradient that arrives at one or more outputs")
      ->required();
  grad.value("--train", "REGEX", a.train.train.pattern, "Also for the initializers with a match in their name");
  grad.value("--out", "FILE", a.out, "Write the gradients, as npz")->required();

  Flags bench(app, a, "bench", "Time inference", bench_command);
  add_model(bench, a);
  add_inputs(bench, a);
  add_budget(bench, a);
  bench.value("--seconds", "X", a.seconds, "How long to time, after warming up (default: 1)")->check(not_negative());
  bench.toggle("--profile", a.profile, "Also give time, GFLOP/s and GB/s for each command");
  add_json(bench, a);

  Flags merge(app, a, "merge", "Write a model, with its adapter merged in, as one ONNX file", merge_command);
  add_model(merge, a);
  merge.value("--out", "FILE", a.out, "The ONNX file to write")->required();
  add_requantise(merge, a);
  merge.value("--data", "PATH", a.data, "Labelled examples on which to measure that cost");
  add_encoding(merge, a);

  Flags demo(app, a, "demo", "Fine-tune a built-in model on built-in data", demo_command);
  demo.value("--out", "DIR", a.out, "Where to put the model, the data and the results (default: regio-demo)");
  add_computing(demo, a);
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
  suit_training(arguments.data_options, arguments.train);
  // Where memory is the bound, a copy of unaligned weights on disk is worth its time.
  if (arguments.command == finetune_command || arguments.command == inspect_command ||
      arguments.train.memory_budget_bytes > 0) {
    arguments.load.scratch_directory = arguments.train.scratch_directory;
  }
  return arguments;
}

}  // namespace regio::cli
