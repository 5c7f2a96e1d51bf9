// Starts either of the two modules.

import { canUseThreads } from "./host.js";
import createPlain, { type Module, type Settings } from "./regio.js";
import createThreaded from "./regio-threads.js";
import { RegioError } from "./types.js";

export async function instanceOf(wasm: BufferSource, threads: number) {
  const compiled = await WebAssembly.compile(wasm);
  const isThreaded = WebAssembly.Module.imports(compiled).some(({ kind }) => kind === "memory");
  if (isThreaded && !canUseThreads())
    throw new RegioError("unsupported", "regio-threads.wasm needs a cross-origin isolated page; pass regio.wasm");
  const module = await new Promise<Module>((resolve, reject) => {
    const instantiateWasm: Settings["instantiateWasm"] = (imports, receive) =>
      WebAssembly.instantiate(compiled, imports).then((instance) => receive(instance, compiled), reject);
    // The threads run this worker's own script, wherever a bundler has put it.
    const created = isThreaded
      ? createThreaded({ instantiateWasm, helpers: threads - 1, mainScriptUrlOrBlob: self.location.href })
      : createPlain({ instantiateWasm });
    created.then(resolve, reject);
  });
  if (isThreaded) module._regio_web_set_processors(threads);
  return { module, threads: isThreaded ? threads : 1, relaxedSimd: isThreaded };
}
