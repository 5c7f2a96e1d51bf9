#!/usr/bin/env bash
# Checks the format and lints of all C, C++ and Python.
source "$(dirname "$0")/setup.sh"

install_packages git clang-format clang-tidy
configure_all

git ls-files -z '*.cpp' '*.hpp' '*.c' '*.h' | xargs -0 clang-format --dry-run --Werror
"$venv/bin/python" tools/dev/check_includes.py
"$venv/bin/ruff" check .
"$venv/bin/ruff" format --check .
"$venv/bin/mypy"

cmake --build build --target tools/cli/demo_files.cpp  # generated, and part of the tool
# Each target is one source that includes the others, so the system's headers are read once for each.
"$venv/bin/python" - <<'PYTHON' | xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy -p build --quiet
import json

with open("build/compile_commands.json") as commands:
    for command in json.load(commands):
        if "nanobind-static" not in command["command"]:
            print(command["file"])
PYTHON
