#!/usr/bin/env bash
# Installs what one platform needs, builds for it and tests it. With --quick, it does the part that CI has time for.
source "$(dirname "$0")/dev/setup.sh"

script=tools/dev/platforms/${1-}.sh
if [[ ! -f $script || ${2:---quick} != --quick || $# -gt 2 ]]; then
  echo "usage: tools/check_platform.sh web|windows|apple|java|fleet [--quick]" >&2
  exit 2
fi
quick=${2:+true}
source "$script"
