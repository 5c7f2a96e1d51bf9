// What the worker does for each call. Models and trainers are known by numbers that are never used again.

import { imageInput, type Recipe, shrunk, writeDataset, writeExamples } from "./datasets.js";
import {
  Arena,
  addressesOf,
  attach,
  bytesAt,
  c,
  fieldsOf,
  read,
  refuse,
  sizeOf,
  stringAt,
  whole,
  wordAt,
} from "./heap.js";
import { instanceOf } from "./instance.js";
import { readEvaluation, readFitResult, readInspection, readPrediction, readReport } from "./results.js";
import { readSpec, readTensor, withRoom, writeTensors } from "./tensors.js";
import type {
  Data,
  DeltaOptions,
  EvaluateOptions,
  Examples,
  Guess,
  ImageOptions,
  Listeners,
  Pixels,
  Prediction,
  RunOptions,
  Tensors,
  TrainOptions,
} from "./types.js";
import { CHOICES } from "./types.js";

/** Those of the call that is under way. */
export interface Watcher extends Required<Listeners> {
  isStopped(): boolean;
}

/** `owned` frees the handle, and what was `made` for it: a model's runners and predictors. */
type Held = { handle: number; owned: Arena; made: Map<string, number>; recipe?: Recipe };

const held = new Map<number, Held>();
let lastId = 0;
const arena = new Arena();
let watcher: Watcher;
let callbacks: object;

const heldAs = (id: number) => held.get(id) ?? refuse("this model or trainer has been freed");

function hold(handle: number, free: (handle: number) => void): number {
  const owned = new Arena();
  owned.defer(() => free(handle));
  held.set(++lastId, { handle, owned, made: new Map() });
  return lastId;
}

function holdModel(model: number) {
  const classNames: string[] = [];
  for (
    let name = c._regio_model_class_name(model, 0);
    name !== 0;
    name = c._regio_model_class_name(model, classNames.length)
  )
    classNames.push(stringAt(name));
  const entries = addressesOf("entry", ...arena.array(c._regio_model_entries, model));
  return {
    id: hold(model, c._regio_model_free),
    inputs: addressesOf("tensor", ...arena.array(c._regio_model_inputs, model)).map(readSpec),
    outputs: addressesOf("tensor", ...arena.array(c._regio_model_outputs, model)).map(readSpec),
    metadata: Object.fromEntries(entries.map((at) => Object.values(read<object>("entry", at)))) as Record<
      string,
      string
    >,
    classNames,
  };
}

function takeBuffer(buffer: number): Uint8Array<ArrayBuffer> {
  arena.defer(() => c._regio_buffer_free(buffer));
  return bytesAt(...arena.array(c._regio_buffer_data, buffer));
}

/** The defaults, the user's `options`, and `pointers`, which are not the user's to set. */
function writeOptions(struct: string, init: (address: number, size: number) => void, given: object, pointers: object) {
  const options: Record<string, unknown> = { ...given };
  for (const name of Object.keys(options)) {
    if (!["i", "d", "s"].includes(fieldsOf(struct).get(name)?.kind ?? "")) refuse(`there is no option "${name}"`);
  }
  for (const [name, words] of Object.entries<readonly unknown[]>(CHOICES)) {
    if (options[name] === undefined) continue;
    if (!words.includes(options[name])) refuse(`${name} must be one of ${words.join(", ")}, not ${options[name]}`);
    options[name] = words.indexOf(options[name]);
  }
  const address = arena.struct(struct);
  init(address, sizeOf(struct));
  return arena.write(struct, address, { ...options, ...pointers });
}

const floats = (numbers: Float32Array) =>
  numbers instanceof Float32Array ? arena.copy(numbers) : refuse("flat weights must be a Float32Array");
const doubles = (numbers: number[]) => arena.copy(Float64Array.from(numbers));

function writeTrainOptions({ classWeights = [], ...options }: Omit<TrainOptions, "images">): number {
  const weights = { classWeights: doubles(classWeights), classWeightCount: classWeights.length };
  return writeOptions("train_options", c._regio_train_options_init, options, { ...weights, ...callbacks });
}

/** It lives as long as `owner`. */
function makeRecipe(owner: Arena, model: number, { mean = [], deviation = [], ...options }: ImageOptions): Recipe {
  const lists = {
    mean: doubles(mean),
    meanCount: mean.length,
    deviation: doubles(deviation),
    deviationCount: deviation.length,
  };
  const written = writeOptions("image_options", c._regio_image_options_init, options, lists);
  const handle = arena.make(c._regio_image_recipe_create, model, written);
  owner.defer(() => c._regio_image_recipe_free(handle));
  return { handle, augments: Boolean(options.flip || options.crop) };
}

const recipeFor = (owner: Arena, model: number, data: Data | undefined, options: ImageOptions) =>
  data !== undefined && "images" in data ? makeRecipe(owner, model, options) : undefined;

/** The model's runner or predictor for these options, which is made when it is first asked for. */
function madeFor(model: Held, kind: "runner" | "predictor", options: RunOptions): number {
  const written = writeOptions("run_options", c._regio_run_options_init, options, {});
  const key = `${kind} ${options.precision === "mixed"}`;
  const found = model.made.get(key);
  if (found !== undefined) return found;
  const isRunner = kind === "runner";
  const handle = arena.make(isRunner ? c._regio_runner_create : c._regio_predictor_create, model.handle, written);
  model.owned.defer(() => (isRunner ? c._regio_runner_free : c._regio_predictor_free)(handle));
  model.made.set(key, handle);
  return handle;
}

function runOn(model: Held, inputs: number, inputCount: number, options: RunOptions) {
  const runner = madeFor(model, "runner", options);
  const described = arena.zeros(8);
  arena.call(c._regio_runner_describe_outputs, runner, inputs, inputCount, described, described + 4);
  const count = wordAt(described + 4);
  const outputs = withRoom(arena, wordAt(described), count);
  arena.call(c._regio_runner_run, runner, inputs, inputCount, outputs, count);
  return addressesOf("tensor", outputs, count).map(readTensor);
}

function prepared(model: Held, pixels: Pixels, options: ImageOptions): number {
  const recipe = makeRecipe(arena, model.handle, options).handle;
  const input = imageInput(arena, recipe);
  arena.call(c._regio_image_fill, shrunk(arena, recipe, pixels), 0n, input);
  return input;
}

const predictionsOf = (predictor: number, length: number) =>
  Array.from({ length }, (_, row) => readPrediction(c._regio_predictor_result(predictor, row)));

function predictTensors(model: Held, inputs: Tensors, top: number, options: RunOptions): Prediction[] {
  const predictor = madeFor(model, "predictor", options);
  const written = writeTensors(arena, inputs);
  return predictionsOf(predictor, arena.make(c._regio_predictor_predict, predictor, ...written, whole(top, "top")));
}

function predictImages(model: Held, images: Pixels[], top: number, options: ImageOptions & RunOptions): Prediction[] {
  const { precision, ...imageOptions } = options;
  const predictor = madeFor(model, "predictor", { precision });
  const recipe = makeRecipe(arena, model.handle, imageOptions).handle;
  const handles = arena.copy(Uint32Array.from(images, (pixels) => shrunk(arena, recipe, pixels)));
  arena.call(c._regio_predictor_predict_images, predictor, handles, images.length, whole(top, "top"));
  return predictionsOf(predictor, images.length);
}

const calls = {
  async start(wasm: BufferSource, threads: number) {
    const { module, ...chosen } = await instanceOf(wasm, threads);
    attach(module);
    callbacks = {
      onStep: c.addFunction((_: number, report: number) => watcher.onStep(readReport(report)), "vii"),
      onValidation: c.addFunction(
        (_: number, step: bigint, at: number) => watcher.onValidation(Number(step), readEvaluation(at)),
        "viji",
      ),
      onMessage: c.addFunction(
        (_: number, warns: number, at: number) => watcher.onMessage(stringAt(at), warns !== 0),
        "viii",
      ),
      cancelled: c.addFunction(() => Number(watcher.isStopped()), "ii"),
    };
    return { version: stringAt(c._regio_version()), ...chosen };
  },

  free(id: number) {
    held.get(id)?.owned.free();
    held.delete(id);
  },

  load: (bytes: Uint8Array) =>
    holdModel(arena.make(c._regio_model_load_buffer, arena.copy(bytes), bytes.byteLength, 0)),
  withAdapter: (id: number, bytes: Uint8Array) =>
    holdModel(
      arena.make(c._regio_model_with_adapter_buffer, heldAs(id).handle, arena.copy(bytes), bytes.byteLength, 0),
    ),
  onnx: (id: number) => takeBuffer(arena.make(c._regio_model_save_buffer, heldAs(id).handle)),
  run: (id: number, inputs: Tensors, options: RunOptions): Tensors =>
    Object.fromEntries(runOn(heldAs(id), ...writeTensors(arena, inputs), options)),
  prepare: (id: number, pixels: Pixels, options: ImageOptions): Tensors =>
    Object.fromEntries([readTensor(prepared(heldAs(id), pixels, options))]),

  predict(id: number, inputs: Tensors | Pixels[], top: number, options: ImageOptions & RunOptions) {
    if (Array.isArray(inputs)) return predictImages(heldAs(id), inputs, top, options);
    if (ArrayBuffer.isView(inputs.data)) refuse("predict takes tensors by name, or an array of images");
    return predictTensors(heldAs(id), inputs, top, options);
  },

  classify(id: number, pixels: Pixels, options: ImageOptions & RunOptions): Guess[] {
    const [{ classes, boxes }] = predictImages(heldAs(id), [pixels], 0, options);
    if (classes.length === 0) refuse(`the model gives ${boxes ? "boxes" : "values"}, not classes; use predict`);
    return classes;
  },

  inspect(id: number, data: Data | undefined, validation: Data | undefined, { images = {}, ...options }: TrainOptions) {
    const model = heldAs(id).handle;
    const recipe = recipeFor(arena, model, data, images);
    const datasets = [data, validation].map((examples) => writeDataset(arena, examples, recipe));
    const found = arena.make(c._regio_model_inspect_with_validation, model, writeTrainOptions(options), ...datasets);
    arena.defer(() => c._regio_inspection_free(found));
    return readInspection(found);
  },

  evaluateModel(id: number, data: Data, { images = {}, ...options }: EvaluateOptions) {
    const model = heldAs(id).handle;
    const dataset = writeDataset(arena, data, recipeFor(arena, model, data, images));
    const evaluation = arena.make(c._regio_model_evaluate, model, writeTrainOptions(options), dataset);
    arena.defer(() => c._regio_evaluation_free(evaluation));
    return readEvaluation(evaluation);
  },

  trainer(id: number, data: Data, { images = {}, ...options }: TrainOptions) {
    const model = heldAs(id).handle;
    const owned = new Arena();
    try {
      const recipe = recipeFor(owned, model, data, images);
      // Only the first example is read.
      const first =
        "images" in data ? { ...data, images: data.images.slice(0, 1), labels: data.labels?.slice(0, 1) } : data;
      const dataset = writeDataset(arena, first, recipe);
      const handle = arena.make(c._regio_trainer_create_for, model, writeTrainOptions(options), dataset);
      const trainer = hold(handle, c._regio_trainer_free);
      Object.assign(heldAs(trainer), { recipe }).owned.defer(() => owned.free());
      return trainer;
    } catch (error) {
      owned.free();
      throw error;
    }
  },

  fit(id: number, data: Data, validation?: Data) {
    const { handle, recipe } = heldAs(id);
    arena.call(
      c._regio_trainer_fit_dataset,
      handle,
      writeDataset(arena, data, recipe),
      writeDataset(arena, validation, recipe),
    );
    return readFitResult(c._regio_trainer_fit_result(handle));
  },

  step(id: number, batch: Examples) {
    const report = arena.struct("step_report");
    arena.call(c._regio_trainer_step, heldAs(id).handle, writeExamples(arena, batch), report);
    return readReport(report);
  },

  evaluate(id: number, data: Data) {
    const { handle, recipe } = heldAs(id);
    const evaluation = arena.struct("evaluation");
    arena.call(c._regio_trainer_evaluate_dataset, handle, writeDataset(arena, data, recipe), evaluation);
    return readEvaluation(evaluation);
  },

  flatWeights(id: number) {
    const { handle } = heldAs(id);
    const count = arena.make(c._regio_trainer_flat_size, handle);
    const weights = arena.zeros(4 * count);
    arena.call(c._regio_trainer_read_flat_weights, handle, weights, count);
    return new Float32Array(bytesAt(weights, 4 * count).buffer);
  },

  setFlatWeights: (id: number, weights: Float32Array) =>
    arena.call(c._regio_trainer_write_flat_weights, heldAs(id).handle, floats(weights), weights.length),

  flatDelta(id: number, start: Float32Array, { clipNorm = 0, noiseMultiplier = 0, ...others }: DeltaOptions) {
    for (const name of Object.keys(others)) refuse(`there is no option "${name}"`);
    const delta = floats(start);
    arena.call(c._regio_trainer_flat_delta, heldAs(id).handle, delta, delta, start.length, clipNorm, noiseMultiplier);
    return new Float32Array(bytesAt(delta, start.byteLength).buffer);
  },

  model: (id: number) => holdModel(arena.make(c._regio_trainer_model, heldAs(id).handle)),
  adapter: (id: number) => takeBuffer(arena.make(c._regio_trainer_save_adapter_buffer, heldAs(id).handle)),
};

export type Calls = typeof calls;

export function perform(name: keyof Calls, parameters: unknown[], given: Watcher): unknown {
  watcher = given;
  try {
    return (calls[name] as (...parameters: unknown[]) => unknown)(...parameters);
  } finally {
    arena.free();
  }
}
