# What the project's scripts share. They source it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."

# The library uses only their headers, but fmt's CMake package insists on its binary.
header_packages=(libfmt-dev libfmt9 libfp16-dev libprotozero-dev libxsimd-dev)
library_packages=(g++ cmake ninja-build "${header_packages[@]}")
tool_packages=(libcli11-dev nlohmann-json3-dev zlib1g-dev libjpeg-dev libpng-dev libicu-dev libpcre2-dev
  libfast-float-dev libsndfile1-dev libsamplerate0-dev libyaml-dev)
test_packages=(catch2 pkg-config time python3-dev python3-venv)
venv=$PWD/build/venv

# Runs apt-get, and waits up to 15 minutes for any lock that another holds. apt itself can wait for dpkg's alone.
apt_get_when_free() {
  local errors status as_root=() deadline=$((SECONDS + 900)) waiting=
  ((EUID == 0)) || as_root=(sudo)
  while :; do
    status=0
    { errors=$("${as_root[@]}" env LC_ALL=C DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" 2>&1 >&3); } 3>&1 || status=$?
    [[ $status != 0 && $errors == *"Could not get lock"* ]] && ((SECONDS < deadline)) || break
    [[ $waiting ]] || echo "Waiting for another apt to finish" >&2
    waiting=true
    sleep 2
  done
  [[ -z $errors ]] || echo "$errors" >&2
  return "$status"
}

# Installs those of the given Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. These Debian packages, or their like, must be installed: $*" >&2
    return
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  # One unreachable source among several need not stop the installation, which reports its own errors.
  apt_get_when_free update || true
  apt_get_when_free install -y --no-install-recommends "${missing[@]}"
}

# Copies Debian packages of headers under the folder $1, so that a cross compiler can have them without /usr/include.
copy_packages() {
  install_packages "${@:2}"
  mkdir -p "$1"
  dpkg-query --listfiles "${@:2}" | grep -E '^/usr/(include|lib|share/cmake)/' |
    xargs -d '\n' sh -c 'find -L "$@" -maxdepth 0 -type f -print0' find |
    xargs -0 cp --parents --dereference --preserve=timestamps --target-directory "$1"
}

# Installs the packages of tools/dev/requirements.txt into build/venv.
install_python_packages() {
  cmp -s tools/dev/requirements.txt "$venv/requirements.txt" && return
  python3 -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --requirement tools/dev/requirements.txt
  cp tools/dev/requirements.txt "$venv/requirements.txt"
}

# Configures build/ with everything: tools, tests, examples and the Python package. Arguments go to CMake.
configure_all() {
  install_packages "${library_packages[@]}" "${tool_packages[@]}" "${test_packages[@]}"
  install_python_packages
  cmake --preset default -DREGIO_BUILD_TESTS=ON -DREGIO_BUILD_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" "$@"
}
