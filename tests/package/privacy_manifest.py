"""Apple's privacy manifest declares just those required-reason APIs that the library calls.

Takes the manifest's path, and the library's undefined symbols on standard input.
"""

import plistlib
import sys
from pathlib import Path

# The C functions of each category, and the reasons that Apple allows for it. The others are Objective-C's alone.
ATTRIBUTE_LISTS = {"getattrlist", "fgetattrlist", "getattrlistat"}
CATEGORIES = {
    "FileTimestamp": (
        {"stat", "fstat", "fstatat", "lstat", "getattrlistbulk", *ATTRIBUTE_LISTS},
        {"DDA9.1", "C617.1", "3B52.1", "0A2A.1"},
    ),
    "DiskSpace": (
        {"statfs", "statvfs", "fstatfs", "fstatvfs", *ATTRIBUTE_LISTS},
        {"85F4.1", "E174.1", "7D9E.1", "B728.1"},
    ),
    "SystemBootTime": ({"mach_absolute_time"}, {"35F9.1", "8FFB.1", "3D61.1"}),
}


def main() -> None:
    imported = {symbol.removeprefix("_") for symbol in sys.stdin.read().split()}
    called = {name for name, (functions, _) in CATEGORIES.items() if functions & imported}
    declared = {
        entry["NSPrivacyAccessedAPIType"].removeprefix("NSPrivacyAccessedAPICategory"): set(
            entry["NSPrivacyAccessedAPITypeReasons"]
        )
        for entry in plistlib.loads(Path(sys.argv[1]).read_bytes())["NSPrivacyAccessedAPITypes"]
    }
    if called != set(declared):
        sys.exit(f"The library calls {sorted(called)}, but the manifest declares {sorted(declared)}.")
    for name, reasons in declared.items():
        if not reasons or not reasons <= CATEGORIES[name][1]:
            sys.exit(f"Apple does not allow the reasons {sorted(reasons)} for {name}.")


if __name__ == "__main__":
    main()
