// The jobs of launch.py, through the npm package in node.
import { readFileSync } from "node:fs";
import { start } from "../../../build-web/package/index.js";

/** The package decodes no files, so launch.py puts the photos' pixels beside their folder. */
async function tune(regio, path, folder) {
  const photos = JSON.parse(readFileSync(`${folder}.json`, "utf8"));
  for (const image of photos.images) image.data = Uint8Array.from(image.data);
  const model = await regio.load(readFileSync(path));
  const options = { batchSize: 4, steps: 6, validationSplit: 0.25, precision: "float32", images: { flip: true } };
  const trainer = await model.trainer(photos, options);
  const { after } = await trainer.fit(photos, { onStep: ({ loss }) => console.log(`step ${loss}`) });
  console.log(`after ${after.loss}`);
  for (const { classes } of await (await trainer.model()).predict(photos.images, 1))
    console.log(`${classes[0].name} ${classes[0].probability}`);
}

async function printBest(name, repeats, work) {
  let best = Infinity;
  for (let turn = 0; turn < repeats; ++turn) {
    const before = performance.now();
    await work();
    best = Math.min(best, performance.now() - before);
  }
  console.log(`${name} ${best}`);
}

const images = (rows) => ({
  x: { data: new Float32Array(rows * 3 * 224 * 224).fill(0.5), shape: [rows, 3, 224, 224] },
});

async function timeCalls(regio, path) {
  const one = images(1);
  await printBest("load", 3, async () => (await regio.load(readFileSync(path))).predict(one, 1));
  const model = await regio.load(readFileSync(path));
  await printBest("prediction", 50, () => model.predict(one, 1));
  const batch = { inputs: images(8), labels: { data: new BigInt64Array(8), shape: [8] } };
  const trainer = await model.trainer(batch, { learningRate: 1e-5 });
  await printBest("step", 5, () => trainer.step(batch));
}

const [path, folder] = process.argv.slice(2);
const regio = await start({ threads: 1 });
await (folder ? tune(regio, path, folder) : timeCalls(regio, path));
regio.close();
