# The steps of the WebAssembly build, all into build-web/. Source it after tools/dev/setup.sh.
web=$PWD/build-web

# Debian 12's Emscripten is too old for this C++, so it and the tools beside it are conda-forge's.
install_web_tools() {
  local packages=(emscripten=4.0.9 nodejs=22 typescript=5.9.3 esbuild=0.28.0 biome=2.4.10)
  install_packages cmake ninja-build libfmt-dev libfp16-dev libprotozero-dev
  if [[ $(cat "$web/tools/packages.txt" 2>/dev/null) != "${packages[*]}" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "The WebAssembly build takes its compiler from conda-forge. Install micromamba, and run this again." >&2
      exit 1
    fi
    micromamba create --quiet --yes --prefix "$web/tools" --override-channels --channel conda-forge "${packages[@]}"
    echo "${packages[*]}" >"$web/tools/packages.txt"
  fi
  export CONDA_PREFIX=$web/tools PATH=$web/tools/bin:$PATH
}

# Arguments go to CMake.
configure_wasm() {
  # The dependencies are headers. They get a folder of their own, apart from those of the host's C library.
  mkdir -p "$web/headers/include"
  ln -sf /usr/include/{fmt,fp16,fp16.h,protozero} "$web/headers/include"
  emcmake cmake --preset default -B "$web/library" -Dfmt_DIR="$PWD/tools/bindings/web/cmake" \
    -DCMAKE_PROJECT_INCLUDE="$PWD/tools/bindings/web/cmake/options.cmake" -DCMAKE_FIND_ROOT_PATH="$web/headers" "$@"
}

compile_layout() {
  emcc -c tools/bindings/web/layout.c -o "$web/layout.o" -Os -Wall -Werror -Itools/libregio/include -Icore/include
}

# Makes the folder package/, and its tarball.
build_package() {
  local exports
  exports=$(grep -ohE '\bc\._[a-z_]+' tools/bindings/web/src/*.ts | cut -c3- | sort -u | paste -sd,)
  rm -rf "$web/package" "$web"/*.tgz
  mkdir "$web/package"
  compile_layout
  # Above -O1 the link runs Binaryen, and the one that conda-forge pairs with this Emscripten cannot read its output.
  em++ "$web/layout.o" "$web/library/lib/libregio.a" -o "$web/package/module.js" -O1 -fwasm-exceptions --no-entry \
    -sEXPORTED_FUNCTIONS="$exports" -sEXPORTED_RUNTIME_METHODS=HEAPU8,addFunction,removeFunction \
    -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0 -sALLOW_TABLE_GROWTH -sALLOW_MEMORY_GROWTH \
    -sSTACK_SIZE=4MB -Wl,--stack-first,--strip-all,--compress-relocations
  mv "$web/package/module.wasm" "$web/package/regio.wasm"
  tsc --project tools/bindings/web --outDir "$web/scripts"
  cp "$web"/scripts/src/* tools/bindings/web/src/module.d.ts tools/bindings/web/package.json LICENSE "$web/package"
  cp docs/web.md "$web/package/README.md"
  npm pack --silent --pack-destination "$web" "$web/package"
}

# Makes regio.html.
build_page() {
  cp "$web/package/module.js" "$web/scripts/src"
  esbuild worker="$web/scripts/src/worker.js" page="$web/scripts/page/page.js" --outdir="$web/bundles" --bundle --minify \
    --define:import.meta.url='""' --log-level=warning
  node tools/bindings/web/page/assemble.mjs "$web" >"$web/regio.html"
}
