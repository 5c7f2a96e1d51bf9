/** The first runs everywhere. The second has threads and relaxed SIMD. */
export type WasmFile = "regio.wasm" | "regio-threads.wasm";

export type ElementType =
  | "float32"
  | "float64"
  | "float16"
  | "bfloat16"
  | "bool"
  | "int8"
  | "int16"
  | "int32"
  | "int64"
  | "uint8"
  | "uint16"
  | "uint32"
  | "uint64";

export type Elements =
  | Float32Array
  | Float64Array
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array;

/** A dense row-major array. */
export interface Tensor {
  data: Elements;
  shape: number[];
  /** By default that of `data`. Bools lie in a Uint8Array, and floats of 16 bits in a Uint16Array. */
  type?: ElementType;
}

export type Tensors = Record<string, Tensor>;

/** An input or output, as the file declares it. An open extent is -1. */
export interface TensorSpec {
  name: string;
  type?: ElementType;
  shape?: number[];
}

/** Rows of red, green, blue and alpha bytes, such as a canvas's ImageData. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
}

/** Examples that are stacked along the batch axis. */
export interface Examples {
  inputs: Tensors;
  /** Class numbers, or targets in the shape of the output. */
  labels?: Tensor;
  /** What label 0, 1, ... is called. */
  classNames?: string[];
}

/** Images of any size, each with the number of its class. */
export interface Images {
  images: Pixels[];
  labels: number[];
  classNames?: string[];
}

export type Data = Examples | Images;

/** How images become the model's input. What is left out follows the model's record, and then the default. */
export interface ImageOptions {
  height?: number;
  width?: number;
  resize?: number;
  stretch?: boolean;
  mean?: number[];
  deviation?: number[];
  flip?: boolean;
  crop?: boolean;
}

/** The values of the options that take a word, in the order of the C API's numbers. */
export const CHOICES = {
  loss: ["auto", "cross-entropy", "mse", "bce", "l1", "ctc", "contrastive", "detection"],
  optimizer: ["adamw", "sgd"],
  schedule: ["auto", "constant", "cosine", "linear"],
  headChange: ["auto", "replace", "grow", "attach"],
  precision: ["auto", "float32", "mixed"],
} as const;

export interface RunOptions {
  /** With "mixed", large products round their factors to 16 bits. The default is "float32". */
  precision?: (typeof CHOICES.precision)[number];
}

/** Each means what the field of that name in `regio_train_options` does. */
export interface TrainOptions {
  loss?: (typeof CHOICES.loss)[number];
  lossOutput?: string;
  minimize?: string;
  labelSmoothing?: number;
  ignoreIndex?: number;
  classWeights?: number[];
  balanceClasses?: boolean;

  optimizer?: (typeof CHOICES.optimizer)[number];
  learningRate?: number;
  /** For the last layer, in place of `learningRate`. */
  headLearningRate?: number;
  momentum?: number;
  weightDecay?: number;
  schedule?: (typeof CHOICES.schedule)[number];
  warmupSteps?: number;
  clipNorm?: number;

  batchSize?: number;
  epochs?: number;
  steps?: number;
  shuffle?: boolean;
  seed?: number;

  trainPattern?: string;
  trainHead?: boolean;
  trainBiases?: boolean;
  trainLastLayers?: number;
  freeze?: string;
  loraRank?: number;
  loraAlpha?: number;
  loraPattern?: string;
  headClasses?: number;
  headChange?: (typeof CHOICES.headChange)[number];

  validationSplit?: number;
  patience?: number;
  keepBest?: boolean;
  cacheFrozenPrefix?: boolean;
  trainMode?: boolean;
  keepClasses?: boolean;
  recordClasses?: boolean;
  /** Of the steps; "mixed" by default. Evaluation is in float32. */
  precision?: (typeof CHOICES.precision)[number];

  images?: ImageOptions;
}

/** Unless they state a loss, it is the one that the model was tuned with. */
export type EvaluateOptions = Pick<
  TrainOptions,
  "loss" | "lossOutput" | "minimize" | "ignoreIndex" | "batchSize" | "precision" | "images"
>;

export interface DeltaOptions {
  /** The delta is scaled down to at most this L2 norm. */
  clipNorm?: number;
  /** Adds normal noise with a deviation of this times `clipNorm`. */
  noiseMultiplier?: number;
}

export interface StepReport {
  /** Counts from 1, as does `epoch`. */
  step: number;
  totalSteps: number;
  epoch: number;
  loss: number;
  learningRate: number;
  gradientNorm: number;
  stepMs: number;
  /** The loss or a gradient was not finite, so nothing was updated. */
  skipped: boolean;
}

export interface ClassResult {
  name: string;
  labelled: number;
  predicted: number;
  correct: number;
  /** The average precision of its boxes at an IoU of 0.5; or NaN. */
  ap50: number;
}

export interface Evaluation {
  examples: number;
  loss: number;
  /** A fraction; NaN where no classes are picked. */
  accuracy: number;
  /** Of masks; otherwise NaN. */
  iou: number;
  /** The root of the mean squared error, in the labels' units; NaN but for a loss on numbers. */
  rmse: number;
  /** Likewise, the mean absolute error. */
  mae: number;
  /** Of always guessing the commonest class of these examples; or NaN. */
  guessAccuracy: number;
  /** Of always guessing the mean of each column of their targets; or NaN. */
  guessRmse: number;
  /** The word error rate of a model that writes; or NaN. */
  wer: number;
  /** The mean average precision of boxes at an IoU of 0.5; or NaN. */
  map50: number;
  /** The mean of that over IoUs from 0.5 to 0.95; or NaN. */
  map: number;
  /** The share of anchors whose embedding lies nearest to their positive's; or NaN. */
  recall: number;
  classes: ClassResult[];
}

export interface FitResult {
  /** With those before a stop. */
  steps: number;
  skippedSteps: number;
  /** The step that gave the weights; 0 for a solved head alone. */
  keptStep: number;
  /** Validation stopped improving. */
  stoppedEarly: boolean;
  /** Sentences on what was kept, and how good it is. */
  summary: string;
  /** On the validation data, if there is any. */
  before?: Evaluation;
  after?: Evaluation;
  /** Those of the data that `validationSplit` held out. */
  validationRows: number[];
}

/** A dry run of training. Where something blocks it, its figures are 0. */
export interface Inspection {
  /** With the shapes that the figures are for. */
  inputs: TensorSpec[];
  /** A `reason` is such as "weight of Conv" or "a mask". */
  weights: (TensorSpec & { trains: boolean; reason: string })[];
  runBlockers: string[];
  trainBlockers: string[];
  notes: string[];
  /** For one batch. */
  forwardFlops: number;
  stepFlops: number;
  /** An estimate of the memory that training takes. */
  peakBytes: number;
  /** The examples that would be computed at once. */
  microBatch: number;
  /** Every decision of the run. */
  recipe?: Record<string, unknown>;
}

export interface Guess {
  index: number;
  /** The index, where the model names no classes. */
  name: string;
  probability: number;
}

/** An object in a photo. */
export interface Box extends Guess {
  /** In the image's own pixels or, for tensors, in the input's. */
  edges: [left: number, top: number, right: number, bottom: number];
}

/** What a model says of one example: classes, boxes, or else values. */
export interface Prediction {
  /** The likeliest first. Empty where the model gives something else. */
  classes: Guess[];
  /** Only of a detector, which may find none. The likeliest first. */
  boxes?: Box[];
  /** Without the batch axis. Absent where there are classes or boxes. */
  values?: Tensor;
}

export interface Listeners {
  onStep?: (report: StepReport) => void;
  onValidation?: (step: number, evaluation: Evaluation) => void;
  onMessage?: (sentence: string, isWarning: boolean) => void;
}

export type ErrorKind = "invalid" | "unsupported" | "io" | "limit" | "cancelled" | "internal";

export class RegioError extends Error {
  override name = "RegioError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}
