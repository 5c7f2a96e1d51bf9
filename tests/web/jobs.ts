// What the Python tests have node and the browser do. It is checked against the types of the packed package.

import { type Elements, type ElementType, start, type Tensors, type TrainOptions } from "regio";

/** All bytes are in base64. */
type Run = { model: string; inputs: Record<string, { type: ElementType; shape: number[]; data: string }> };
type Fit = {
  model: string;
  images: { width: number; height: number; data: string }[];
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
export async function run(jobs: Run[]): Promise<unknown[]> {
  const regio = await start();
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
export async function predict({ model, inputs }: Run) {
  const loaded = await (await start()).load(decoded(model));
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

/** The loss of each step. */
export async function fit({ model, images, labels, classNames, options }: Fit): Promise<number[]> {
  const regio = await start();
  const data = { images: images.map((image) => ({ ...image, data: decoded(image.data) })), labels, classNames };
  const trainer = await (await regio.load(decoded(model))).trainer(data, options);
  const losses: number[] = [];
  await trainer.fit(data, { onStep: ({ loss }) => losses.push(loss) });
  return losses;
}
