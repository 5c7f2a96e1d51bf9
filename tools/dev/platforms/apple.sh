# Apple's systems, as far as that goes without a Mac: Zig's clang links the library for macOS and compiles it for iOS.
# Nothing is optimised, since nothing runs. --quick links for macOS, and compiles only core/ for iOS.
root=$PWD/build-apple
install_packages "${library_packages[@]}" python3-venv llvm-19 clang-19 clang-tidy-19
copy_packages "$root/headers" "${header_packages[@]}"
[[ -d $root/venv ]] || python3 -m venv "$root/venv"
"$root/venv/bin/python" -m pip install --quiet --disable-pip-version-check ziglang==0.14.1
zig=$(echo "$root"/venv/lib/python3*/site-packages/ziglang)
system_headers=$zig/lib/libc/include/any-macos-any

# Arguments: CMake's name of the system, Zig's, and more flags.
configure_for() {
  local flags="-target $2 -g0 -fno-sanitize=undefined ${*:3}"
  cmake --preset default -B "$root/$1" -DCMAKE_BUILD_TYPE=None -DREGIO_WERROR=ON -DREGIO_BUILD_TOOLS=OFF \
    -DREGIO_BUILD_TESTS=OFF -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 \
    -DCMAKE_C_COMPILER="$zig/zig;cc" -DCMAKE_CXX_COMPILER="$zig/zig;c++" -DCMAKE_C_FLAGS="$flags" \
    -DCMAKE_CXX_FLAGS="$flags" -DCMAKE_AR="$(command -v llvm-ar-19)" -DCMAKE_RANLIB="$(command -v llvm-ranlib-19)" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$PWD/tools/dev/cmake/zig_launcher.sh" \
    -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY -DCMAKE_INSTALL_PREFIX="$root/$1/installed" \
    -DCMAKE_PREFIX_PATH="$root/headers/usr;$root/headers/usr/lib/$(g++ -print-multiarch)/cmake"
}

configure_for macos aarch64-macos.12.0
cmake --build "$root/macos"
cmake --install "$root/macos" >/dev/null
installed=$root/macos/installed
# Zig adds its libc++'s new and delete, and two names of its linker's.
llvm-nm-19 --extern-only --defined-only --just-symbol-name "$installed/lib/libregio.dylib" | sed 's/^_//' |
  grep -vE '^(_Z(nw|na|dl|da)|__dso_handle$|_mh_dylib_header$)' | bash tests/package/exports.sh
"$zig/zig" cc -target aarch64-macos.12.0 tools/examples/finetune.c -I"$installed/include" -L"$installed/lib" -lregio \
  -o "$root/macos/finetune"

# Zig has the headers of macOS only. They say which calls iOS lacks, as those of libc++ do once Zig's setting is undone.
configure_for ios aarch64-ios.15.0 -isystem "$system_headers" -U_LIBCPP_HAS_NO_VENDOR_AVAILABILITY_ANNOTATIONS
cmake --build "$root/ios" --target "regio${quick:+_core}"

# Swift imports a module with clang. Zig's headers lack Apple's module maps, so clang's own serve.
echo '@import regio; void forget(regio_model* model) { regio_model_free(model); }' |
  clang-19 -x objective-c -fsyntax-only -Werror --target=arm64-apple-ios15.0 -ffreestanding -nostdlibinc -fmodules \
    -fmodules-cache-path="$root/modules" -I"$installed/include" -

llvm-nm-19 --undefined-only --just-symbol-name "$installed/lib/libregio.a" |
  python3 tests/package/privacy_manifest.py "$installed/share/regio/PrivacyInfo.xcprivacy"

clang-tidy-19 --quiet core/os/apple/*.cpp core/os/other/*.cpp -- -std=c++20 --target=arm64-apple-macos12 -I. \
  -Icore/include -nostdlibinc -isystem "$zig/lib/libcxx/include" -idirafter "$system_headers" \
  -isystem "$root/headers/usr/include" -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE -D_LIBCPP_PSTL_BACKEND_SERIAL
