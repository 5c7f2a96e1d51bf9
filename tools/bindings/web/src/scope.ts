// Gives a worker of node the globals that one of a browser has, which worker.ts and Emscripten's threads use.

import { node } from "./host.js";

if (node) {
  const { parentPort, workerData } = node.getBuiltinModule("worker_threads");
  Object.assign(globalThis, {
    self: globalThis,
    name: workerData,
    location: new URL("./worker.js", import.meta.url),
    postMessage: (message: unknown) => parentPort.postMessage(message),
  });
  parentPort.onmessage = (event) => self.onmessage?.(event);
}
