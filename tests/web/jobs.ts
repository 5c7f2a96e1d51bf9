// What the Python tests have node and the browser do. It is checked against the types of the packed package.

import { type Elements, type ElementType, type StartOptions, start, type Tensors, type TrainOptions } from "regio";

/** All bytes are in base64. */
type Run = { model: string; inputs: Record<string, { type: ElementType; shape: number[]; data: string }> };
type Photos = { model: string; images: { width: number; height: number; data: string }[] };
type Fit = Photos & {
  labels: number[];
  classNames: string[];
  options: TrainOptions;
};

const ARRAYS: Record<ElementType, new (buffer: ArrayBuffer) => Elements> = {
  float32: Float32Array,
  float64: Float64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
};

const decoded = (base64: string) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const encoded = (data: Elements) =>
  btoa(Array.from(new Uint8Array(data.buffer), (byte) => String.fromCharCode(byte)).join(""));

/** For each job its outputs, or why it failed. */
export async function run(jobs: Run[], setup: StartOptions): Promise<unknown[]> {
  const regio = await start(setup);
  const results = [];
  for (const job of jobs) {
    try {
      const model = await regio.load(decoded(job.model));
      const inputs: Tensors = {};
      for (const [name, input] of Object.entries(job.inputs))
        inputs[name] = { ...input, data: new ARRAYS[input.type](decoded(input.data).buffer) };
      const outputs = await model.run(inputs);
      results.push(model.outputs.map(({ name }) => ({ ...outputs[name], data: encoded(outputs[name].data) })));
      await model.free();
    } catch (error) {
      results.push(String(error));
    }
  }
  return results;
}

/** What `predict` gives for float32 inputs, and what `classify` gives for a white image or why it failed. */
export async function predict({ model, inputs }: Run, setup: StartOptions) {
  const loaded = await (await start(setup)).load(decoded(model));
  const tensors: Tensors = {};
  for (const [name, { shape, data }] of Object.entries(inputs))
    tensors[name] = { shape, data: new Float32Array(decoded(data).buffer) };
  const predictions = (await loaded.predict(tensors)).map(({ classes, values }) => ({
    classes,
    values: values && { ...values, data: encoded(values.data) },
  }));
  const white = { data: new Uint8Array(4 * 64).fill(255), width: 8, height: 8 };
  return { predictions, guesses: await loaded.classify(white).catch(String) };
}

const pixelsOf = (images: Photos["images"]) => images.map((image) => ({ ...image, data: decoded(image.data) }));

export async function predictPhotos({ model, images }: Photos, setup: StartOptions) {
  const loaded = await (await start(setup)).load(decoded(model));
  const photos = pixelsOf(images);
  return { predictions: await loaded.predict(photos), guesses: await loaded.classify(photos[0]).catch(String) };
}

/** What was chosen, the loss of each step, the result, and the weights in base64. */
export async function fit({ model, images, labels, classNames, options }: Fit, setup: StartOptions) {
  const regio = await start(setup);
  const data = { images: pixelsOf(images), labels, classNames };
  const base = await regio.load(decoded(model));
  const inspection = await base.inspect(data, options);
  const trainer = await base.trainer(data, options);
  const losses: number[] = [];
  const result = await trainer.fit(data, { onStep: ({ loss }) => losses.push(loss) });
  const weights = encoded(await trainer.flatWeights());
  regio.close();
  return { threads: regio.threads, relaxedSimd: regio.relaxedSimd, inspection, losses, result, weights };
}

/** The last output for ever more rows, which each hold their number. All the runners stay, so the memory grows. */
export async function grow({ model }: Photos, setup: StartOptions): Promise<number[]> {
  const regio = await start(setup);
  const lasts = [];
  for (let rows = 1 << 10; rows <= 1 << 18; rows *= 2) {
    const x = { data: new Float32Array(rows * 64).fill(rows), shape: [rows, 64] };
    const { y } = await (await regio.load(decoded(model))).run({ x });
    if (!(y.data.buffer instanceof ArrayBuffer)) throw new Error("the result lies in shared memory");
    lasts.push(Number(y.data[y.data.length - 1]));
  }
  regio.close();
  return lasts;
}
