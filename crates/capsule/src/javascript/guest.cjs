// The JavaScript guest of a Bailiwick capsule; docs/wire.md has the protocol. It enforces nothing: the gate is in the
// host, and the kernel holds this process to the policy. Every start pays for each module that is loaded, so this is
// one file, and it loads no builtin before it is needed.
"use strict";

/**
 * @typedef {{ module: string | null, export: string[], parameters: string[] | null, variadic: boolean }} Entry
 * @typedef {{ tools: Record<string, Entry>, entries: Record<string, Entry>, globals: Record<string, string> }} Setup
 * @typedef {{ id: number, credit: number, abort?: AbortController, resume?: () => void, asking: number, queued?: (() => void)[] }} Call
 * @typedef {Record<string, any>} Loose
 */

const VERSION = 1;
const DESCRIPTOR = 3;
const MAX_FRAME = 64 * 1024 * 1024;
const WINDOW = 32;
/** How many other tools one call may have running. */
const FAN_OUT = 64;
const LARGE = 64 * 1024;
/** The size of the two buffers that are kept. Only the part that is used takes memory. */
const ROOM = 4 * 1024 * 1024;

// Tools may replace globals.
const { parse, stringify } = JSON;
const scope = /** @type {Loose} */ (globalThis);
/** @type {import("node:async_hooks").AsyncLocalStorage<Call>} */
const current = new (require("node:async_hooks").AsyncLocalStorage)();
/** @type {Map<number, Call>} */
const calls = new Map();
/** @type {Map<string, Entry>} */
let entries = new Map();

// ---- The wire

/** @type {{ write(bytes: Buffer): void, isCongested(): boolean, raw: Loose }} */
let socket;
/** @type {string[]} */
let outgoing = [];
let outgoingLength = 0;
const writing = Buffer.allocUnsafe(ROOM);

/**
 * Replies that are ready together leave in one write.
 * @param {string} json @param {boolean} [isLast] No other call is in flight, so there is nothing to wait for.
 */
function send(json, isLast) {
  if (json.length > LARGE) return sendLarge([json]);
  outgoingLength += json.length;
  outgoing.push(json);
  if (outgoingLength > LARGE || (isLast && !isReceiving)) flush();
  else if (outgoing.length === 1) process.nextTick(flush);
}

/** A `result` or an `item`. @param {string} type @param {Call} call @param {unknown} value @param {boolean} [isLast] */
function sendValue(type, call, value, isLast) {
  const head = `{"${type}":{"id":${call.id},"value":`;
  const json = encode(value);
  if (json.length > LARGE) sendLarge([head, json, "}}"]);
  else send(`${head}${json}}}`, isLast);
}

/** Sends one frame from its pieces, since joining them would copy it all once more. @param {string[]} pieces */
function sendLarge(pieces) {
  flush();
  let size = pieces.reduce((sum, piece) => sum + piece.length * 3, 0);
  if (size + 4 > ROOM) size = pieces.reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);
  if (size > MAX_FRAME) throw new RangeError("the result is more than the 64 MiB that one message may hold");
  const bytes = room(size + 4);
  const end = pieces.reduce((start, piece) => start + bytes.write(piece, start), 4);
  bytes.writeUInt32BE(end - 4, 0);
  socket.write(bytes.subarray(0, end));
}

function flush() {
  if (outgoing.length === 0) return;
  const bytes = room(outgoingLength * 3 + outgoing.length * 4);
  let end = 0;
  for (const json of outgoing) {
    const length = bytes.write(json, end + 4);
    bytes.writeUInt32BE(length, end);
    end += 4 + length;
  }
  outgoing = [];
  outgoingLength = 0;
  socket.write(bytes.subarray(0, end));
}

/** A buffer to write from. The one that is kept is free once the socket has taken all. @param {number} size */
function room(size) {
  return size <= ROOM && !socket.isCongested() ? writing : Buffer.allocUnsafe(size);
}

const reading = Buffer.allocUnsafe(ROOM);
/** Holds the start of a frame whose rest has not come. */
let partial = reading;
let partialLength = 0;
let isReceiving = false;

/** The chunk's memory may be used again once this returns. @param {Buffer} chunk */
function receive(chunk) {
  const bytes = partialLength === 0 ? chunk : keep(chunk);
  let start = 0;
  isReceiving = true;
  for (let end; start + 4 <= bytes.length && (end = start + 4 + bytes.readUInt32BE(start)) <= bytes.length; start = end) {
    dispatch(parse(decode(bytes, start + 4, end)));
  }
  isReceiving = false;
  if (start > 0 || bytes === chunk) {
    [partial, partialLength] = [reading, 0];
    if (start < bytes.length) keep(bytes.subarray(start));
  }
  flush();
}

/** ASCII is copied several times faster than UTF-8 is decoded. @param {Buffer} bytes @param {number} start @param {number} end */
function decode(bytes, start, end) {
  const isAscii = end - start > LARGE && require("node:buffer").isAscii(bytes.subarray(start, end));
  return bytes.toString(isAscii ? "latin1" : "utf8", start, end);
}

/** Adds to the partial frame, and gives all of it. @param {Buffer} bytes */
function keep(bytes) {
  const length = partialLength + bytes.length;
  if (length > partial.length) partial = Buffer.concat([partial.subarray(0, partialLength)], 2 * length);
  partialLength += bytes.copy(partial, partialLength);
  return partial.subarray(0, length);
}

function hangUp() {
  process.exit(0);
}

function connectOnNode() {
  const buffer = Buffer.allocUnsafe(4 * LARGE);
  const onread = { buffer, callback: (/** @type {number} */ length) => (receive(buffer.subarray(0, length)), true) };
  const options = { fd: DESCRIPTOR, readable: true, writable: true, onread };
  const stream = new (require("node:net").Socket)(options);
  stream.on("end", hangUp).on("error", hangUp);
  const { writeSync } = require("node:fs");
  const isCongested = () => stream.writableLength > 0;
  /** The stream takes longer than a small call does, so it gets only what the socket will not take at once. */
  const write = (/** @type {Buffer} */ bytes) => {
    let written = 0;
    try {
      if (!isCongested()) written = writeSync(DESCRIPTOR, bytes);
    } catch {
      // The socket is full, or the stream will say what is wrong.
    }
    if (written < bytes.length) stream.write(bytes.subarray(written));
  };
  socket = { write, isCongested, raw: stream };
}

/** Bun's own sockets start some 10 ms sooner than its `node:net`, but leave buffering to the caller. */
function connectOnBun() {
  /** @type {Buffer[]} */
  const backlog = [];
  /** @param {Loose} stream */
  const drain = (stream) => {
    for (let bytes; (bytes = backlog[0]); backlog.shift()) {
      const written = Math.max(stream.write(bytes), 0);
      if (written < bytes.length) return void (backlog[0] = bytes.subarray(written));
    }
  };
  /** @param {Loose} stream */
  const open = (stream) => {
    socket = { write: (bytes) => void (backlog.push(bytes) === 1 && drain(stream)), isCongested: () => backlog.length > 0, raw: stream };
  };
  /** @type {(stream: Loose, chunk: Buffer) => void} */
  const data = (_, chunk) => receive(chunk);
  scope.Bun.connect({ fd: DESCRIPTOR, socket: { open, data, drain, end: hangUp, close: hangUp } });
}

/** @param {Loose} frame */
function dispatch(frame) {
  if (frame.call) {
    const call = { id: frame.call.id, credit: WINDOW, asking: 0 };
    calls.set(call.id, call);
    current.run(call, run, call, frame.call.tool, frame.call.input);
  } else if (frame.more) {
    const call = calls.get(frame.more.id);
    if (call) call.credit += frame.more.items;
    call?.resume?.();
  } else if (frame.cancel) {
    const call = calls.get(frame.cancel.id);
    send(stringify({ cancelled: frame.cancel }));
    flush();
    if (call) current.run(call, () => controller(call).abort());
    call?.resume?.();
  } else if (frame.reply) {
    asks.get(frame.reply.ask)?.(frame.reply);
    asks.delete(frame.reply.ask);
  } else if (frame.hello) {
    send(stringify({ hello: { version: VERSION } }));
    if (frame.hello.version === VERSION) install(frame.hello.setup);
  }
}

// ---- Calls

/** @type {Map<string, (input: Loose) => any>} */
const loaded = new Map();

/** @param {Call} call */
function controller(call) {
  return (call.abort ??= new AbortController());
}

/** @param {Call} call @param {string} name @param {Loose} input */
function run(call, name, input) {
  try {
    const tool = loaded.get(name);
    const value = tool ? tool(input) : load(name).then((ready) => (call.abort?.signal.throwIfAborted(), ready(input)));
    if (typeof value?.then !== "function") return finish(call, value);
    value.then(
      (/** @type {unknown} */ result) => finish(call, result),
      (/** @type {unknown} */ error) => fail(call, error),
    );
  } catch (error) {
    fail(call, error);
  }
}

/** @param {string} name */
async function load(name) {
  const entry = entries.get(name);
  if (!entry?.module) throw new Error(`the guest has no tool named ${name}`);
  const { module: file, parameters, variadic } = entry;
  const source = scope.Bun ? file : require("node:url").pathToFileURL(file).href;
  // A module that exports `then` would be awaited for ever, so it is imported inside another.
  const isThenable = [...entries.values()].some((other) => other.module === file && other.export[0] === "then");
  const holder = `data:text/javascript,${encodeURIComponent(`export * as held from ${JSON.stringify(source)}`)}`;
  let target = file.endsWith(".cjs") ? require(file) : isThenable ? (await import(holder)).held : await import(source);
  /** @type {unknown} */
  let owner;
  for (const key of entry.export) [owner, target] = [target, target?.[key]];
  if (typeof target !== "function") throw new TypeError(`${name} is not a function when its file is run`);
  /** @param {Loose} input */
  const tool = (input) => {
    const values = parameters?.map((key) => (Object.hasOwn(input, key) ? input[key] : undefined)) ?? [input];
    const rest = variadic ? values.pop() : undefined;
    while (!rest?.length && values.length > 0 && values.at(-1) === undefined) values.pop();
    return target.apply(owner, rest ? values.concat(rest) : values);
  };
  loaded.set(name, tool);
  return tool;
}

/** @param {Call} call @param {any} value */
function finish(call, value) {
  try {
    if (typeof value?.[Symbol.asyncIterator] === "function" || value?.[Symbol.toStringTag] === "Generator") {
      stream(call, value).catch((error) => fail(call, error));
    } else if (calls.has(call.id)) {
      sendValue("result", call, value, calls.size === 1);
      calls.delete(call.id);
    }
  } catch (error) {
    fail(call, error);
  }
}

/** @param {Call} call @param {AsyncIterable<unknown> | Iterable<unknown>} items */
async function stream(call, items) {
  for await (const item of items) {
    while (call.credit === 0 && !call.abort?.signal.aborted) await new Promise((resume) => (call.resume = () => resume(null)));
    call.abort?.signal.throwIfAborted();
    call.credit -= 1;
    sendValue("item", call, item);
    flush();
  }
  end(call, `{"end":{"id":${call.id}}}`);
}

/** @param {Call} call @param {string} json */
function end(call, json) {
  if (!calls.has(call.id)) return;
  send(json, calls.size === 1);
  calls.delete(call.id);
}

/** JSON for a result. `stringify` alone throws on a BigInt, and mangles a Map, a Set or a typed array. @param {unknown} value */
function encode(value) {
  if (typeof value !== "object" && typeof value !== "bigint") return stringify(value) ?? "null";
  try {
    const json = stringify(value) ?? "null";
    if (!json.includes("{}") && !json.includes('{"0":')) return json;
  } catch {
    // Tried again below, where a real fault throws.
  }
  return stringify(value, (_, inner) => {
    if (typeof inner === "bigint") return inner.toString();
    if (inner instanceof Map) return Object.fromEntries(inner);
    if (inner instanceof Error) return { ...inner, name: inner.name, message: inner.message };
    return inner instanceof Set || (ArrayBuffer.isView(inner) && Symbol.iterator in inner) ? [.../** @type {Iterable<unknown>} */ (inner)] : inner;
  });
}

// ---- Failures

/** @type {WeakMap<object, string>} */
const endpoints = new WeakMap();

/** @param {Call} call @param {any} error */
function fail(call, error) {
  let fault;
  try {
    const name = error?.name && error.name !== "Error" ? `${error.name}: ` : "";
    const text = typeof error?.message === "string" ? name + error.message : typeof error === "string" ? error : encode(error);
    const cause = typeof error?.cause?.message === "string" ? ` (${error.cause.message})` : "";
    const stack = typeof error?.stack === "string" ? error.stack.slice(0, LARGE) : undefined;
    fault = { message: (text + cause).slice(0, LARGE), stack, attempt: attemptOf(error) ?? attemptOf(error?.cause) };
  } catch {
    fault = { message: "the tool threw a value that cannot be shown" };
  }
  end(call, stringify({ error: { id: call.id, fault } }));
}

/** What the tool was trying, from the fields that the runtimes give their errors. @param {any} error */
function attemptOf(error) {
  if (endpoints.has(error)) return { connect: endpoints.get(error) };
  const { code, syscall, path, dest, hostname, address, port } = error ?? {};
  if (typeof syscall !== "string") return;
  if (syscall.startsWith("spawn")) return;
  if (typeof (hostname ?? address) === "string") return { connect: `${hostname ?? address}:${port ?? 443}` };
  if (typeof path !== "string" || !["ENOENT", "EACCES", "EPERM", "EROFS"].includes(code)) return;
  const { resolve } = require("node:path");
  const changes = code === "EROFS" || /mk|rm|link$|rename|copy|ch|utime|trunc|write/.test(syscall);
  const isThere = () => require("node:fs").existsSync(require("node:path").dirname(resolve(path)));
  // A refused `open` does not say which way it was. Where reading is denied, so is writing.
  if (changes || (code !== "ENOENT" && syscall === "open" && isThere())) return { write: resolve(dest ?? path) };
  return { read: resolve(path) };
}

/** Node's `fetch failed` does not say where to. */
function traceFetch() {
  const original = scope.fetch;
  /** @type {(...given: any[]) => Promise<unknown>} */
  const fetch = (...given) =>
    original(...given).catch((/** @type {any} */ error) => {
      const address = String(given[0]?.url ?? given[0]);
      if (error instanceof Error && error.name !== "AbortError" && /^https?:/.test(address) && URL.canParse(address)) {
        const { hostname, port, protocol } = new URL(address);
        endpoints.set(error, `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`);
      }
      throw error;
    });
  scope.fetch = Object.assign(fetch, original);
}

/** A throw in a timer or a forgotten promise fails the call that it came from, where that is known. @param {unknown} error */
function onStrayError(error) {
  const call = current.getStore() ?? (calls.size === 1 ? calls.values().next().value : undefined);
  if (call && calls.has(call.id)) fail(call, error);
  else console.error(error);
}

// ---- What tools see

/** @type {Map<number, (reply: Loose) => void>} */
const asks = new Map();
let lastAsk = 0;

/** @param {string} method @param {unknown} input */
async function ask(method, input) {
  const call = current.getStore();
  if (!call) throw new Error("the host can only be called during a tool call");
  const number = ++lastAsk;
  const frame = stringify({ ask: { id: call.id, ask: number, method, input } });
  // The host takes only so many asks at once, so a `Promise.all` over many tools takes turns.
  const takesTurn = method === "tool";
  if (takesTurn && ++call.asking > FAN_OUT) await new Promise((go) => (call.queued ??= []).push(() => go(null)));
  try {
    send(frame);
    const { value, error } = await new Promise((answered) => asks.set(number, answered));
    if (error !== undefined) throw new Error(error);
    return value;
  } finally {
    if (takesTurn) passTurn(call);
  }
}

/** @param {Call} call */
function passTurn(call) {
  call.asking -= 1;
  call.queued?.shift()?.();
}

/** A function that calls a tool through the host's gate. @param {string} name @param {Entry} entry */
function binding(name, { parameters, variadic }) {
  return (/** @type {unknown[]} */ ...given) => {
    const pair = (/** @type {string} */ key, /** @type {number} */ index) =>
      /** @type {const} */ ([key, variadic && index + 1 === parameters?.length ? given.slice(index) : given[index]]);
    // Through `axon`, where an entry module may have wrapped it.
    return scope.axon.ask("tool", { name, input: parameters ? Object.fromEntries(parameters.map(pair)) : (given[0] ?? {}) });
  };
}

/** @param {Setup} setup */
function install({ tools, entries: own, globals }) {
  entries = new Map(Object.entries(tools));
  /** @type {Map<string, Loose>} */
  const nodes = new Map([["", Object.create(null)]]);
  /** @type {(name: string) => Loose} */
  const node = (name) => {
    if (nodes.has(name)) return nodes.get(name) ?? {};
    const [entry, dot] = [entries.get(name), name.lastIndexOf(".")];
    const value = entry ? binding(name, entry) : Object.create(null);
    Object.defineProperty(node(name.slice(0, Math.max(dot, 0))), name.slice(dot + 1), { value, enumerable: true });
    nodes.set(name, value);
    return value;
  };
  for (const name of entries.keys()) node(name);
  for (const [name, entry] of Object.entries(own)) entries.set(name, entry);
  scope.axon = {
    tools: node(""),
    ask,
    // While the socket does not hold the process, `beforeExit` tells when a script has nothing left to do.
    [Symbol.for("bailiwick.hold")]: (/** @type {boolean} */ holds) => socket.raw[holds ? "ref" : "unref"](),
    get signal() {
      const call = current.getStore();
      return (call ? controller(call) : new AbortController()).signal;
    },
  };
  for (const [global, name] of Object.entries(globals)) if (!(global in scope)) scope[global] = node(name);
}

/** Sends console output with its call's id. A flood goes to the real stream instead, which blocks. */
function traceConsole() {
  const streams = { log: "stdout", info: "stdout", debug: "stdout", warn: "stderr", error: "stderr" };
  for (const [method, stream] of Object.entries(streams)) {
    const original = scope.console[method];
    scope.console[method] = (/** @type {unknown[]} */ ...given) => {
      const call = current.getStore();
      if (!call || socket.isCongested()) return original(...given);
      const text = require("node:util").format(...given);
      if (text.length > LARGE) return original(text);
      send(stringify({ output: { id: call.id, stream, text: `${text}\n` } }));
      flush();
    };
  }
}

if (!scope.Bun && Number.parseInt(process.versions.node) < 20) throw new Error("tools need Bun, or Node 20 or later");
process.on("uncaughtException", onStrayError).on("unhandledRejection", onStrayError).on("exit", flush);
traceFetch();
traceConsole();
if (scope.Bun) connectOnBun();
else connectOnNode();
