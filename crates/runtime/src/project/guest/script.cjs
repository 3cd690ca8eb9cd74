// Runs one script, in a process of its own, as the runtime would run it from a terminal.
"use strict";

const { writeSync } = require("node:fs");
const host = require("./axon.cjs");

const globals = /** @type {Record<string, any>} */ (globalThis);

/** One blocking way out for each stream, so that output keeps its order and none is lost at `process.exit`. @param {1 | 2} descriptor */
function writer(descriptor) {
  /** @type {import("node:util").TextDecoder | undefined} */
  let decoder;
  /** @type {(chunk: string | Uint8Array, ...rest: any[]) => boolean} */
  return (chunk, ...rest) => {
    try {
      if (descriptor === 1 && typeof chunk !== "string") (decoder ??= new TextDecoder("utf-8", { fatal: true })).decode(chunk, { stream: true });
    } catch {
      throw new TypeError("a script's output must be UTF-8 text; write other bytes to a file");
    }
    const bytes = typeof chunk === "string" ? Buffer.from(chunk, typeof rest[0] === "function" ? undefined : rest[0]) : chunk;
    for (let done = 0; done < bytes.length; ) {
      try {
        done += writeSync(descriptor, bytes, done);
      } catch (error) {
        if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      }
    }
    rest.filter((given) => typeof given === "function").forEach(queueMicrotask);
    return true;
  };
}

const [print, complain] = [writer(1), writer(2)];

/** Making the runtime's own streams is slow, so each is made only if the script touches it. */
function redirectOutput() {
  for (const [name, write] of Object.entries({ stdout: print, stderr: complain })) {
    const original = Object.getOwnPropertyDescriptor(process, name);
    const get = () => Object.assign(original?.get?.call(process) ?? original?.value, { write });
    Object.defineProperty(process, name, { get, configurable: true });
  }
  for (const [method, write] of Object.entries({ log: print, info: print, debug: print, warn: complain, error: complain })) {
    globals.console[method] = (/** @type {unknown[]} */ ...given) =>
      void write(`${given.length === 1 && typeof given[0] === "string" ? given[0] : require("node:util").format(...given)}\n`);
  }
}

/** The host passes on typed lines only once they are wanted. It sees a read that blocks, but must be told of one that polls. */
function announceReaders() {
  /** @type {number | undefined} */
  let written;
  const announce = () => (written ??= writeSync(0, "\0"));
  /** @type {(original: Function) => (...given: unknown[]) => unknown} */
  const announced = (original) => (...given) => (announce(), original(...given));
  const original = Object.getOwnPropertyDescriptor(process, "stdin");
  // A look at `isTTY` is no reading.
  const onListener = (/** @type {string} */ event) => ["data", "readable", "end"].includes(event) && announce();
  const open = () => (original?.get?.call(process) ?? original?.value).on("newListener", onListener);
  /** @type {unknown} */
  let stream;
  Object.defineProperty(process, "stdin", { get: () => (stream ??= open()), configurable: true });
  if (!globals.Bun) return;
  const methods = ["text", "json", "bytes", "arrayBuffer", "stream"].map((name) => [globals.Bun.stdin, name]);
  for (const [owner, name] of [...methods, [console, Symbol.asyncIterator]]) owner[name] = announced(owner[name].bind(owner));
}

/** @param {AsyncIterable<any>} entries */
async function printText(entries) {
  let hasBegun = false;
  for await (const entry of entries) {
    const text = typeof entry === "string" ? entry : entry?.type === "text" ? entry.content : "";
    // What was printed cannot be taken back, and the next try must not run on from it.
    if (entry?.type === "retry" && hasBegun) print("\n[the reply broke off, and starts again]\n");
    hasBegun = text !== "";
    print(text);
  }
}

/** A default export is the script's value, or a function that gives it. @param {string} module @param {unknown} args */
async function evaluate(module, args) {
  const { default: exported } = await host.load(module);
  const value = await (typeof exported === "function" ? exported(args) : exported);
  const stream = value?.stream ?? value;
  if (typeof stream?.[Symbol.asyncIterator] === "function") return printText(stream);
  // A file without `export` is CommonJS, whose default export is an empty object.
  return module.endsWith(".cjs") && JSON.stringify(value) === "{}" ? undefined : value;
}

/** @param {{ module: string, file: string, args: unknown, argv: string[], isTyped: boolean }} script */
exports.run = async ({ module, file, args, argv, isTyped }) => {
  /** @type {import("./channel.cjs").Channel<unknown>[]} */
  const streams = [];
  host.onStream = (stream) => void streams.push(stream);
  host.onStreamError = () => {};
  host.anchor();
  redirectOutput();
  if (isTyped) announceReaders();
  for (const words of [process.argv, globals.Bun?.argv]) words?.splice(1, Infinity, file, ...argv);
  Object.assign(globals, { args, defineArgs: () => args });
  // Bun runs a module outside the context of the call that imports it.
  Object.defineProperty(host.install(), "signal", { value: globals.axon.signal });

  /** @type {{ value: unknown } | undefined} */
  let ending;
  await new Promise((resolve, reject) => {
    for (const event of ["uncaughtException", "unhandledRejection"]) {
      // As from a terminal, these end the script unless it listens for them itself.
      process.removeAllListeners(event).on(event, (error) => process.listenerCount(event) === 1 && reject(error));
    }
    evaluate(module, args).then((value) => (ending = { value }), reject);
    // Bun tells of an unhandled rejection only after it has found the process idle.
    host.idle().then(() => setImmediate(resolve));
  });
  if (!ending) throw new Error("the script awaits something that can never happen");
  // What the script asked for and did not look at is its output.
  for (const stream of streams) if (!stream.isRead) await printText(stream);
  // The host may kill the process, so these are told now, and once.
  process.emit("exit", Number(process.exitCode ?? 0));
  process.removeAllListeners("exit");
  return { value: ending.value, status: Number(process.exitCode ?? 0) };
};

exports.push = host.push;
