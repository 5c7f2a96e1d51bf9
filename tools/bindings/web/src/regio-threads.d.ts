// The same library with threads and relaxed SIMD. In a thread's own worker, importing it starts that thread.

import type { Module, Settings } from "./regio.js";

/** It starts `helpers` workers, which each run the given script, and waits for them. */
export default function createModule(
  settings: Settings & { helpers: number; mainScriptUrlOrBlob: string },
): Promise<Module>;
