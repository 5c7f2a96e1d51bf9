#include "demo.hpp"

#include <algorithm>
#include <filesystem>

#include "commands.hpp"
#include "core/os/path.hpp"
#include "evaluation.hpp"
#include "finetune.hpp"
#include "regio/files.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

std::string shell_word(const std::string& word) {
  const auto is_safe = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '.' || c == '/' || c == '_';
  };
  if (std::all_of(word.begin(), word.end(), is_safe)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

}  // namespace

void demo_command(const Arguments& arguments) {
  const std::filesystem::path folder = to_path(arguments.out.empty() ? "regio-demo" : arguments.out);
  std::error_code failed;
  std::filesystem::create_directories(folder, failed);
  if (failed) throw std::system_error(failed, "cannot create the folder " + folder.string());
  const auto in_folder = [&](std::string_view name) { return (folder / name).generic_string(); };
  for (const EmbeddedFile& embedded : demo_files()) {
    OutputFile file(in_folder(embedded.name));
    file.write(embedded.bytes);
    file.commit();
  }

  // The demo runs the very command that it prints. With --keep-last, the held-out images choose nothing.
  const std::string tuned = in_folder("fashion-tuned.onnx");
  const std::vector<std::string> words{"regio",
                                       "finetune",
                                       in_folder("fashion.onnx"),
                                       "--data",
                                       in_folder("rotated-train.npz"),
                                       "--val",
                                       in_folder("rotated-test.npz"),
                                       "--epochs",
                                       "4",
                                       "--lr",
                                       "0.002",
                                       "--keep-last",
                                       "--curve",
                                       in_folder("fashion-loss.svg"),
                                       "--out",
                                       tuned};
  std::vector<const char*> pointers;
  std::string command;
  for (const std::string& word : words) {
    pointers.push_back(word.c_str());
    command += " " + shell_word(word);
  }
  Arguments job = parse_arguments(static_cast<int>(pointers.size()), pointers.data());
  job.train.threads = arguments.threads;
  job.train.precision = arguments.train.precision;

  print(
      "This classifier has learnt Fashion-MNIST (Zalando Research) from upright photos.\n"
      "A new camera lies on its side. Fine-tuning on 1,500 of its photos, and testing on 1,000 others:\n");
  const Stopwatch watch;
  const FitResult result = finetune(job);
  const Evaluation before = result.before.value();
  const Evaluation after = result.after.value();
  print("");
  print_classes(after);
  print(fmt::format("\nHeld-out accuracy before: {:.1f}%\nHeld-out accuracy after:  {:.1f}%",
                    100 * before.accuracy.value(), 100 * after.accuracy.value()));
  print(plain_lines(
      fmt::format("That took {:.1f} s, and wrote {}. To repeat it:\n\n {}", watch.seconds(), tuned, command)));
}

}  // namespace regio::cli
