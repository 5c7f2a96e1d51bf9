#!/usr/bin/env bash
# A C program trains through a custom operator, from a callback, under the least budget that regio accepts.
# Usage: PROGRAM MODEL
set -euxo pipefail
program=$1 model=$2 data_mib=64

if "$program" "$model" 1 2>tones.txt; then exit 1; fi
budget_mib=$(sed -nE 's/.*the least that would do is ([0-9]+) MiB.*/\1/p' tones.txt)
((budget_mib > 1 && budget_mib < data_mib / 2))

command time --format %M --output tones.peak "$program" "$model" "$budget_mib" >tones.txt
peak_kib=$(<tones.peak)
((peak_kib <= budget_mib * 1024))
grep -x 'low: 512 of 512' tones.txt
grep -x 'high: 512 of 512' tones.txt
awk '/^the first tap/ { moved = $6 != $8 } END { exit !moved }' tones.txt
