// What bench.py has node and the browsers time. All times are medians, in milliseconds.

const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];

/** Repeats `work` for that long and at least 3 times, after once that does not count. */
async function timed(seconds, work) {
  const times = [];
  await work();
  for (const end = performance.now() + 1000 * seconds; times.length < 3 || performance.now() < end; ) {
    const before = performance.now();
    await work();
    times.push(performance.now() - before);
  }
  return median(times);
}

/** `read` gives the bytes of a file of the folder that bench.py has filled. */
export async function time(read, { wasm, threads, shape, batch, seconds, precision }) {
  const { start } = await import("./index.js");
  const [module, onnx] = [await read(wasm), await read("model.onnx")];
  const before = performance.now();
  const regio = await start({ wasm: module, threads });
  const started = performance.now() - before;
  if (regio.threads !== threads) throw new Error(`${regio.threads} threads run, and not ${threads}`);

  const load = await timed(0, async () => (await regio.load(onnx)).free());
  const model = await regio.load(onnx);
  const inputsOf = (rows) => {
    const length = shape.reduce((a, b) => a * b, rows);
    return { [model.inputs[0].name]: { data: Float32Array.from({ length }, Math.random), shape: [rows, ...shape] } };
  };
  const labels = { data: BigInt64Array.from({ length: batch }, (_, row) => BigInt(row % 2)), shape: [batch] };
  const [examples, one] = [{ inputs: inputsOf(batch), labels }, inputsOf(1)];
  const recipe = { optimizer: "sgd", momentum: 0.9, learningRate: 0.001, schedule: "constant", batchSize: batch };
  const trainer = await model.trainer(examples, { ...recipe, precision });
  const step = await timed(seconds, () => trainer.step(examples));
  const prediction = await timed(seconds / 2, () => model.predict(one, 1));
  regio.close();
  return [started, load, step, prediction];
}
