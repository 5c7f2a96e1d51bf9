// The worker's script. It performs one call after another, unless it is run for one of the engine's threads.

import "./scope.js";
import type { Reply, Request } from "./connection.js";
import { perform } from "./engine.js";
import { deliver, Helper, type Relayed } from "./helpers.js";
import { watch } from "./stop.js";
import { type Listeners, RegioError } from "./types.js";

async function serve({ id, name, parameters, stop }: Request) {
  const reply = (message: Reply) => self.postMessage(message);
  const relay =
    (listener: keyof Listeners) =>
    (...values: unknown[]) =>
      reply({ id, listener, values });
  const listeners = { onStep: relay("onStep"), onValidation: relay("onValidation"), onMessage: relay("onMessage") };
  try {
    reply({ id, result: await perform(name, parameters, { ...listeners, isStopped: watch(stop) }) });
  } catch (error) {
    // A TypeError comes from an argument of the wrong form. Anything else may have left the module's memory damaged.
    const kind = error instanceof RegioError ? error.kind : error instanceof TypeError ? "invalid" : undefined;
    const { message = String(error) } = error as Error;
    reply(kind ? { id, kind, message } : { id, crash: message });
  }
}

if (!self.name.startsWith("em-pthread")) {
  Object.assign(globalThis, { Worker: Helper });
  self.onmessage = ({ data }: MessageEvent<Request | Relayed>) => ("helper" in data ? deliver(data) : serve(data));
}
