#!/usr/bin/env bash
# The shared library exports the pinned C functions, the public C++ API, and nothing else.
# Usage: LIBRARY NM, or no arguments and the exported names on standard input.
set -euo pipefail
here=$(dirname "$0")
if (($#)); then
  symbols=$("$2" --dynamic --defined-only --demangle "$1" | cut -d ' ' -f 3-)
else
  symbols=$(c++filt)
fi

# Taking a function from this list needs an upgrade step in docs/changelog.md.
diff "$here/c_symbols.txt" <(grep '^regio_' <<<"$symbols" | LC_ALL=C sort)

# Every other symbol is, or belongs to, something that a public header marks with REGIO_API.
marked=$(cat "$here"/../../{core,schema,tools/libregio}/include/regio/*.hpp |
  sed -nE 's/^(class|struct) REGIO_API (\w+).*/\2/p; s/^REGIO_API [^(]*\b(\w+)\(.*/\1/p' | sort -u | paste -sd '|')
public="^((typeinfo|typeinfo name|vtable) for )?regio::(custom::)?($marked|operator[-+*])(::~?\w+|::operator.+)?(\[abi:\w+\])?(\(|$)"
if grep -v '^regio_' <<<"$symbols" | grep -vE "$public"; then
  echo "These are exported, but not public."
  exit 1
fi
