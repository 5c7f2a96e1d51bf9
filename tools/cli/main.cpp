#include <cstdio>
#include <new>

#include "arguments.hpp"
#include "core/os/program.hpp"
#include "interrupt.hpp"
#include "job.hpp"
#include "terminal.hpp"

namespace {

int wrong_usage(const std::string& message) {
  regio::cli::say("regio: " + message);
  regio::cli::say("Run with --help for the usage.");
  return 2;
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only reporting an error can still throw
int main(int count, char** words) {
  using namespace regio::cli;
  regio::prepare_program();
  try {
    const Arguments arguments = parse_arguments(count, words);
    if (arguments.command != nullptr) arguments.command(arguments);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return 0;
    say("regio: cannot write the result to standard output");
  } catch (const UsageError& error) {
    return wrong_usage(error.what());
  } catch (const regio::UnfitOption& error) {
    return wrong_usage(with_flags(error.what()));
  } catch (const std::bad_alloc&) {
    std::fputs("regio: out of memory\n", stderr);
  } catch (const std::exception& error) {
    say("regio: " + with_flags(error.what()));
  }
  resume_interrupt();
  return 1;
}
