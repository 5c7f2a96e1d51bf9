// Tensors on their way into and out of the module.

import { type Arena, addressesOf, bytesAt, c, read, refuse, sizeOf, whole } from "./heap.js";
import type { Elements, ElementType, Tensor, TensorSpec, Tensors } from "./types.js";

/** By ONNX's number. An array's own type is the first that it can hold. */
const TYPES: [number, ElementType, new (buffer: ArrayBuffer) => Elements][] = [
  [1, "float32", Float32Array],
  [2, "uint8", Uint8Array],
  [3, "int8", Int8Array],
  [4, "uint16", Uint16Array],
  [5, "int16", Int16Array],
  [6, "int32", Int32Array],
  [7, "int64", BigInt64Array],
  [9, "bool", Uint8Array],
  [10, "float16", Uint16Array],
  [11, "float64", Float64Array],
  [12, "uint32", Uint32Array],
  [13, "uint64", BigUint64Array],
  [16, "bfloat16", Uint16Array],
];

type Fields = { name: string; type: number; rank: number; shape: number; data: number };

const bytesOf = (tensor: number) => Number(c._regio_tensor_bytes(tensor));

export function readSpec(address: number): TensorSpec {
  const { name, type, rank, shape } = read<Fields>("tensor", address);
  return {
    name,
    type: TYPES.find(([number]) => number === type)?.[1],
    shape: rank < 0 ? undefined : Array.from(new BigInt64Array(bytesAt(shape, 8 * rank).buffer), Number),
  };
}

export function readTensor(address: number): [name: string, Tensor] {
  const { name, type, shape = [] } = readSpec(address);
  const [, , array] = TYPES.find((row) => row[1] === type) ?? refuse(`"${name}" has a type that JavaScript lacks`);
  const bytes = bytesAt(read<Fields>("tensor", address).data, bytesOf(address));
  return [name, { type, shape, data: new array(bytes.buffer) }];
}

/** Copies descriptions, and gives each room for its elements. */
export function withRoom(arena: Arena, described: number, count: number): number {
  const first = arena.copy(bytesAt(described, count * sizeOf("tensor")));
  for (const tensor of addressesOf("tensor", first, count))
    arena.write("tensor", tensor, { data: arena.zeros(bytesOf(tensor)) });
  return first;
}

export function writeTensor(arena: Arena, address: number, { data, shape, type }: Tensor, name?: string): void {
  const what = name === undefined ? "the labels" : `"${name}"`;
  const [number] =
    TYPES.find((row) => data instanceof row[2] && (type ?? row[1]) === row[1]) ??
    refuse(`the data of ${what} must be a typed array${type ? ` that holds ${type}` : ""}`);
  if (!Array.isArray(shape)) refuse(`the shape of ${what} must be an array`);
  const extents = arena.copy(BigInt64Array.from(shape, (extent) => whole(extent, `each extent of ${what}`)));
  arena.write("tensor", address, { name, type: number, rank: shape.length, shape: extents, data: arena.copy(data) });
  if (bytesOf(address) !== data.byteLength)
    refuse(`the ${data.length} elements of ${what} do not fill shape [${shape}]`);
}

export function writeTensors(arena: Arena, tensors: Tensors): [address: number, count: number] {
  const named = Object.entries(tensors);
  const first = arena.zeros(named.length * sizeOf("tensor"));
  for (const [place, [name, tensor]] of named.entries())
    writeTensor(arena, first + place * sizeOf("tensor"), tensor, name);
  return [first, named.length];
}
