# What the scripts of this folder share. They source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

library_packages=(g++ cmake ninja-build libfmt-dev libfp16-dev libprotozero-dev libxsimd-dev)
tool_packages=(libcli11-dev nlohmann-json3-dev zlib1g-dev libjpeg-dev libpng-dev libexif-dev)
test_packages=(catch2 pkg-config python3-dev python3-venv)
venv=$PWD/build/venv

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. These Debian packages, or their like, must be installed: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  # One unreachable source among several need not stop the installation, which reports its own errors.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Installs the packages of tools/requirements.txt into build/venv.
install_python_packages() {
  cmp -s tools/requirements.txt "$venv/requirements.txt" && return
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --requirement tools/requirements.txt
  cp tools/requirements.txt "$venv/requirements.txt"
}

# Configures build/ with everything: tools, tests, examples and the Python package. Arguments go to CMake.
configure_all() {
  install_packages "${library_packages[@]}" "${tool_packages[@]}" "${test_packages[@]}"
  install_python_packages
  cmake --preset default -DREGIO_BUILD_TESTS=ON -DREGIO_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" "$@"
}
