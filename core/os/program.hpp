// For a program of regio's own. The library calls none of this: an app's process is the app's concern.
#pragma once

#include <optional>

namespace regio {

/// To be called first. Standard output then takes UTF-8 and changes no byte, and a limit on file size is an error like
/// a full disk.
void prepare_program();

/// The width of the terminal behind standard error; 0 if it does not tell. Nothing if that is no terminal.
std::optional<int> terminal_columns();

/// Calls `handler` for each Ctrl-C or polite request to end. It must be fit for a signal handler.
void handle_interrupts(void (*handler)(int signal));
/// Ends the process as that signal does by default.
void end_by_signal(int signal);

}  // namespace regio
