// What Emscripten makes of the library. build.sh exports each function of the C API that these sources name.

export type Module = Record<`_${string}`, (...numbers: (number | bigint)[]) => number> & {
  HEAPU8: Uint8Array<ArrayBuffer>;
  addFunction(callback: (...numbers: never[]) => unknown, signature: string): number;
  removeFunction(pointer: number): void;
};

export default function createModule(settings: {
  instantiateWasm(imports: WebAssembly.Imports, receive: (instance: WebAssembly.Instance) => void): void;
}): Promise<Module>;
