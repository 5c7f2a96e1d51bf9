// What Emscripten makes of the library. steps.sh exports each function of the C API that these sources name.

export type Module = Record<`_${string}`, (...numbers: (number | bigint)[]) => number> & {
  wasmMemory: WebAssembly.Memory;
  addFunction(callback: (...numbers: never[]) => unknown, signature: string): number;
  removeFunction(pointer: number): void;
};

export interface Settings {
  instantiateWasm(
    imports: WebAssembly.Imports,
    receive: (instance: WebAssembly.Instance, module: WebAssembly.Module) => void,
  ): void;
}

export default function createModule(settings: Settings): Promise<Module>;
