#!/usr/bin/env bash
# Outside the checkout, the examples build and run against an installed copy that has been moved. Usage: SOURCE BUILD
set -euxo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
cp -r "$1/tools/examples" "$1/tools/cli/demo/fashion.onnx" .
cmake --install "$2" --prefix first >/dev/null
mv first prefix

tunes() {
  rm -f tuned.onnx
  "$1" fashion.onnx tuned.onnx | grep -E 'accuracy.*(1\.00|0\.9)'
  test -s tuned.onnx
}

cmake -S examples -B all -DCMAKE_PREFIX_PATH="$folder/prefix"
cmake --build all
tunes all/finetune_c

# A project that enables only C, with the static library.
cat >examples/CMakeLists.txt <<'CMAKE'
cmake_minimum_required(VERSION 3.21)
project(app C)
find_package(regio 0.1 REQUIRED)
add_executable(app finetune.c)
target_link_libraries(app PRIVATE regio::regio)
CMAKE
cmake -S examples -B only_c -DCMAKE_PREFIX_PATH="$folder/prefix"
cmake --build only_c
tunes only_c/app

# The C samples of the manual, from its own text. The first is a program, and manual.c holds the others.
manual=$1/docs/embedding.md
awk '/^```/ { file = $0 == "```c" ? "sample" ++count ".c" : ""; next } file { print >file }' "$manual"
mv sample1.c train.c
cp "$1/tests/package/manual.c" .
for sample in sample*.c; do grep -F "#include \"$sample\"" manual.c; done

PKG_CONFIG_PATH=$(dirname "$(find "$folder/prefix" -name regio.pc)")
export PKG_CONFIG_PATH
cc -std=c99 -pedantic -Werror examples/finetune.c $(pkg-config --cflags --libs regio) -o shared
LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. tunes ./shared
LD_LIBRARY_PATH=$PKG_CONFIG_PATH/.. bash -ec "$(grep '^cc train.c' "$manual")" | grep -x 'accuracy 1.00; image 1 is upright'
test -s stripes.onnx

if [[ -e $PKG_CONFIG_PATH/../libregio_text.a ]]; then
  mkdir -p photos/{cat,dog}
  grey_pixel=iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==
  base64 --decode <<<$grey_pixel | tee photos/cat/1.png >photos/dog/1.png
  cc -std=c99 -pedantic -Werror manual.c $(pkg-config --cflags --libs regio-text) -o manual
  ./manual
  sed -i 's/REQUIRED/& COMPONENTS text/; s/regio::regio/regio::text/; s/finetune.c/..\/manual.c/' examples/CMakeLists.txt
  cmake --build only_c
  only_c/app
fi

rm "$PKG_CONFIG_PATH"/../libregio.so*
cc examples/finetune.c $(pkg-config --static --cflags --libs regio) -o static
tunes ./static
