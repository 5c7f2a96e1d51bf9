// Gives a worker of node the globals that one of a browser has, which worker.ts and Emscripten's threads use.

import { node, nodeWorker } from "./host.js";

/** As much of a browser's Worker as Emscripten needs. */
class Thread {
  onmessage?: (event: { data: unknown }) => void;
  onerror?: (error: Error) => void;
  readonly postMessage: (message: unknown) => void;

  constructor(url: string, { name }: WorkerOptions) {
    const worker = nodeWorker(new URL(url), name);
    worker.on("message", (data) => this.onmessage?.({ data }));
    worker.on("error", (error) => this.onerror?.(error));
    this.postMessage = (message) => worker.postMessage(message);
  }
}

if (node) {
  const { parentPort, workerData } = node.getBuiltinModule("worker_threads");
  Object.assign(globalThis, {
    self: globalThis,
    name: workerData,
    location: new URL("./worker.js", import.meta.url),
    postMessage: (message: unknown) => parentPort.postMessage(message),
    Worker: Thread,
  });
  parentPort.onmessage = (event) => self.onmessage?.(event);
}
