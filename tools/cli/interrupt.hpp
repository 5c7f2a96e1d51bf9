// Ctrl-C, and the system's polite request to end.
#pragma once

namespace regio::cli {

/// From now on SIGINT and SIGTERM only make `interrupted` true. Another one, a second later, ends the process.
void defer_interrupts();
bool interrupted();
/// Ends the process by the signal that was deferred, if any, so that a calling script stops too.
void resume_interrupt();

}  // namespace regio::cli
