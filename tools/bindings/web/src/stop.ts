// A worker that trains reads no messages, so the request to stop must be something that it can look at.

/** Shared memory or, where a page may have none, the URL of an empty blob, which is revoked to stop. */
export type StopFlag = Int32Array | string;

/** A look at a blob takes a few milliseconds. */
const BLOB_INTERVAL_MS = 200;

export function newStopFlag(): StopFlag {
  if (typeof SharedArrayBuffer === "undefined") return URL.createObjectURL(new Blob());
  return new Int32Array(new SharedArrayBuffer(4));
}

export function raise(flag: StopFlag): void {
  if (typeof flag === "string") URL.revokeObjectURL(flag);
  else Atomics.store(flag, 0, 1);
}

/** For the worker: a function that tells whether the flag has been raised. */
export function watch(flag: StopFlag | undefined): () => boolean {
  if (typeof flag !== "string") return () => flag !== undefined && Atomics.load(flag, 0) !== 0;
  let nextLook = 0;
  return () => {
    if (performance.now() < nextLook) return false;
    try {
      const request = new XMLHttpRequest();
      request.open("GET", flag, false);
      request.send();
    } catch {
      return true;
    }
    nextLook = performance.now() + BLOB_INTERVAL_MS;
    return false;
  };
}
