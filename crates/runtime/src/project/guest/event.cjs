// One HTTP request as a route sees it, and the response that is being put together for it.
"use strict";

/**
 * @typedef {{ text: string } | { base64: string }} Body
 * @typedef {{ method: string, url: string, headers: [string, string][], params: Record<string, string>, peer: string, body: Body }} Incoming
 */

class Event {
  /** For routes to keep things in, beside the path's `params`. @type {Record<string, any>} */
  context;
  /** Header names are in lower case. `sent` is the body, if a helper gave it. */
  response = { status: 0, headers: /** @type {Map<string, string[]>} */ (new Map()), sent: /** @type {unknown} */ (undefined) };
  #incoming;
  /** @type {Headers | undefined} */
  #headers;
  /** @type {Request | undefined} */
  #request;

  /** @param {Incoming} incoming @param {AbortSignal} signal Aborted if the client goes away. */
  constructor(incoming, signal) {
    this.#incoming = incoming;
    this.method = incoming.method;
    this.url = new URL(incoming.url);
    this.path = this.url.pathname + this.url.search;
    this.context = { params: incoming.params, clientAddress: incoming.peer };
    this.signal = signal;
  }

  // Node is slow to load the classes of `fetch`, so they wait until a route asks for one.

  get headers() {
    return (this.#headers ??= new Headers(this.#incoming.headers));
  }

  get req() {
    const body = ["GET", "HEAD"].includes(this.method) ? undefined : this.bytes();
    return (this.#request ??= new Request(this.url, { method: this.method, headers: this.headers, body, signal: this.signal }));
  }

  /** @returns {Record<string, string | undefined>} */
  headerValues() {
    const values = Object.create(null);
    for (const [name, value] of this.#incoming.headers) {
      values[name] = name in values ? `${values[name]}${name === "cookie" ? ";" : ","} ${value}` : value;
    }
    return values;
  }

  bytes() {
    const { body } = this.#incoming;
    return "text" in body ? Buffer.from(body.text) : Buffer.from(body.base64, "base64");
  }
}

/** An error that is meant for the client. */
class HttpError extends Error {
  /** @param {string | Record<string, any>} given */
  constructor(given) {
    const { message, statusCode, status, statusMessage, statusText, data, cause } = typeof given === "string" ? { message: given } : /** @type {any} */ (given);
    super(message ?? statusMessage ?? statusText ?? "", cause ? { cause } : {});
    this.statusCode = statusCode ?? status ?? 500;
    this.statusMessage = statusMessage ?? statusText;
    this.data = data;
  }
}

exports.Event = Event;
exports.HttpError = HttpError;
