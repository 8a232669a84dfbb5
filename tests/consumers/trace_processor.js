// Usage: node trace_processor.js FOLDER < REQUESTS > REPLIES
// Stands in for the web worker in which Perfetto's interface runs its trace processor.
const fs = require("node:fs");
const folder = process.argv[2];

Object.assign(globalThis, { self: globalThis, location: { href: "" }, importScripts() {} });
globalThis.XMLHttpRequest = class {
    open(method, name) {
        this.response = fs.readFileSync(`${folder}/${name}`);
    }
    send() {}
};
console.log = console.warn;
require("node:vm").runInThisContext(fs.readFileSync(`${folder}/engine_bundle.js`, "utf8"));

const port = { postMessage: (reply) => process.stdout.write(reply) };
globalThis.onmessage({ data: port });
process.once("beforeExit", () => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
