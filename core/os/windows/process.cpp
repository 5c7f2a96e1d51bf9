#include <fcntl.h>
#include <io.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "core/os/arm_features.hpp"
#include "core/os/caches.hpp"
#include "core/os/processor.hpp"
#include "core/os/program.hpp"
#include "core/os/residency.hpp"
#include "core/os/windows/win32.hpp"

// This one needs windows.h before it.
#include <psapi.h>

namespace regio {
namespace {

PROCESS_MEMORY_COUNTERS memory_counters() {
  PROCESS_MEMORY_COUNTERS counters{};
  if (GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters) == 0) {
    fail_with_last_error("measure", "the memory of this process");
  }
  return counters;
}

}  // namespace

ArmFeatures arm_features() { return {}; }

int available_processors() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  // The mask is empty for a process that spans several groups of 64.
  return allowed != 0 ? std::popcount(allowed) : std::max<int>(1, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

CacheSizes cache_sizes() {
  DWORD size_bytes = 0;
  GetLogicalProcessorInformation(nullptr, &size_bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(size_bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  if (GetLogicalProcessorInformation(parts.data(), &size_bytes) == 0) return {};
  CacheSizes sizes;
  for (const auto& part : parts) {
    const bool serves_first_core = (part.ProcessorMask & 1) != 0;
    if (part.Relationship != RelationCache || !serves_first_core || part.Cache.Type == CacheInstruction) continue;
    if (part.Cache.Level == 1) sizes.first_bytes = part.Cache.Size;
    if (part.Cache.Level == 2) sizes.second_bytes = part.Cache.Size;
  }
  return sizes;
}

int fork_generation() { return 0; }

Residency process_residency() { return {static_cast<int64_t>(memory_counters().WorkingSetSize)}; }

int64_t peak_resident_bytes() { return static_cast<int64_t>(memory_counters().PeakWorkingSetSize); }

void prepare_program() {
  for (std::FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  std::setvbuf(stderr, nullptr, _IONBF, 0);  // it is buffered if it goes to a file
  // The console outlives the program.
  static const UINT earlier_code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] {
    std::fflush(stdout);
    SetConsoleOutputCP(earlier_code_page);
  });
  HANDLE console = GetStdHandle(STD_ERROR_HANDLE);
  DWORD mode = 0;
  if (GetConsoleMode(console, &mode) != 0) SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

std::optional<int> terminal_columns() {
  CONSOLE_SCREEN_BUFFER_INFO screen;
  if (GetConsoleScreenBufferInfo(GetStdHandle(STD_ERROR_HANDLE), &screen) == 0) return std::nullopt;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

void handle_interrupts(void (*handler)(int signal)) {
  static void (*chosen)(int) = nullptr;
  chosen = handler;
  const auto on_event = [](DWORD event) -> BOOL {
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) return FALSE;
    chosen(SIGINT);
    return TRUE;
  };
  SetConsoleCtrlHandler(on_event, TRUE);
}

void end_by_signal(int /*signal*/) { TerminateProcess(GetCurrentProcess(), STATUS_CONTROL_C_EXIT); }

}  // namespace regio
