import {
  type Evaluation,
  type Model,
  type Regio,
  RegioError,
  type StepReport,
  start,
  type WasmFile,
} from "../src/index.js";
import { LossChart } from "./chart.js";
import { addClass, gatherPhotos, removeEmptyClasses } from "./classes.js";
import { find, fromTemplate, onFiles, reportingTo } from "./dom.js";
import { drawSample, type Photo, pixelsOf, readPhoto, SAMPLE_SHAPES } from "./photos.js";

/** From assemble.mjs. The last two are in base64, and the modules under gzip. */
declare const EMBEDDED: { worker: string; wasm: Record<WasmFile, string>; model: string };

const SAMPLES_PER_CLASS = 20;
const SHOWN_GUESSES = 4;

const decoded = (base64: string) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const isCancelled = (error: unknown) => error instanceof RegioError && error.kind === "cancelled";
const unpacked = (base64: string) =>
  new Response(new Blob([decoded(base64)]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
let module: Promise<ArrayBuffer> | undefined;
function wasm(name: WasmFile): Promise<ArrayBuffer> {
  module ??= unpacked(EMBEDDED.wasm[name]);
  return module;
}
// A worker that is made from a blob is bound by the page's Content-Security-Policy, and one from a file is not.
const workerUrl = URL.createObjectURL(new Blob([EMBEDDED.worker], { type: "text/javascript" }));
const startWorker = () => start({ worker: new Worker(workerUrl), wasm });
const chart = new LossChart(find("#chart"));
let base: { bytes: Uint8Array; name: string; isBuiltIn: boolean };
/** Each run has a worker of its own, and closing that frees all its memory. */
let tuned: { regio: Regio; model: Model; name: string } | undefined;

function engineSummary({ threads, relaxedSimd }: Regio): string {
  if (relaxedSimd) return `Computes on ${threads} ${threads === 1 ? "thread" : "threads"}, with relaxed SIMD.`;
  const obstacle = crossOriginIsolated ? "a browser with relaxed SIMD" : "a cross-origin isolated page";
  return `Computes on 1 thread. More need ${obstacle}.`;
}

async function useModel(name: string, bytes: Uint8Array, isBuiltIn: boolean): Promise<void> {
  const regio = await startWorker();
  find("#engine").textContent = engineSummary(regio);
  try {
    const [{ shape }] = Object.values(await (await regio.load(bytes)).prepare(new ImageData(1, 1)));
    const facts = `${(bytes.length / 1e6).toFixed(1)} MB. It sees a photo as ${shape.slice(1).join(" × ")} numbers.`;
    base = { bytes, name, isBuiltIn };
    find("#model-name").textContent = name;
    find("#model-facts").textContent = isBuiltIn ? `Built in, ${facts} Pick a larger one for hard tasks.` : facts;
    find<HTMLSelectElement>("#layers").value = isBuiltIn ? "all" : "head";
  } finally {
    regio.close();
  }
}

function setTraining(isTraining: boolean): void {
  find<HTMLFieldSetElement>("#setup").disabled = isTraining;
  find<HTMLFieldSetElement>("#tuned").disabled = isTraining || tuned === undefined;
  Object.assign(find("#train"), { hidden: isTraining, disabled: false });
  Object.assign(find("#stop"), { hidden: !isTraining, disabled: true });
}

function showStatus(sentence: string): void {
  find("#status").textContent = sentence;
}

function heldOutSummary({ classes }: Evaluation): string {
  const tallies = classes
    .filter(({ labelled }) => labelled > 0)
    .map(({ name, correct, labelled }) => `${name} ${correct} of ${labelled}`);
  return `Right on photos that were held out: ${tallies.join(", ")}.`;
}

async function train(regio: Regio): Promise<void> {
  // The worker of a page from a file shares nothing with it that could carry a signal.
  const controller = location.protocol === "file:" ? undefined : new AbortController();
  Object.assign(find("#stop"), { disabled: false, onclick: () => (controller ? controller.abort() : regio.close()) });
  const [photos, heldOut] = gatherPhotos();
  chart.clear();
  showStatus("Preparing…");
  const trainer = await (await regio.load(base.bytes)).trainer(photos, {
    epochs: find<HTMLInputElement>("#epochs").valueAsNumber,
    trainHead: find<HTMLSelectElement>("#layers").value === "head",
    headChange: base.isBuiltIn ? "replace" : "auto", // or its clothes would stay among the classes
  });
  let last: StepReport | undefined;
  const onStep = (report: StepReport) => {
    last = report;
    chart.add(report.loss, report.totalSteps);
    showStatus(`Step ${report.step} of ${report.totalSteps}. Loss ${report.loss.toPrecision(3)}.`);
  };
  await trainer.fit(photos, { onStep, signal: controller?.signal }).catch((error) => {
    if (!isCancelled(error) || last === undefined) throw error;
  });
  const summary = heldOut.images.length > 0 ? heldOutSummary(await trainer.evaluate(heldOut)) : "";
  const model = await trainer.model();
  tuned?.regio.close();
  tuned = { regio, model, name: `${base.name.replace(/\.onnx$/i, "")}-tuned.onnx` };
  find("#guesses").replaceChildren();
  find("#tried").hidden = true;
  const { step, totalSteps, loss } = last as StepReport;
  showStatus(
    `${step < totalSteps ? "Stopped" : "Finished"} after ${step} steps, with a loss of ${loss.toPrecision(3)}. ${summary}`,
  );
}

async function tryPhoto(photo: Photo): Promise<void> {
  if (tuned === undefined) return;
  const pixels = pixelsOf(photo);
  const guesses = await tuned.model.classify(pixels);
  const shown = Object.assign(find<HTMLCanvasElement>("#tried"), {
    width: photo.width,
    height: photo.height,
    hidden: false,
  });
  shown.getContext("2d")?.putImageData(pixels, 0, 0);
  const rows = guesses.slice(0, SHOWN_GUESSES).map(({ name, probability }) => {
    const row = fromTemplate("#guess");
    find(".name", row).textContent = name;
    find(".share", row).textContent = `${(100 * probability).toFixed(1)}%`;
    find<HTMLProgressElement>("progress", row).value = probability;
    return row;
  });
  find("#guesses").replaceChildren(...rows);
  find("#tuned").scrollIntoView({ block: "nearest" });
}

async function download(): Promise<void> {
  if (tuned === undefined) return;
  const href = URL.createObjectURL(new Blob([await tuned.model.onnx()]));
  Object.assign(document.createElement("a"), { href, download: tuned.name }).click();
  URL.revokeObjectURL(href);
}

// Or the browser would leave the page, to show a file that misses its zone.
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => event.preventDefault();

onFiles(find("#model"), ([file]) =>
  reportingTo("#model-problem", async () => {
    await useModel(file.name, new Uint8Array(await file.arrayBuffer()), false).catch((error) => {
      throw new Error(`“${file.name}” cannot be used: ${error.message}`);
    });
  }),
);
onFiles(find("#try"), ([file]) => reportingTo("#try-problem", async () => tryPhoto(await readPhoto(file))));
find("#classes").onclick = ({ target }) =>
  target instanceof HTMLCanvasElement && reportingTo("#try-problem", () => tryPhoto(target));
find("#add-class").onclick = () => addClass();
find("#samples").onclick = () => {
  removeEmptyClasses();
  for (const [name, corners] of Object.entries(SAMPLE_SHAPES))
    addClass(
      name,
      Array.from({ length: SAMPLES_PER_CLASS }, () => drawSample(name, corners)),
    );
};
find("#train").onclick = async () => {
  if (!find<HTMLInputElement>("#epochs").reportValidity()) return;
  setTraining(true);
  await reportingTo("#train-problem", async () => {
    const regio = await startWorker();
    await train(regio).catch((error) => {
      regio.close();
      showStatus(isCancelled(error) ? "Stopped. Nothing of this run is kept." : "");
      if (!isCancelled(error)) throw error;
    });
  });
  setTraining(false);
};
find("#download").onclick = () => reportingTo("#try-problem", download);

addClass();
addClass();
reportingTo("#model-problem", async () => {
  await useModel("fashion.onnx", decoded(EMBEDDED.model), true);
  setTraining(false);
});
