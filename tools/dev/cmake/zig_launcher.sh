#!/usr/bin/env bash
# Runs a command of Zig's compiler, which takes a processor in place of an architecture.
exec "${@/#-march=armv8.2-a/-mcpu=apple_m1}"
