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

compile_glue() {
  local name
  for name in layout threads; do
    emcc -c tools/bindings/web/$name.c -o "$web/$name.o" -Os -pthread -Wall -Werror -Itools/libregio/include -Icore/include
  done
}

# Makes package/$1.wasm and its script. $2 is more exports, and the other arguments go to the linker.
link_module() {
  local exports
  exports=$(grep -ohE '\bc\._[a-z_]+' tools/bindings/web/src/*.ts | cut -c3- | sort -u | paste -sd,)
  # Above -O1 the link runs Binaryen, and the one that conda-forge pairs with this Emscripten cannot read its output.
  em++ "${@:3}" "$web/layout.o" "$web/library/lib/libregio.a" -o "$web/package/$1.js" -O1 -fwasm-exceptions --no-entry \
    -sEXPORTED_FUNCTIONS="$exports$2" -sEXPORTED_RUNTIME_METHODS=wasmMemory,addFunction,removeFunction \
    -sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=worker -sDYNAMIC_EXECUTION=0 -sALLOW_TABLE_GROWTH -sALLOW_MEMORY_GROWTH \
    -sSTACK_SIZE=4MB -Wl,--stack-first,--strip-all,--compress-relocations
}

# Makes the folder package/, and its tarball. Both modules are linked from one library.
build_package() {
  local relaxed
  mapfile -t relaxed < <(find "$web/library/backend_cpu/CMakeFiles/regio_relaxed_kernels.dir" -name '*.o' | sort)
  rm -rf "$web/package" "$web/scripts" "$web"/*.tgz
  mkdir "$web/package"
  compile_glue
  link_module regio ""
  link_module regio-threads ,_regio_web_set_processors "${relaxed[@]}" "$web/threads.o" -pthread \
    -sPTHREAD_POOL_SIZE=Module.helpers -sPTHREAD_POOL_SIZE_STRICT=2 -Wno-pthreads-mem-growth
  tsc --project tools/bindings/web --outDir "$web/scripts"
  cp "$web"/scripts/src/* tools/bindings/web/src/*.d.ts tools/bindings/web/package.json LICENSE "$web/package"
  cp docs/web.md "$web/package/README.md"
  npm pack --silent --pack-destination "$web" "$web/package"
}

# Makes regio.html.
build_page() {
  cp "$web"/package/regio*.js "$web/scripts/src"
  esbuild worker="$web/scripts/src/worker.js" page="$web/scripts/page/page.js" --outdir="$web/bundles" --bundle --minify \
    --define:import.meta.url='""' --log-level=warning
  node tools/bindings/web/page/assemble.mjs "$web" >"$web/regio.html"
}
