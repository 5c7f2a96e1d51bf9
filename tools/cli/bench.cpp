#include <algorithm>

#include "commands.hpp"
#include "job.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

/// The sorted times of at least `least` runs, which together take about `seconds`.
std::vector<double> time_runs_ms(const std::function<void()>& run, double seconds, size_t least) {
  constexpr size_t kMostRuns = 1'000'000;
  std::vector<double> times;
  for (const Stopwatch all; times.size() < least || (all.seconds() < seconds && times.size() < kMostRuns);) {
    const Stopwatch one;
    run();
    times.push_back(one.seconds() * 1000);
  }
  std::sort(times.begin(), times.end());
  return times;
}

double billions_per_second(int64_t amount, double seconds) {
  return seconds > 0 ? static_cast<double>(amount) / seconds / 1e9 : 0;
}

Json profile_json(const std::vector<CommandProfile>& profile) {
  Json commands = Json::array();
  for (const CommandProfile& command : profile) {
    commands.push_back({{"origin", command.origin},
                        {"command", command.summary},
                        {"runner", command.runner},
                        {"ms", command.seconds * 1000},
                        {"gflops", billions_per_second(command.flops, command.seconds)},
                        {"gbps", billions_per_second(command.traffic_bytes, command.seconds)}});
  }
  return commands;
}

void print_profile(const std::vector<CommandProfile>& profile) {
  double total = 1e-12;
  for (const CommandProfile& command : profile) total += command.seconds;
  std::vector<std::vector<std::string>> rows{{"ms", "share", "GFLOP/s", "GB/s", "runner", "command", "origin"}};
  for (const CommandProfile& command : profile) {
    rows.push_back({fmt::format("{:.3f}", command.seconds * 1000),
                    fmt::format("{:.1f}%", 100 * command.seconds / total),
                    fmt::format("{:.1f}", billions_per_second(command.flops, command.seconds)),
                    fmt::format("{:.1f}", billions_per_second(command.traffic_bytes, command.seconds)), command.runner,
                    command.summary, command.origin});
  }
  print_table("rrrrlll", rows);
}

}  // namespace

void bench_command(const Arguments& arguments) {
  const Tensors inputs = load_inputs(arguments);
  const Stopwatch since_load;
  Runner runner(load_model(arguments), run_options(arguments));
  const Tensors outputs = runner.run(inputs);
  const double first_ms = since_load.seconds() * 1000;

  const auto run = [&] { runner.run_into(inputs, outputs); };
  time_runs_ms(run, arguments.seconds / 5, 1);
  const std::vector<double> times = time_runs_ms(run, arguments.seconds, 3);
  const double median_ms = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  std::vector<CommandProfile> profile;
  if (arguments.profile) profile = runner.profile(inputs, static_cast<int>(std::min<size_t>(times.size(), 1000)));

  if (arguments.json) {
    Json result{{"median_ms", median_ms}, {"min_ms", times.front()},     {"first_ms", first_ms},
                {"runs", times.size()},   {"threads", runner.threads()}, {"instruction_set", runner.instruction_set()}};
    if (arguments.profile) result["profile"] = profile_json(profile);
    return print(to_line(result));
  }
  if (arguments.profile) print_profile(profile);
  print(fmt::format("median_ms {:.4f}\nmin_ms {:.4f}\nfirst_ms {:.1f}\nruns {}\nthreads {}\ninstruction_set {}",
                    median_ms, times.front(), first_ms, times.size(), runner.threads(), runner.instruction_set()));
}

}  // namespace regio::cli
