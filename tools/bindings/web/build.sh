#!/usr/bin/env bash
# Builds the npm package and the page into build-web/. Arguments go to CMake.
source "$(dirname "$0")/../../dev/setup.sh"
source tools/bindings/web/steps.sh

install_web_tools
configure_wasm "$@"
cmake --build "$web/library" --target regio regio_relaxed_kernels
build_package
build_page
