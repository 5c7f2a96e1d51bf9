#!/usr/bin/env bash
# Installs what is missing, builds everything and runs the tests. Arguments go to CMake.
source "$(dirname "$0")/dev/setup.sh"

configure_all "$@"
cmake --build --preset default
ctest --preset default
