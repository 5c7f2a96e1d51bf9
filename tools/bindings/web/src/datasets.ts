// Examples and images as the C API takes them.

import { Arena, c, heap, offsetOf, read, refuse, sizeOf, view, whole } from "./heap.js";
import { withRoom, writeTensor, writeTensors } from "./tensors.js";
import type { Data, Examples, Images, Pixels } from "./types.js";

export function writeExamples(arena: Arena, examples: Examples): number {
  const [inputs, inputCount] = writeTensors(arena, examples.inputs ?? refuse("the examples have no inputs"));
  const address = arena.struct("examples", { inputs, inputCount });
  if (examples.labels) writeTensor(arena, address + offsetOf("examples", "labels"), examples.labels);
  return address;
}

/** The small copy that the recipe needs. It lives as long as `arena`, and the pixels only for this call. */
export function shrunk(arena: Arena, recipe: number, { data, width, height }: Pixels): number {
  const brief = new Arena();
  try {
    if (data?.length !== 4 * width * height || data.BYTES_PER_ELEMENT !== 1)
      refuse(`an image of ${width} by ${height} pixels needs four bytes for each`);
    const pixels = brief.struct("pixels", { data: brief.copy(data), size: data.length, width, height });
    const image = brief.make(c._regio_image_create, recipe, pixels);
    arena.defer(() => c._regio_image_free(image));
    return image;
  } finally {
    brief.free();
  }
}

/** The model's input for one image. */
export const imageInput = (arena: Arena, recipe: number) => withRoom(arena, c._regio_image_recipe_input(recipe), 1);

/** Images stay bytes, and become floats one at a time. */
function imageFields(arena: Arena, { images, labels }: Images, recipe: number): object {
  if (images.length !== labels?.length) refuse(`there are ${images.length} images, but ${labels?.length} labels`);
  const handles = images.map((pixels) => shrunk(arena, recipe, pixels));
  const numbers = BigInt64Array.from(labels, (label) => whole(label, "each label"));
  const inputs = imageInput(arena, recipe);
  const example = arena.struct("examples", { inputs, inputCount: 1 });
  const label = example + offsetOf("examples", "labels");
  writeTensor(arena, label, { data: new BigInt64Array(1), shape: [1] });
  const labelData = read<{ data: number }>("tensor", label).data;
  const readRow = c.addFunction((_user: number, row: bigint, seed: bigint, target: number, error: number) => {
    view().setBigInt64(labelData, numbers[Number(row)], true);
    heap().copyWithin(target, example, example + sizeOf("examples"));
    return c._regio_image_fill(handles[Number(row)], seed, inputs, error);
  }, "iijjii");
  arena.defer(() => c.removeFunction(readRow));
  const [metadata, metadataCount] = arena.array(c._regio_image_recipe_entries, recipe);
  return { size: images.length, read: readRow, metadata, metadataCount };
}

export interface Recipe {
  handle: number;
  augments: boolean;
}

export function writeDataset(arena: Arena, data: Data | undefined, recipe: Recipe | undefined): number {
  if (data === undefined) return 0;
  const names = Uint32Array.from(data.classNames ?? [], (name) => arena.string(name, "each class name"));
  const classes = { classNames: arena.copy(names), classCount: names.length };
  if (!("images" in data)) return arena.struct("dataset", { ...classes, examples: writeExamples(arena, data) });
  const { handle, augments } =
    recipe ?? refuse("this call takes no images, since the data that the run was made for has none");
  return arena.struct("dataset", { ...classes, ...imageFields(arena, data, handle), augments });
}
