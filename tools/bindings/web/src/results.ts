// The C API's results as plain objects.

import { addressesOf, bytesAt, offsetOf, read, stringAt, view, wordAt } from "./heap.js";
import { readSpec, readTensor } from "./tensors.js";
import type { Box, ClassResult, Evaluation, FitResult, Inspection, Prediction, StepReport } from "./types.js";

/** A struct as `read` gives it: the `Words` are addresses and counts. */
type Raw<T, Words extends string> = Omit<T, Words> & Record<Words, number>;

const STOPPED_EARLY = 1;

const stringsAt = (first: number, count: number) =>
  Array.from({ length: count }, (_, place) => stringAt(wordAt(first + 4 * place)));

export function readReport(address: number): StepReport {
  const report = read<StepReport>("step_report", address);
  return { ...report, skipped: Boolean(report.skipped) };
}

export function readEvaluation(address: number): Evaluation {
  const { classes, classCount, classAp50, ...totals } = read<Raw<Evaluation, "classes" | "classCount" | "classAp50">>(
    "evaluation",
    address,
  );
  const readClass = (at: number, place: number) => ({
    ...read<ClassResult>("class_result", at),
    ap50: view().getFloat64(classAp50 + 8 * place, true),
  });
  return { ...totals, classes: addressesOf("class_result", classes, classCount).map(readClass) };
}

export function readFitResult(address: number): FitResult {
  type Fields = Raw<FitResult, "end" | "before" | "after" | "validationRows" | "validationRowCount">;
  const { end, before, after, validationRows, validationRowCount, ...counts } = read<Fields>("fit_result", address);
  return {
    ...counts,
    stoppedEarly: end === STOPPED_EARLY,
    ...(before !== 0 && { before: readEvaluation(before) }),
    ...(after !== 0 && { after: readEvaluation(after) }),
    validationRows: Array.from(new BigInt64Array(bytesAt(validationRows, 8 * validationRowCount).buffer), Number),
  };
}

function readBox(address: number): Box {
  const edges = new Float64Array(bytesAt(address + offsetOf("box", "edges"), 4 * 8).buffer);
  return { ...read<Box>("box", address), edges: [...edges] as Box["edges"] };
}

export function readPrediction(address: number): Prediction {
  const { classes, classCount, boxes, boxCount } = read<Record<string, number>>("prediction", address);
  if (boxes !== 0) return { classes: [], boxes: addressesOf("box", boxes, boxCount).map(readBox) };
  if (classCount === 0) return { classes: [], values: readTensor(address + offsetOf("prediction", "values"))[1] };
  return { classes: addressesOf("class_probability", classes, classCount).map((at) => read("class_probability", at)) };
}

function readWeight(address: number): Inspection["weights"][number] {
  const { reason, trains } = read<{ reason: string; trains: number }>("weight_choice", address);
  return { ...readSpec(address + offsetOf("weight_choice", "weight")), reason, trains: trains !== 0 };
}

export function readInspection(address: number): Inspection {
  const found = read<Record<string, number> & { recipe: string }>("inspection", address);
  return {
    inputs: addressesOf("tensor", found.inputs, found.inputCount).map(readSpec),
    weights: addressesOf("weight_choice", found.weights, found.weightCount).map(readWeight),
    runBlockers: stringsAt(found.runBlockers, found.runBlockerCount),
    trainBlockers: stringsAt(found.trainBlockers, found.trainBlockerCount),
    notes: stringsAt(found.notes, found.noteCount),
    forwardFlops: found.forwardFlops,
    stepFlops: found.stepFlops,
    peakBytes: found.peakBytes,
    microBatch: found.microBatch,
    recipe: found.recipe ? JSON.parse(found.recipe) : undefined,
  };
}
