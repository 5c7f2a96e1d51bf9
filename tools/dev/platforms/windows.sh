# Windows: MinGW builds the libraries and the command, and Wine runs the tests. --quick stops at the syntax.
build=$PWD/build-windows
headers=$PWD/build-windows-packages/debian
libraries=$PWD/build-windows-packages/conda

if ! command -v micromamba >/dev/null; then
  echo "This check needs micromamba, for conda-forge's Windows builds of the command's C libraries." >&2
  exit 1
fi
install_packages "${library_packages[@]}" g++-mingw-w64-x86-64-posix clang-tidy
copy_packages "$headers" "${header_packages[@]}" libcli11-dev nlohmann-json3-dev libfast-float-dev catch2
[[ -f $libraries/Library/include/yaml.h ]] || micromamba create --yes --quiet --prefix "$libraries" --platform win-64 --override-channels \
  --channel conda-forge zlib libjpeg-turbo libpng icu pcre2 yaml

cmake --preset default -B "$build" --toolchain "$PWD/tools/dev/cmake/x86_64-w64-mingw32.cmake" -DREGIO_WERROR=ON \
  -DREGIO_SOUND=OFF -DCMAKE_FIND_ROOT_PATH="$headers/usr;$libraries/Library" -DCMAKE_PREFIX_PATH=/ \
  -DCMAKE_LIBRARY_ARCHITECTURE="$(g++ -print-multiarch)"

cxx_headers=$(x86_64-w64-mingw32-g++-posix -print-file-name=include/c++)
clang-tidy --quiet core/os/windows/*.cpp tests/support/*_windows.cpp tools/libregio/data/without_sound.cpp -- -std=c++20 \
  --target=x86_64-w64-mingw32 -D_WIN32_WINNT=0x0A00 -DWIN32_LEAN_AND_MEAN -I. -Icore/include -Ischema/include -Itools/libregio/include \
  -isystem "$headers/usr/include" -isystem "$cxx_headers" -isystem "$cxx_headers/x86_64-w64-mingw32"

if [[ $quick ]]; then
  cmake --build "$build" --target tools/cli/demo_files.cpp
  ninja -C "$build" -t commands regio_cli | grep -E ' -c \S+\.c(pp|xx)$' |
    env --chdir "$build" xargs -d '\n' -n 1 -P "$(nproc)" sh -c 'eval "$0 -fsyntax-only"'
  return
fi

cmake --build "$build"
x86_64-w64-mingw32-objdump -p "$build/bin/libregio.dll" | sed -nE 's/^\s+\[ *[0-9]+\] (\S+)$/\1/p' |
  bash tests/package/exports.sh

install_packages wine wine64 "${tool_packages[@]}" "${test_packages[@]}"
# Wine turns wide names into those of the locale.
export WINEPREFIX=$build/wine WINEPATH=$libraries/Library/bin WINEDEBUG=-all LC_ALL=C.UTF-8
trap 'wineserver --kill || true' EXIT
# Left to start with the first test, Wine's services would hold that test's output open.
mkdir -p "$WINEPREFIX"
wineserver --persistent
wineboot >/dev/null 2>&1
ctest --test-dir "$build" --output-on-failure --no-tests=error --parallel 2

cmake --preset default
cmake --build --preset default --target cli_tests
REGIO_WINDOWS_PROGRAM=$build/bin/regio.exe build/bin/cli_tests '[cli],[wine]'
