#!/usr/bin/env bash
# The stripped library is small, needs only the runtimes, and loads on 16 KB pages. Usage: LIBRARY STRIP READELF
set -euo pipefail
"$2" -o stripped.so "$1"
size=$(wc -c <stripped.so)
echo "$size bytes"
((size <= 1500000))

if "$3" --dynamic stripped.so | grep NEEDED | grep -vE '\[(libc|libm|libstdc\+\+|libgcc_s|ld-linux-aarch64)\.so'; then
  exit 1
fi
alignments=$("$3" --segments --wide stripped.so | awk '$1 == "LOAD" { print $NF }')
for alignment in ${alignments:-0}; do ((alignment >= 16384)); done
