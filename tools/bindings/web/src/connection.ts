import type { Calls } from "./engine.js";
import type { HelperRequest, Relayed } from "./helpers.js";
import { engineWorker, helperWorker, listen, type Thread } from "./host.js";
import { newStopFlag, raise, type StopFlag } from "./stop.js";
import { type ErrorKind, type Listeners, RegioError } from "./types.js";

export type Request = { id: number; name: keyof Calls; parameters: unknown[]; stop?: StopFlag };
export type Reply = { id: number } & (
  | { result: unknown }
  | { listener: keyof Listeners; values: unknown[] }
  | { kind: ErrorKind; message: string }
  | { crash: string }
);

export type Watch = Listeners & { signal?: AbortSignal };
type Result<Name extends keyof Calls> = Awaited<ReturnType<Calls[Name]>>;
type Pending = { resolve(result: unknown): void; reject(error: unknown): void; watch: Watch };

const BLOB_IS_FORBIDDEN =
  "without shared memory, a signal needs a page from a server whose policy allows `connect-src blob:`";

/** Sends calls to a worker, and hands its replies back. */
export class Connection {
  private readonly thread: Thread;
  private readonly helpers: Thread[] = [];
  private readonly pending = new Map<number, Pending>();
  private lastId = 0;
  private ending?: RegioError;

  constructor(worker?: Worker) {
    this.thread = listen(
      engineWorker(worker),
      (message: Reply | HelperRequest) => ("helper" in message ? this.relay(message) : this.receive(message)),
      (why) => this.crash(why),
    );
  }

  async call<Name extends keyof Calls>(
    name: Name,
    parameters: Parameters<Calls[Name]>,
    watch: Watch = {},
  ): Promise<Result<Name>> {
    if (this.ending) throw this.ending;
    const id = ++this.lastId;
    const stop = watch.signal && newStopFlag();
    const onAbort = () => stop && raise(stop);
    watch.signal?.addEventListener("abort", onAbort);
    if (watch.signal?.aborted) onAbort();
    try {
      return await new Promise<Result<Name>>((resolve, reject) => {
        this.pending.set(id, { resolve, reject, watch } as Pending);
        this.thread.ref?.();
        this.thread.postMessage({ id, name, parameters, stop } satisfies Request);
      });
    } finally {
      watch.signal?.removeEventListener("abort", onAbort);
      onAbort(); // frees a blob
      this.pending.delete(id);
      if (this.pending.size === 0) this.thread.unref?.();
    }
  }

  end(reason: RegioError): void {
    this.ending ??= reason;
    for (const thread of [this.thread, ...this.helpers]) thread.terminate();
    for (const { reject } of this.pending.values()) reject(reason);
  }

  private crash(why: string): void {
    this.end(new RegioError("internal", `regio's worker has failed: ${why}`));
  }

  private relay(request: HelperRequest): void {
    if (this.ending) return;
    const { helper } = request;
    try {
      if ("data" in request) this.helpers[helper].postMessage(request.data);
      else {
        this.helpers[helper] = listen(
          helperWorker(request.url, request.name),
          (data) => this.thread.postMessage({ helper, data } satisfies Relayed),
          (why) => this.crash(why),
        );
        this.helpers[helper].unref?.();
      }
    } catch (error) {
      this.crash((error as Error).message);
    }
  }

  private receive(reply: Reply): void {
    const call = this.pending.get(reply.id);
    if (call === undefined) return;
    if ("result" in reply) call.resolve(reply.result);
    else if ("crash" in reply) this.crash(reply.crash);
    else if ("listener" in reply) (call.watch[reply.listener] as (...values: unknown[]) => void)?.(...reply.values);
    else if (reply.kind === "cancelled" && !call.watch.signal?.aborted)
      call.reject(new RegioError("unsupported", BLOB_IS_FORBIDDEN));
    else call.reject(new RegioError(reply.kind, reply.message));
  }
}
