// The API in node. It runs in build-web/app, where the package is installed.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { RegioError, start } from "regio";

const regio = await start();
const onnx = readFileSync(new URL("../../tools/cli/demo/fashion.onnx", import.meta.url));
const base = await regio.load(onnx);

/** Stripes that run across, or down. */
function stripes(label, period) {
  const isLight = (pixel) => (label ? pixel % 40 : Math.floor(pixel / 40)) % period < period / 2;
  const data = Uint8Array.from({ length: 4 * 40 * 32 }, (_, at) => (at % 4 === 3 || isLight(at >> 2) ? 255 : 0));
  return { data, width: 40, height: 32 };
}
const labels = Array.from({ length: 16 }, (_, row) => row % 2);
const photos = {
  images: labels.map((label, row) => stripes(label, 6 + (row >> 1))),
  labels,
  classNames: ["across", 'дол "↓"'],
};
const batch = {
  inputs: {
    image: { data: Float32Array.from({ length: 2 * 784 }, (_, at) => (at * 37) % 255), shape: [2, 1, 28, 28] },
  },
  labels: { data: Int32Array.of(3, 5), shape: [2] },
};
const failure = (kind, message) => (error) => {
  assert.ok(error instanceof RegioError);
  assert.equal(error.kind, kind);
  assert.match(error.message, message);
  return true;
};

test("a model describes itself", () => {
  assert.equal(regio.version, JSON.parse(readFileSync("node_modules/regio/package.json")).version);
  assert.deepEqual(base.inputs, [{ name: "image", type: "float32", shape: [-1, 1, 28, 28] }]);
  assert.equal(base.classNames[9], "Ankle boot");
  assert.equal(base.metadata["regio.image.mean"], "0");
});

test("start says what it chose, and takes either file", async () => {
  assert.deepEqual([regio.threads, regio.relaxedSimd], [Math.min(availableParallelism(), 4), true]);
  const bytesOf = (name) => readFileSync(`node_modules/regio/${name}`);
  for (const [wasm, expected] of [
    [bytesOf("regio.wasm"), [1, false]],
    [bytesOf("regio-threads.wasm"), [3, true]],
    [bytesOf, [3, true]],
  ]) {
    const own = await start({ wasm, threads: 3 });
    assert.deepEqual([own.threads, own.relaxedSimd], expected);
    own.close();
  }
  for (const threads of [0, 1.5, 65, "2"]) await assert.rejects(start({ threads }), failure("invalid", /1 to 64/));
  await assert.rejects(start({ thread: 2 }), failure("invalid", /no option "thread"/));
});

test("close ends every thread, even in a step", async () => {
  const running = () => readdirSync("/proc/self/task").length;
  await setTimeout(500); // for those of the last test to end
  const before = running();
  const own = await start({ threads: 6 });
  const trainer = await (await own.load(onnx)).trainer(photos, { steps: 1e6 });
  assert.ok(running() >= before + 4);
  await assert.rejects(trainer.fit(photos, { onStep: () => own.close() }), failure("cancelled", /closed/));
  for (let wait = 0; wait < 200 && running() > before; wait++) await setTimeout(50);
  assert.ok(running() <= before);
});

test("inspect tells what would train, and what blocks it", async () => {
  const found = await base.inspect(undefined, { trainHead: true, batchSize: 4 });
  assert.deepEqual(found.inputs[0].shape, [4, 1, 28, 28]);
  const sizes = found.weights.filter(({ trains }) => trains).map(({ shape }) => shape.reduce((a, b) => a * b));
  assert.deepEqual(sizes.sort(), [10, 640]);
  assert.deepEqual([found.runBlockers, found.trainBlockers, found.microBatch], [[], [], 4]);
  assert.ok(found.stepFlops > found.forwardFlops && found.forwardFlops > 0 && found.peakBytes > 0);
  // A run holds some photos out to judge a given rate, unless it has others for that.
  const many = { ...photos, images: Array(10).fill(photos.images).flat(), labels: Array(10).fill(labels).flat() };
  const options = { headChange: "replace", headLearningRate: 0.01 };
  const holdsOut = async (validation) =>
    (await base.inspect(many, { ...options, validation })).recipe.stages[0].held_out_share > 0;
  assert.deepEqual([await holdsOut(), await holdsOut(photos)], [true, false]);
  const renamed = Buffer.from(onnx.toString("latin1").replaceAll("\x22\x04Relu", "\x22\x04Rulu"), "latin1");
  assert.match((await (await regio.load(renamed)).inspect()).runBlockers[0], /Rulu/);
});

test("a tuned model, its file and its adapter agree, and name their classes", async () => {
  const trainer = await base.trainer(photos, { epochs: 20, loraRank: 2, headChange: "replace" });
  const validated = [];
  const result = await trainer.fit(photos, { validation: photos, onValidation: (step) => validated.push(step) });
  assert.equal(result.steps, validated.at(-1));
  assert.equal(result.stoppedEarly, result.steps < 20);
  assert.ok(result.after.loss < result.before.loss && validated.includes(result.keptStep));
  assert.deepEqual([result.after.map50, result.after.map, result.after.wer, result.after.recall], Array(4).fill(NaN));
  assert.match(result.summary, /\w\./);
  assert.deepEqual(validated.slice(0, 4), [0, 0, 1, 2]); // as it was, once solved, and after each epoch
  const { accuracy, classes } = await trainer.evaluate(photos);
  assert.equal(accuracy, 1);
  assert.deepEqual(classes[1], { name: photos.classNames[1], labelled: 8, predicted: 8, correct: 8, ap50: NaN });

  const tuned = await trainer.model();
  const [best] = await tuned.classify(stripes(1, 9));
  assert.equal(best.name, photos.classNames[1]);
  for (const model of [await regio.load(await tuned.onnx()), await base.withAdapter(await trainer.adapter())]) {
    assert.deepEqual(model.classNames, photos.classNames);
    assert.ok(Math.abs((await model.evaluate(photos)).loss - result.after.loss) < 1e-5);
    const [again] = await model.classify(stripes(1, 9));
    assert.ok(Math.abs(again.probability - best.probability) < 1e-5);
  }
});

test("predict ranks the classes of each example as classify does", async () => {
  const guesses = await base.classify(stripes(1, 9));
  assert.equal(guesses.length, 10);
  assert.equal(guesses[0].name, base.classNames[guesses[0].index]);
  assert.deepEqual(await base.predict(await base.prepare(stripes(1, 9)), 3), [{ classes: guesses.slice(0, 3) }]);
  assert.deepEqual(await base.predict([stripes(1, 9)], 3), [{ classes: guesses.slice(0, 3) }]);
  assert.notDeepEqual(await base.predict([stripes(1, 9)], 3, { stretch: true }), [{ classes: guesses.slice(0, 3) }]);
  assert.deepEqual(await base.predict([]), []);
  assert.equal((await base.predict(batch.inputs)).length, 2);
  await assert.rejects(base.predict(batch.inputs, 1.5), failure("invalid", /top must be a whole number/));
});

test("a stopped run goes on as if it had not been stopped", async () => {
  const options = { steps: 1e6, batchSize: 4, trainBiases: true };
  const stopAfter = async (trainer, count) => {
    const [losses, controller] = [[], new AbortController()];
    const onStep = ({ loss }) => losses.push(loss) === count && controller.abort();
    await assert.rejects(trainer.fit(photos, { onStep, signal: controller.signal }), failure("cancelled", /cancel/));
    return losses;
  };
  const trainer = await base.trainer(photos, options);
  const parts = [...(await stopAfter(trainer, 3)), ...(await stopAfter(trainer, 7))];
  const whole = await stopAfter(await base.trainer(photos, options), parts.length);
  assert.deepEqual(parts, whole.slice(0, parts.length));
});

test("flat weights move between trainers, and deltas are clipped and noised", async () => {
  const [one, other] = [await base.trainer(batch, { trainHead: true }), await base.trainer(batch, { trainHead: true })];
  const before = await one.flatWeights();
  assert.equal(before.length, 650);
  const { loss } = await one.step(batch);
  const after = await one.flatWeights();
  assert.deepEqual(
    await one.flatDelta(before),
    after.map((weight, place) => weight - before[place]),
  );
  const norm = async (options) => Math.hypot(...(await one.flatDelta(before, options)));
  assert.ok(Math.abs((await norm({ clipNorm: 1e-3 })) - 1e-3) < 1e-8);
  assert.ok((await norm({ clipNorm: 1e-3, noiseMultiplier: 1 })) > 1e-2);
  await other.setFlatWeights(after);
  assert.ok((await other.evaluate(batch)).loss < loss);
  assert.deepEqual(await other.evaluate(batch), await one.evaluate(batch));
});

test("bad arguments are named, and do no harm", async () => {
  const trainer = await base.trainer(batch);
  const image = batch.inputs.image;
  const refusals = [
    [() => regio.load(new TextEncoder().encode("no model")), /ONNX/],
    [() => regio.load("model.onnx"), /typed array/],
    [() => base.run({ image: { ...image, shape: [3, 1, 28, 28] } }), /1568 elements of "image" do not fill/],
    [() => base.run({ image: { ...image, shape: [2 ** 32 + 2, 1, 28, 28] } }), /do not fill/],
    [() => base.run({ image: { ...image, data: [1, 2] } }), /"image" must be a typed array/],
    [() => base.run({ image, picture: image }), /picture/],
    [() => base.run({ image }, { precision: "half" }), /one of auto, float32, mixed/],
    [() => base.predict({ image }, 0, { threads: 2 }), /no option "threads"/],
    [() => base.predict(stripes(0, 4)), /an array of images/],
    [() => base.predict({ image }, 0, { resize: 30 }), /no option "resize"/],
    [() => base.inspect(batch, { validation: photos }), /takes no images/],
    [() => base.classify({ ...stripes(0, 4), height: 33 }), /40 by 33/],
    [() => base.trainer(batch, { learningRat: 1 }), /no option "learningRat"/],
    [() => base.trainer(batch, { onStep: 1 }), /no option "onStep"/],
    [() => base.trainer(batch, { epochs: 1.5 }), /epochs must be a whole number/],
    [() => base.trainer(batch, { learningRate: "0.1" }), /learningRate must be a number/],
    [() => base.trainer(batch, { optimizer: "adam" }), /one of adamw, sgd/],
    [() => base.trainer({ ...photos, classNames: ["a\0b", "c"] }), /zero character/],
    [async () => (await base.trainer(photos)).fit({ ...photos, labels: [0] }), /16 images, but 1 labels/],
    [() => trainer.fit(photos), /takes no images/],
    [() => trainer.setFlatWeights(new Float32Array(3)), /3/],
    [() => trainer.flatDelta(new Float32Array(3), { clip: 1 }), /no option "clip"/],
  ];
  for (const [call, message] of refusals) await assert.rejects(call, failure("invalid", message), `${call}`);
  await assert.rejects(base.trainer(batch, { threads: 2 }), failure("invalid", /no option "threads"/));
  assert.equal((await trainer.step(batch)).step, 1);
});

test("what is freed or closed refuses calls, and what was made from it lives on", async () => {
  const own = await start();
  const model = await own.load(onnx);
  const trainer = await model.trainer(photos, { steps: 1e6 });
  await model.free();
  await model.free();
  await assert.rejects(model.onnx(), failure("invalid", /freed/));
  await assert.rejects(trainer.fit(photos, { onStep: () => own.close() }), failure("cancelled", /closed/));
  await assert.rejects(own.load(onnx), failure("cancelled", /closed/));
});
