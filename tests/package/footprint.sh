#!/usr/bin/env bash
# The stripped library is small, needs only the runtimes, and loads on 16 KB pages.
set -euo pipefail
strip=$1 readelf=$2 library=$3 most_bytes=$4
stripped=$(basename "$library").stripped
"$strip" -o "$stripped" "$library"
size=$(wc -c <"$stripped")
echo "$size bytes, of at most $most_bytes"
((size <= most_bytes))

if "$readelf" --dynamic "$stripped" | grep NEEDED | grep -vE '\[(libc|libm|libstdc\+\+|libgcc_s|ld-linux-aarch64)\.so'; then
  exit 1
fi
alignments=$("$readelf" --segments --wide "$stripped" | awk '$1 == "LOAD" { print $NF }')
for alignment in ${alignments:-0}; do ((alignment >= 16384)); done
