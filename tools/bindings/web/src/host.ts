// The little that differs between node and browsers. Node's modules are asked for at run time, out of a bundler's sight.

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
    Worker: new (url: URL, options: { execArgv: string[] }) => NodeWorker;
    parentPort: MessagePort;
  };
}

const { process } = globalThis as { process?: Node & { versions?: { node?: string } } };
const node = process?.versions?.node ? process : undefined;

/** In a worker, the way to the thread that made it. */
export const parentPort = () => node?.getBuiltinModule("worker_threads").parentPort ?? (self as unknown as MessagePort);

export async function readWasm(): Promise<BufferSource> {
  const url = new URL("./regio.wasm", import.meta.url);
  if (node) return node.getBuiltinModule("fs").readFileSync(url);
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return response.arrayBuffer();
}

/** `ref` and `unref` say whether the worker keeps node running. */
export type Thread = Pick<NodeWorker, "postMessage" | "terminate"> & Partial<NodeWorker>;

export function spawn<T>(
  given: Worker | undefined,
  onMessage: (message: T) => void,
  onError: (why: string) => void,
): Thread {
  if (node) {
    // Flags such as --input-type are for the main script alone.
    const worker = new (node.getBuiltinModule("worker_threads").Worker)(new URL("./worker.js", import.meta.url), {
      execArgv: [],
    });
    worker.on("message", onMessage);
    worker.on("error", (error: Error) => onError(error.message));
    return worker;
  }
  const worker = given ?? new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.onmessage = (event) => onMessage(event.data);
  worker.onerror = (event) => onError(event.message ?? "its script cannot be loaded");
  return worker;
}
