// A folder in which the program is run.
#pragma once

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "regio/data.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {

using Json = nlohmann::json;

/// With REGIO_WINDOWS_PROGRAM set, the tests drive that program under Wine instead.
inline const char* windows_program() { return std::getenv("REGIO_WINDOWS_PROGRAM"); }

/// The status after Ctrl-C. Wine leaves the last byte of STATUS_CONTROL_C_EXIT.
inline int interrupted_status() { return windows_program() != nullptr ? 0x3A : -SIGINT; }

struct Outcome {
  int status = 0;  ///< The exit status, or the signal's number negated.
  std::string out;
  std::string errors;
  int64_t peak_bytes = 0;  ///< Of resident memory, on Linux.
};

/// A folder with m.onnx, which computes y = x w + b, and data.npz, whose label is the larger of x's two entries.
class Workplace : public Folder {
 public:
  Workplace() {
    using namespace proto;
    write("m.data", raw<float>({1, 2, 3, 4}));
    write("m.onnx", model(node("Gemm", {"x", "w", "b"}, {"y"}) + initializer("w", kFloat, {2, 2}, external("m.data")) +
                          weight("b", {2}, {0, 0}) + input("x", {-1, 2}) + output("y", {-1, 2})));
    const Tensor x = Tensor::of<float>({4, 2}, {1, 0, 0, 1, 2, 0, 0, 2});
    data::write_npz(*this / "in.npz", {{"x", x}});
    data::write_npz(*this / "data.npz", {{"x", x}, {"labels", Tensor::of<int64_t>({4}, {0, 1, 0, 1})}});
  }

  bool is_native = false;  ///< Whether it runs the native program in any case.

  pid_t start(const std::string& command, rlim_t most_file_bytes = RLIM_INFINITY) const {
    std::istringstream stream(command);
    std::vector<std::string> words{REGIO_PROGRAM};
    if (windows_program() != nullptr && !is_native) words = {"wine", windows_program()};
    for (std::string word; stream >> word;) words.push_back(word);
    std::vector<char*> pointers(words.size() + 1);
    std::transform(words.begin(), words.end(), pointers.begin(), [](std::string& word) { return word.data(); });
    const pid_t child = fork();
    if (child != 0) return child;
    dup2(creat((streams_ / "out").c_str(), 0600), STDOUT_FILENO);
    dup2(creat((streams_ / "errors").c_str(), 0600), STDERR_FILENO);
    const rlimit cap{most_file_bytes, most_file_bytes};
    if (most_file_bytes != RLIM_INFINITY) setrlimit(RLIMIT_FSIZE, &cap);
    if (windows_program() != nullptr) std::signal(SIGXFSZ, SIG_IGN);  // Windows has no such signal
    if (chdir(path().c_str()) == 0) execvp(pointers[0], pointers.data());
    _exit(127);
  }

  Outcome finish(pid_t child) const {
    int status = 0;
    rusage usage{};
    REQUIRE(wait4(child, &status, 0, &usage) == child);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents_of(streams_ / "out"),
            contents_of(streams_ / "errors"), usage.ru_maxrss * 1024};
  }

  std::string succeed(const std::string& command) const {
    const Outcome outcome = finish(start(command));
    CAPTURE(command, outcome.errors);
    REQUIRE(outcome.status == 0);
    return outcome.out;
  }

  Json json(const std::string& command) const { return Json::parse(succeed(command + " --json")); }

  /// The command must say `cause` and leave no file.
  void refuse(int status, const std::string& command, const std::string& cause) const {
    const std::set<std::string> before = names();
    const Outcome outcome = finish(start(command));
    CAPTURE(command);
    CHECK(outcome.status == status);
    CHECK_THAT(outcome.errors, mentions(cause));
    CHECK(outcome.out.empty());
    CHECK(names() == before);
  }

  /// Sends `signal` to a run whose log is the pipe "log", once it has taken a step. While nobody reads that pipe the
  /// run can only go a pipe's length further. `meanwhile` is called before the signal.
  Outcome interrupt(const std::string& command, int signal, const std::function<void()>& meanwhile = {}) const {
    REQUIRE(mkfifo((*this / "log").c_str(), 0600) == 0);
    const pid_t child = start(command + " --log log");
    std::ifstream log(*this / "log");
    std::string line;
    std::getline(log, line);
    if (meanwhile) meanwhile();
    kill(child, signal);
    kill(child, signal);  // as `timeout` does
    log.ignore(std::numeric_limits<std::streamsize>::max());
    std::filesystem::remove(*this / "log");
    return finish(child);
  }

 private:
  Folder streams_;
};

}  // namespace regio::test
