// What the sources for all systems but Windows share. No other includes it.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <string>

namespace regio {

/// Throws ErrorKind::Io with "cannot <action> <name>" and the reason that errno holds.
[[noreturn]] void fail_with_errno(const char* action, const std::string& name);

/// As fsync, but through the drive's own cache too.
int sync_to_disk(int descriptor);

/// Drops the read-only tables of all shared libraries from resident memory. Loading has read those, megabytes in all,
/// and little of them is needed again. Each system's folder defines it.
void release_library_tables();

}  // namespace regio
