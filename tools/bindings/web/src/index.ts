// Runs and fine-tunes ONNX models in a worker. Every call copies its arguments, and fails with a RegioError.

import { Connection } from "./connection.js";
import type { Calls } from "./engine.js";
import { canUseThreads, processors, readWasm } from "./host.js";
import type {
  Data,
  DeltaOptions,
  EvaluateOptions,
  Evaluation,
  Examples,
  FitResult,
  Guess,
  ImageOptions,
  Inspection,
  Listeners,
  Pixels,
  Prediction,
  RunOptions,
  StepReport,
  TensorSpec,
  Tensors,
  TrainOptions,
  WasmFile,
} from "./types.js";
import { RegioError } from "./types.js";

export type * from "./types.js";
export type { Model, Regio, Trainer };
export { RegioError };

/** A browser also counts little cores and the second thread of a core, which add little. */
const USUAL_THREADS = 4;
/** Each is a worker with a stack of 4 MB. */
const MOST_THREADS = 64;

export interface StartOptions {
  /** The most threads that compute. By default one for each processor, up to 4. */
  threads?: number;
  /** Gives the bytes of the file that suits this page, or is those of one. By default it is read from beside this module. */
  wasm?: BufferSource | ((name: WasmFile) => BufferSource | Promise<BufferSource>);
  /** In a browser: a worker that runs worker.js. By default one is made from beside this module. */
  worker?: Worker;
}

export interface FitOptions extends Listeners {
  validation?: Data;
  /** Ends the call with an error of kind "cancelled". The weights are those of the last whole step. */
  signal?: AbortSignal;
}

/** Starts a worker. It takes calls one after another; start several to work side by side. */
export async function start(options: StartOptions = {}): Promise<Regio> {
  const { threads = Math.min(processors(), USUAL_THREADS), wasm = readWasm, worker, ...others } = options;
  for (const name of Object.keys(others)) throw new RegioError("invalid", `there is no option "${name}"`);
  if (!Number.isInteger(threads) || threads < 1 || threads > MOST_THREADS)
    throw new RegioError("invalid", `threads must be a whole number from 1 to ${MOST_THREADS}, not ${threads}`);
  // Before any wait, or a worker that fails meanwhile would go unheard.
  const connection = new Connection(worker);
  try {
    const bytes = typeof wasm === "function" ? await wasm(canUseThreads() ? "regio-threads.wasm" : "regio.wasm") : wasm;
    return new Regio(connection, await connection.call("start", [bytes, threads]));
  } catch (error) {
    connection.end(error as RegioError);
    throw error;
  }
}

class Regio {
  readonly version: string;
  /** How many compute. It is 1 unless `relaxedSimd` is true. */
  readonly threads: number;
  /** Whether regio-threads.wasm runs, which needs relaxed SIMD, and node or a cross-origin isolated page. */
  readonly relaxedSimd: boolean;

  constructor(
    private readonly connection: Connection,
    facts: Awaited<ReturnType<Calls["start"]>>,
  ) {
    this.version = facts.version;
    this.threads = facts.threads;
    this.relaxedSimd = facts.relaxedSimd;
  }

  /** Takes the bytes of an ONNX file without external data. */
  async load(onnx: Uint8Array | ArrayBuffer): Promise<Model> {
    const bytes = onnx instanceof ArrayBuffer ? new Uint8Array(onnx) : onnx;
    return new Model(this.connection, await this.connection.call("load", [bytes]));
  }

  /** Ends the worker at once, with all its threads, models and trainers. */
  close(): void {
    this.connection.end(new RegioError("cancelled", "regio has been closed"));
  }
}

class Handle {
  constructor(
    protected readonly connection: Connection,
    protected readonly id: number,
  ) {}

  /** Gives its memory back, which garbage collection does not. What was made from it stays usable. */
  free(): Promise<void> {
    return this.connection.call("free", [this.id]);
  }
}

/** It never changes. */
class Model extends Handle {
  readonly inputs: TensorSpec[];
  readonly outputs: TensorSpec[];
  /** Empty unless the file records them, as a tuned one does. */
  readonly classNames: string[];
  readonly metadata: Record<string, string>;

  constructor(connection: Connection, facts: ReturnType<Calls["load"]>) {
    super(connection, facts.id);
    this.inputs = facts.inputs;
    this.outputs = facts.outputs;
    this.classNames = facts.classNames;
    this.metadata = facts.metadata;
  }

  run(inputs: Tensors, options: RunOptions = {}): Promise<Tensors> {
    return this.connection.call("run", [this.id, inputs, options]);
  }

  /** The inputs for one image, prepared as the command line prepares it. */
  prepare(image: Pixels, options: ImageOptions = {}): Promise<Tensors> {
    return this.connection.call("prepare", [this.id, image, options]);
  }

  /** A prediction for each example or image, in eval mode. `top` keeps only that many of the likeliest classes; 0 keeps all. */
  predict(inputs: Tensors | Pixels[], top = 0, options: ImageOptions & RunOptions = {}): Promise<Prediction[]> {
    return this.connection.call("predict", [this.id, inputs, top, options]);
  }

  /** All classes that `predict` gives for one image, the likeliest first. */
  classify(image: Pixels, options: ImageOptions & RunOptions = {}): Promise<Guess[]> {
    return this.connection.call("classify", [this.id, image, options]);
  }

  evaluate(data: Data, { signal, ...options }: EvaluateOptions & { signal?: AbortSignal } = {}): Promise<Evaluation> {
    return this.connection.call("evaluateModel", [this.id, data, options], { signal });
  }

  /** What `trainer` and `fit` would do with these arguments, or what blocks them. Without data, open extents are guessed. */
  inspect(data?: Data, { validation, ...options }: TrainOptions & { validation?: Data } = {}): Promise<Inspection> {
    return this.connection.call("inspect", [this.id, data, validation, options]);
  }

  /** A trainer with its own copy of the weights, and a head that fits the classes that `data` names. */
  async trainer(data: Data, options: TrainOptions = {}): Promise<Trainer> {
    return new Trainer(this.connection, await this.connection.call("trainer", [this.id, data, options]));
  }

  async withAdapter(adapter: Uint8Array): Promise<Model> {
    return new Model(this.connection, await this.connection.call("withAdapter", [this.id, adapter]));
  }

  /** The bytes of an ONNX file. */
  onnx(): Promise<Uint8Array<ArrayBuffer>> {
    return this.connection.call("onnx", [this.id]);
  }
}

class Trainer extends Handle {
  /** Trains to the end of the run. After a stop, another call with the same data goes on from there. */
  fit(data: Data, { validation, ...watch }: FitOptions = {}): Promise<FitResult> {
    return this.connection.call("fit", [this.id, data, validation], watch);
  }

  /** One update. Labels go by the tuned model's class numbers. */
  step(batch: Omit<Examples, "classNames">): Promise<StepReport> {
    return this.connection.call("step", [this.id, batch]);
  }

  evaluate(data: Data, { signal }: { signal?: AbortSignal } = {}): Promise<Evaluation> {
    return this.connection.call("evaluate", [this.id, data], { signal });
  }

  /** All that trains as one vector, for a fleet of devices. */
  flatWeights(): Promise<Float32Array> {
    return this.connection.call("flatWeights", [this.id]);
  }

  /** Starts a round from these weights, with a new optimiser and schedule. */
  setFlatWeights(weights: Float32Array): Promise<void> {
    return this.connection.call("setFlatWeights", [this.id, weights]);
  }

  /** The flat weights less `start`. */
  flatDelta(start: Float32Array, options: DeltaOptions = {}): Promise<Float32Array> {
    return this.connection.call("flatDelta", [this.id, start, options]);
  }

  /** A model with a copy of the current weights. */
  async model(): Promise<Model> {
    return new Model(this.connection, await this.connection.call("model", [this.id]));
  }

  /** Only what trained, as the bytes of a safetensors file. */
  adapter(): Promise<Uint8Array<ArrayBuffer>> {
    return this.connection.call("adapter", [this.id]);
  }
}
