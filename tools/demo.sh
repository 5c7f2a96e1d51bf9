#!/usr/bin/env bash
# Installs what is missing, builds build/bin/regio and runs its demo.
source "$(dirname "$0")/dev/setup.sh"

install_packages "${library_packages[@]}" "${tool_packages[@]}"
if [[ ! -e build/build.ninja ]]; then
  cmake --preset default -DREGIO_BUILD_TESTS=OFF
fi
cmake --build build --target regio_cli
build/bin/regio demo "$@"
