// From what a route returns to what the host sends: a head, which may hold the whole body, and then the body's parts.
"use strict";

/**
 * @typedef {import("./event.cjs").Event} Event
 * @typedef {import("./event.cjs").Body} Body
 * @typedef {string | { data: string, event?: string, id?: string, retry?: number }} Message
 */

const { Channel } = require("./channel.cjs");
const { HttpError } = require("./event.cjs");

const EVENTS = "text/event-stream";
/** A larger body goes in parts, as it might not fit in one frame. */
const PART = 4 << 20;

/** One server-sent event. No line break in a value can begin another field. @param {Message} message */
function frame(message) {
  const { data, ...fields } = typeof message === "string" ? { data: message } : message;
  const named = Object.entries(fields).filter(([key, value]) => ["event", "id", "retry"].includes(key) && value !== undefined);
  const lines = named.map(([key, value]) => `${key}: ${String(value).replace(/[\r\n]/g, " ")}`);
  return `${[...lines, ...String(data).split(/\r\n|\r|\n/).map((line) => `data: ${line}`)].join("\n")}\n\n`;
}

/** What `createEventStream` gives. */
class EventStream {
  /** @type {(() => unknown)[]} */
  #listeners = [];
  /** @type {Channel<Buffer>} */
  #channel = new Channel(() => void this.close());
  #event;

  /** @param {Event} event */
  constructor(event) {
    this.#event = event;
  }

  /** @param {Message | Message[]} messages */
  push(messages) {
    const bytes = Buffer.from([messages].flat().map(frame).join(""));
    return this.#channel.push(bytes, bytes.length);
  }

  /** @param {() => unknown} listener */
  onClosed(listener) {
    this.#listeners.push(listener);
  }

  async close() {
    this.#channel.close();
    for (const listener of this.#listeners.splice(0)) await listener();
  }

  async send() {
    this.#event.response.sent = this;
  }

  [Symbol.asyncIterator]() {
    return this.#channel[Symbol.asyncIterator]();
  }
}

/** @param {string | Uint8Array} part @returns {Body} */
const encode = (part) => (typeof part === "string" ? { text: part } : { base64: Buffer.from(part).toString("base64") });

/** Only an error that was made for the client is shown to it. The host logs any other. @param {unknown} error */
function publicError(error) {
  if (!(error instanceof HttpError)) throw error;
  const { statusCode, statusMessage, message, data } = error;
  return { statusCode, statusMessage, message, data };
}

/** The body that a value stands for. It also sets the status and headers that the route has not. @param {Event} event @param {any} value @returns {string | Uint8Array | AsyncIterable<unknown>} */
function bodyOf({ response }, value) {
  const usually = (/** @type {string} */ type) => response.headers.has("content-type") || response.headers.set("content-type", [type]);
  if (value instanceof Error) throw value;
  if (value === undefined || value === null || value === "") return (response.status ||= value === "" ? 200 : 204), "";
  if (value[Symbol.toStringTag] === "Response") {
    response.status = value.status;
    // The body is decoded and framed anew.
    for (const [name, text] of value.headers) if (name !== "content-encoding" || !value.url) response.headers.set(name, [text]);
    if (value.headers.has("set-cookie")) response.headers.set("set-cookie", value.headers.getSetCookie());
    return value.body ? (usually("text/plain; charset=utf-8"), value.body) : "";
  }
  if (typeof value === "string") return usually("text/plain; charset=utf-8"), value;
  if (value instanceof Uint8Array || value instanceof ArrayBuffer) return usually("application/octet-stream"), new Uint8Array(value);
  if (value instanceof Blob) return usually(value.type || "application/octet-stream"), value.stream();
  const stream = value.stream instanceof Channel ? value.stream : value;
  if (typeof stream[Symbol.asyncIterator] === "function") return usually(EVENTS), stream;
  usually("application/json");
  return JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? String(inner) : inner)) ?? "null";
}

/** Settles as `promise` does, or fails when the client goes away. @template T @param {AbortSignal} signal @param {Promise<T>} promise @returns {Promise<T>} */
function unlessAborted(signal, promise) {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    promise.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}

/** @typedef {<T>(work: () => T) => T} Within Runs the route's code as part of its request. */

/** @param {Event} event @param {AsyncIterator<unknown>} items @param {Within} within */
async function* parts({ response, signal }, items, within) {
  const isEvents = response.headers.get("content-type")?.[0].startsWith(EVENTS);
  try {
    for (let step; !(step = await unlessAborted(signal, within(() => items.next()))).done; ) {
      const item = step.value;
      const text = item instanceof Uint8Array || typeof item === "string" ? item : `${JSON.stringify(item)}${isEvents ? "" : "\n"}`;
      yield encode(isEvents && typeof text === "string" ? frame(text) : text);
    }
  } catch (error) {
    if (signal.aborted) return;
    if (!isEvents) throw error;
    const { message } = publicError(error);
    yield encode(frame(JSON.stringify({ type: "error", content: message })));
  }
}

/** @param {Event} event @param {() => Promise<unknown>} handle @param {Within} within @returns {AsyncGenerator<unknown, void, void>} */
async function* respond(event, handle, within) {
  const { response, signal } = event;
  let body;
  try {
    const value = await unlessAborted(signal, within(handle));
    body = bodyOf(event, response.sent ?? value);
  } catch (error) {
    if (signal.aborted) return;
    const shown = publicError(error);
    response.status = shown.statusCode;
    response.headers.delete("content-type");
    body = bodyOf(event, shown);
  }
  const headers = [...response.headers].flatMap(([name, values]) => values.map((value) => [name, value]));
  const head = { status: Number(response.status) || 200, headers };
  if (typeof body === "string" || body instanceof Uint8Array) {
    if (body.length <= PART) return yield { ...head, body: encode(body) };
    yield head;
    for (let rest = Buffer.from(body); rest.length > 0; rest = rest.subarray(PART)) yield encode(rest.subarray(0, PART));
    return;
  }
  const items = body[Symbol.asyncIterator]();
  try {
    yield head;
    yield* parts(event, items, within);
  } finally {
    // Not awaited: a generator answers only once it has reached its next `yield`.
    items.return?.().catch(console.error);
  }
}

exports.EventStream = EventStream;
exports.respond = respond;
