// Reads and writes the module's memory. Pointers and size_t are words of 32 bits.

import type { Module } from "./regio.js";
import { type ErrorKind, RegioError } from "./types.js";

/** An int64, a double, a string or a word. */
type Kind = "i" | "d" | "s" | "w";
type Fields = Map<string, { offset: number; kind: Kind }>;

const ERROR_KINDS: ErrorKind[] = ["invalid", "unsupported", "io", "limit", "cancelled", "internal"];
const structs = new Map<string, Fields>();

export let c: Module;

export function attach(module: Module): void {
  c = module;
  for (let row = c._regio_web_fields(); wordAt(row) !== 0; row += 16) {
    const owner = stringAt(wordAt(row));
    const name = stringAt(wordAt(row + 4)).replace(/_(.)/g, (_, letter) => letter.toUpperCase());
    const field = { offset: wordAt(row + 8), kind: String.fromCharCode(wordAt(row + 12)) as Kind };
    structs.set(owner, (structs.get(owner) ?? new Map()).set(name, field));
  }
}

export function refuse(message: string): never {
  throw new RegioError("invalid", message);
}

// A view is never kept, since any thread may make the memory grow.
export const view = () => new DataView(c.wasmMemory.buffer);
export const heap = () => new Uint8Array(c.wasmMemory.buffer);
export const wordAt = (address: number) => view().getInt32(address, true);
/** A copy, in memory that is not shared, as TextDecoder and the caller need it. */
export const bytesAt = (address: number, size: number) => heap().slice(address, address + size);
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
export const stringAt = (address: number) => decoder.decode(bytesAt(address, heap().indexOf(0, address) - address));

export const fieldsOf = (struct: string) => structs.get(struct) as Fields;
export const offsetOf = (struct: string, name: string) => fieldsOf(struct).get(name)?.offset as number;
export const sizeOf = (struct: string) => offsetOf(struct, "sizeof");

export function read<T>(struct: string, address: number): T {
  const readers = {
    i: (at: number) => Number(view().getBigInt64(at, true)),
    d: (at: number) => view().getFloat64(at, true),
    s: (at: number) => stringAt(wordAt(at)),
    w: wordAt,
  };
  const fields = [...fieldsOf(struct)].filter(([name]) => name !== "sizeof" && name !== "structSize");
  return Object.fromEntries(fields.map(([name, { offset, kind }]) => [name, readers[kind](address + offset)])) as T;
}

export function addressesOf(struct: string, first: number, count: number): number[] {
  return Array.from({ length: count }, (_, place) => first + place * sizeOf(struct));
}

export function whole(value: unknown, name: string): bigint {
  if (!Number.isSafeInteger(value) && typeof value !== "boolean")
    refuse(`${name} must be a whole number, not ${value}`);
  return BigInt(value as number);
}

/** What one call needs in the module's memory. */
export class Arena {
  private readonly cleanups: (() => void)[] = [];

  defer(cleanup: () => void): void {
    this.cleanups.push(cleanup);
  }

  free(): void {
    for (const cleanup of this.cleanups.splice(0).reverse()) cleanup();
  }

  zeros(size: number): number {
    const address = size < 2 ** 31 ? c._calloc(Math.max(size, 1), 1) : 0;
    if (address === 0) throw new RegioError("limit", `out of memory: cannot allocate ${size} bytes`);
    this.defer(() => c._free(address));
    return address;
  }

  copy(data: ArrayBufferView): number {
    if (!ArrayBuffer.isView(data)) refuse("data must be a typed array, such as a Uint8Array or a Float32Array");
    const address = this.zeros(data.byteLength);
    heap().set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), address);
    return address;
  }

  string(text: unknown, name: string): number {
    if (typeof text !== "string" || text.includes("\0")) refuse(`${name} must be a string without a zero character`);
    return this.copy(new TextEncoder().encode(`${text}\0`));
  }

  /** Sets the given fields of the struct at `address`, and returns that. */
  write(struct: string, address: number, values: object): number {
    for (const [name, value] of Object.entries(values)) {
      if (value === undefined) continue;
      const { offset, kind } = fieldsOf(struct).get(name) ?? refuse(`there is no option "${name}"`);
      const word = kind === "s" ? this.string(value, name) : value;
      if (kind === "i") view().setBigInt64(address + offset, whole(value, name), true);
      else if (typeof word !== "number") refuse(`${name} must be a number`);
      else if (kind === "d") view().setFloat64(address + offset, word, true);
      else view().setInt32(address + offset, word, true);
    }
    return address;
  }

  struct(struct: string, values: object = {}): number {
    const structSize = fieldsOf(struct).has("structSize") ? sizeOf(struct) : undefined;
    return this.write(struct, this.zeros(sizeOf(struct)), { structSize, ...values });
  }

  /** Calls a function of the C API whose last parameter takes the error. */
  call(api: Module["_"], ...numbers: (number | bigint)[]): void {
    const error = this.zeros(sizeOf("error"));
    const status = api(...numbers, error);
    if (status !== 0) throw new RegioError(ERROR_KINDS[status - 1], stringAt(error));
  }

  /** The same for one that gives a handle or a count. */
  make(api: Module["_"], ...numbers: (number | bigint)[]): number {
    const handle = this.zeros(4);
    this.call(api, ...numbers, handle);
    return wordAt(handle);
  }

  /** Calls a function that returns an array, and writes its length through its last parameter. */
  array(api: Module["_"], handle: number): [address: number, count: number] {
    const count = this.zeros(4);
    return [api(handle, count), wordAt(count)];
  }
}
