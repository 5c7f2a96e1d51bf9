// The little that differs between node and browsers. Node's modules are asked for at run time, out of a bundler's sight.

import type { WasmFile } from "./types.js";

interface NodeWorker {
  postMessage(message: unknown): void;
  on(event: "message" | "error", listener: (value: never) => void): void;
  terminate(): void;
  ref(): void;
  unref(): void;
}

interface Node {
  getBuiltinModule(name: "fs"): { readFileSync(url: URL): Uint8Array<ArrayBuffer> };
  getBuiltinModule(name: "worker_threads"): {
    Worker: new (url: URL, options: { execArgv: string[]; workerData: string }) => NodeWorker;
    parentPort: MessagePort;
    workerData: string;
  };
  getBuiltinModule(name: "os"): { availableParallelism(): number };
}

const { process } = globalThis as { process?: Node & { versions?: { node?: string } } };
export const node = process?.versions?.node ? process : undefined;

/** A module of one function, which is i8x16.relaxed_swizzle of two splats of zero. */
const RELAXED_PROBE = Uint8Array.of(
  ...[0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123, 3, 2, 1, 0, 10, 15, 1, 13, 0],
  ...[65, 0, 253, 15, 65, 0, 253, 15, 253, 128, 2, 11],
);

/** Whether regio-threads.wasm can run here. */
export const canUseThreads = () =>
  Boolean(node ?? globalThis.crossOriginIsolated) && WebAssembly.validate(RELAXED_PROBE);

export const processors = () =>
  node?.getBuiltinModule("os").availableParallelism() ?? navigator.hardwareConcurrency ?? 1;

export async function readWasm(name: WasmFile): Promise<BufferSource> {
  // Bundlers know only an address that is spelt out.
  const url =
    name === "regio.wasm" ? new URL("./regio.wasm", import.meta.url) : new URL("./regio-threads.wasm", import.meta.url);
  if (node) return node.getBuiltinModule("fs").readFileSync(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return response.arrayBuffer();
}

/** `ref` and `unref` say whether the worker keeps node running. */
export type Thread = Pick<NodeWorker, "postMessage" | "terminate"> & Partial<NodeWorker>;

/** Flags such as --input-type are for the main script alone. */
const nodeWorker = (url: URL, name = "") =>
  new ((node as Node).getBuiltinModule("worker_threads").Worker)(url, { execArgv: [], workerData: name });

export function engineWorker(given?: Worker): NodeWorker | Worker {
  if (node) return nodeWorker(new URL("./worker.js", import.meta.url));
  return given ?? new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
}

export const helperWorker = (url: string, name?: string) =>
  node ? nodeWorker(new URL(url), name) : new Worker(url, { type: "module", name });

export function listen<T>(
  worker: NodeWorker | Worker,
  onMessage: (message: T) => void,
  onError: (why: string) => void,
): Thread {
  if ("on" in worker) {
    worker.on("message", onMessage);
    worker.on("error", (error: Error) => onError(error.message));
  } else {
    worker.onmessage = (event) => onMessage(event.data);
    worker.onerror = (event) => onError(event.message ?? "its script cannot be loaded");
  }
  return worker;
}
