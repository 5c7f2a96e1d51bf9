// Times WebAssembly beside the native command, on one thread. They take turns, and each keeps its best median.
// Usage, after tools/check_platform.sh web: node tools/bindings/web/bench.mjs CLASSIFIER.onnx...
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";
import { start } from "../../../build-web/package/index.js";

const [ROUNDS, BATCH, STEPS, SECONDS] = [Number(process.env.ROUNDS ?? 3), 8, 4, 0.5];
const built = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const median = (times) => times.sort((a, b) => a - b)[times.length >> 1];
const folder = mkdtempSync(join(tmpdir(), "regio-"));
const file = (name) => join(folder, name);

function native(instructionSet, ...words) {
  const env = { ...process.env, ...(instructionSet && { REGIO_ISA: instructionSet }) };
  return execFileSync(built("build/bin/regio"), [...words, "--threads", 1].map(String), { env, stdio: "pipe" });
}

function saveSafetensors(path, tensors) {
  let end = 0;
  const entries = Object.entries(tensors).map(([name, { data, shape }]) => {
    end += data.byteLength;
    return [
      name,
      { dtype: data instanceof Float32Array ? "F32" : "I64", shape, data_offsets: [end - data.byteLength, end] },
    ];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const parts = [BigInt64Array.of(BigInt(header.length)), ...Object.values(tensors).map(({ data }) => data)];
  const [length, ...arrays] = parts.map((part) => Buffer.from(part.buffer));
  writeFileSync(path, Buffer.concat([length, header, ...arrays]));
}

function timeNative(instructionSet) {
  const [model, log] = [file("model.onnx"), file("log")];
  const recipe = `--optimizer sgd --momentum 0.9 --lr 0.001 --schedule constant --batch ${BATCH} --steps ${STEPS}`;
  native(
    instructionSet,
    "finetune",
    model,
    "--data",
    file("batch"),
    "--out",
    file("out"),
    "--log",
    log,
    "--precision",
    "float32",
    ...recipe.split(" "),
  );
  const steps = readFileSync(log, "utf8").trim().split("\n").slice(1);
  const timed = native(instructionSet, "bench", model, "--inputs", file("one"), "--seconds", SECONDS, "--json");
  return [median(steps.map((line) => JSON.parse(line).step_ms)), JSON.parse(timed).median_ms];
}

async function timeWasm(model, batch, one) {
  const trainer = await model.trainer(batch, {
    optimizer: "sgd",
    momentum: 0.9,
    learningRate: 0.001,
    schedule: "constant",
    batchSize: BATCH,
    steps: STEPS,
    precision: "float32",
  });
  const [steps, runs] = [[], []];
  await trainer.fit(batch, { onStep: ({ stepMs }) => steps.push(stepMs) });
  await trainer.free();
  await model.run(one);
  for (const end = performance.now() + 1000 * SECONDS; performance.now() < end; ) {
    const before = performance.now();
    await model.run(one);
    runs.push(performance.now() - before);
  }
  return [median(steps.slice(1)), median(runs)];
}

const wasm = readFileSync(built("build-web/package/regio.wasm"));
console.log(
  `regio.wasm: ${wasm.length} bytes, ${gzipSync(wasm, { level: 9 }).length} with gzip; node ${process.version}`,
);
console.log("| Model | Work | WebAssembly | Native, SSE2 | Native |");
const regio = await start();
for (const path of process.argv.slice(2)) {
  native("", "merge", path, "--out", file("model.onnx"));
  const model = await regio.load(readFileSync(file("model.onnx")));
  const [{ name, shape }] = model.inputs;
  const inputsOf = (rows) => {
    const length = shape.slice(1).reduce((a, b) => a * b, rows);
    return { [name]: { data: Float32Array.from({ length }, Math.random), shape: [rows, ...shape.slice(1)] } };
  };
  const labels = { data: BigInt64Array.from({ length: BATCH }, (_, row) => BigInt(row % 2)), shape: [BATCH] };
  const [batch, one] = [{ inputs: inputsOf(BATCH), labels }, inputsOf(1)];
  saveSafetensors(file("batch"), { ...batch.inputs, labels });
  saveSafetensors(file("one"), one);
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push([await timeWasm(model, batch, one), timeNative("sse2"), timeNative("")]);
  for (const [place, work] of ["Training step", "Inference"].entries()) {
    const best = [0, 1, 2].map((engine) => Math.min(...rounds.map((round) => round[engine][place])));
    console.log(
      `| ${basename(path, ".onnx")} | ${work} | ${best.map((ms) => `${Number(ms.toPrecision(3))} ms`).join(" | ")} |`,
    );
  }
  await model.free();
}
rmSync(folder, { recursive: true });
