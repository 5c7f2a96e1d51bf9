// Puts the page and all that it needs into one file, so that its policy can forbid every use of the network.
// Usage: node assemble.mjs BUILD_FOLDER > page.html
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";

const built = (name, encoding = "utf8") => readFileSync(`${process.argv[2]}/${name}`, encoding);
const source = (name, encoding = "utf8") => readFileSync(new URL(name, import.meta.url), encoding);
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

const packed = (name) => [name, gzipSync(built(`package/${name}`, null), { level: 9 }).toString("base64")];

const embedded = {
  worker: built("bundles/worker.js"),
  wasm: Object.fromEntries(["regio.wasm", "regio-threads.wasm"].map(packed)),
  model: source("../../../cli/demo/fashion.onnx", "base64"),
};
const SCRIPT = `const EMBEDDED = ${JSON.stringify(embedded).replaceAll("<", "\\u003c")};\n${built("bundles/page.js")}`;
const STYLE = source("style.css");
const POLICY = [
  "default-src 'none'",
  `script-src ${hash(SCRIPT)} 'wasm-unsafe-eval'`,
  `style-src ${hash(STYLE)}`,
  "worker-src blob:",
  "connect-src blob:",
  "img-src data:",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");
const parts = { SCRIPT, STYLE, POLICY, CREDITS: source("../../../cli/demo/fashion-credits.txt") };
process.stdout.write(source("index.html").replace(/\/\*([A-Z]+)\*\//g, (_, name) => parts[name]));
