// The page starts the workers of the engine's threads, and passes on their few messages. A worker that starts one
// itself can stall for ever in Firefox, while a debugger or a test driver watches.

/** A message to or from the worker with this number. */
export type Relayed = { helper: number; data: unknown };
export type HelperRequest = Relayed | { helper: number; url: string; name?: string };

const helpers: Helper[] = [];

/** As much of a Worker as Emscripten needs. */
export class Helper {
  onmessage?: (event: { data: unknown }) => void;
  private readonly helper = helpers.push(this) - 1;

  constructor(url: string, { name }: WorkerOptions) {
    self.postMessage({ helper: this.helper, url, name } satisfies HelperRequest);
  }

  postMessage(data: unknown): void {
    self.postMessage({ helper: this.helper, data } satisfies HelperRequest);
  }
}

export const deliver = ({ helper, data }: Relayed) => helpers[helper].onmessage?.({ data });
