"""Checks that includes run one way between the project's rooms, and that only core/os names an operating system."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LIBRARY = "tools/libregio"
# What each room may include beside itself. A file belongs to the longest of these paths that it lies under.
MAY_INCLUDE = {
    "core": [],
    "schema": ["core"],
    "backend_cpu": ["core"],
    # The builder compiles and runs what a shape depends on.
    "geometry/builder": ["core", "geometry/passes"],
    "geometry/passes": ["core", "geometry/builder"],
    "geometry/grad": ["core", "geometry/builder"],
    "geometry/rules": ["core", "geometry/builder"],
    f"{LIBRARY}/include": ["core/include", "schema/include"],
    f"{LIBRARY}/images": ["core", f"{LIBRARY}/include"],
}
# Each of the library's rooms may include the engine and the rooms before it.
ROOMS = [f"{LIBRARY}/{room}" for room in ("include", "session", "generate", "edit", "recipe", "loss", "tasks", "train")]
MAY_INCLUDE |= {room: ["core", "schema", "geometry", *ROOMS[:place]] for place, room in enumerate(ROOMS) if place > 0}
MAY_INCLUDE[f"{LIBRARY}/folder"] = ["core", "schema", *(f"{LIBRARY}/{room}" for room in ("include", "edit", "images"))]
MAY_INCLUDE[f"{LIBRARY}/api"] = [
    "core",
    "schema",
    "geometry",
    "backend_cpu/cpu_backend.hpp",
    *ROOMS,
    f"{LIBRARY}/folder",
    f"{LIBRARY}/images",
]
MAY_INCLUDE[f"{LIBRARY}/c"] = ["core", "schema", "geometry", *ROOMS, f"{LIBRARY}/images", f"{LIBRARY}/api"]
PUBLIC = ["core/include", "schema/include", f"{LIBRARY}/include"]
MAY_INCLUDE |= {f"tools/{tool}": PUBLIC for tool in ("bindings", "dev", "examples")}
MAY_INCLUDE["tools/cli"] = [*PUBLIC, "core/os/path.hpp", "core/os/program.hpp"]
NAME_HINTS = f"{LIBRARY}/session/name_hints.hpp"
MAY_INCLUDE[f"{LIBRARY}/folder"].append(NAME_HINTS)
MAY_INCLUDE[f"{LIBRARY}/data"] = [*PUBLIC, NAME_HINTS, "core/one_line.hpp", "core/os/path.hpp", f"{LIBRARY}/images"]
# It adds to the C API.
MAY_INCLUDE[f"{LIBRARY}/text"] = [*PUBLIC, NAME_HINTS, "core/os/path.hpp", f"{LIBRARY}/data", f"{LIBRARY}/c"]
MAY_INCLUDE[f"{LIBRARY}/text"].append(f"{LIBRARY}/recipe/example_options.hpp")

MAY_NAME_A_SYSTEM = ["core/os"]
SYSTEM = re.compile(
    r"#include <(sys/|linux/|mach/|android/|emscripten|windows\.h|unistd\.h|fcntl\.h|dirent\.h|dlfcn\.h|malloc\.h"
    r'|link\.h|pthread\.h|sched\.h)|#include "core/os/\w+/|"/(proc|sys)/'
    r"|\b(__linux__|__APPLE__|__ANDROID__|__EMSCRIPTEN__|_WIN32)\b"
)


def lies_under(path: str, places: list[str]) -> bool:
    return any(path == place or path.startswith(f"{place}/") for place in places)


def resolved(name: str, source: str) -> str | None:
    candidates = (Path(folder, name) for folder in (str(Path(source).parent), ".", *PUBLIC))
    return next((path.resolve().relative_to(Path.cwd()).as_posix() for path in candidates if path.exists()), None)


def faults_in(source: str) -> Iterator[str]:
    room = max((room for room in MAY_INCLUDE if lies_under(source, [room])), key=len, default=None)
    if room is None:
        yield f"{source}: it lies in no room; add its folder to {Path(__file__).name}"
        return
    for number, line in enumerate(Path(source).read_text().splitlines(), 1):
        include = re.match(r'#include ["<](.+?)[">]', line)
        target = include and resolved(include[1], source)
        if target and not lies_under(target, [room, *MAY_INCLUDE[room]]):
            yield f"{source}:{number}: {room} may not include {target}"
        if SYSTEM.search(line) and not lies_under(source, MAY_NAME_A_SYSTEM):
            yield f"{source}:{number}: only core/os may name an operating system"


def main() -> int:
    command = ["git", "ls-files", "*.cpp", "*.hpp", "*.c", "*.h", ":!tests"]
    sources = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    faults = [fault for source in sources for fault in faults_in(source)]
    print(*faults, sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
