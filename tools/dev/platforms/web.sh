# The browser and node. --quick lints, and compiles all that differs for WebAssembly: core and the backend.
source tools/bindings/web/steps.sh

system_path=$PATH  # Emscripten brings a Python so new that the tests' packages have no wheels for it
install_web_tools
(cd tools/bindings/web && biome ci --error-on-warnings . ../../../tests/web ../../dev/interfaces)
if [[ $quick ]]; then
  tsc --project tools/bindings/web --noEmit
  configure_wasm -DREGIO_WERROR=ON
  cmake --build "$web/library" --target regio_core regio_backend_cpu regio_relaxed_kernels
  compile_glue
  return
fi

tools/bindings/web/build.sh -DREGIO_WERROR=ON
install_packages "${library_packages[@]}" "${tool_packages[@]}" python3-venv chromium firefox-esr fonts-inter
[[ -f build/CMakeCache.txt ]] || cmake --preset default -DREGIO_BUILD_TESTS=OFF
cmake --build build --target regio_cli
PATH=$system_path python3 -m venv "$web/venv"
"$web/venv/bin/pip" install --quiet --requirement tests/web/requirements.txt

# An app that knows the package only by its tarball.
rm -rf "$web/app"
mkdir "$web/app"
cp tests/web/jobs.ts tests/web/package.test.mjs "$web/app"
(
  cd "$web/app"
  echo '{"type": "module"}' >package.json
  npm install --silent --offline --no-audit "$web"/regio-*.tgz
  tsc --strict --target es2022 --module nodenext jobs.ts
  node --test package.test.mjs
)
"$web/venv/bin/python" -B -m pytest -q -p no:cacheprovider tests/web
"$web/venv/bin/python" -B -m pytest -q -p no:cacheprovider tests/interfaces -k JavaScript
