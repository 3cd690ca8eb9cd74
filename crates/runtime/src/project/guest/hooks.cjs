// Named events, which modules emit and plugins subscribe to.
"use strict";

/** @typedef {(...payload: any[]) => unknown} Handler */

/** The methods are bound, so that they can be destructured. */
class Hooks {
  /** @type {Map<string, Handler[]>} */
  #handlers = new Map();
  #forward;

  /** @param {(name: string, payload: unknown[]) => Promise<unknown>} [forward] Reaches the handlers in another process. */
  constructor(forward) {
    this.#forward = forward;
  }

  /** The hooks that have been subscribed to. */
  names = () => [...this.#handlers.keys()];

  /** Gives a function that unsubscribes. @type {(name: string, handler: Handler) => () => void} */
  on = (name, handler) => {
    if (typeof handler !== "function") throw new TypeError(`the handler of \`${name}\` is not a function`);
    this.#handlers.set(name, [...(this.#handlers.get(name) ?? []), handler]);
    return () => this.off(name, handler);
  };

  /** @type {(name: string, handler: Handler) => () => void} */
  once = (name, handler) => {
    const off = this.on(name, (...payload) => (off(), handler(...payload)));
    return off;
  };

  /** @type {(name: string, handler: Handler) => void} */
  off = (name, handler) => {
    this.#handlers.set(name, this.#handlers.get(name)?.filter((other) => other !== handler) ?? []);
  };

  /** Awaits each handler in turn. One that throws stops no other, and fails the call. @type {(name: string, ...payload: unknown[]) => Promise<void>} */
  callHook = async (name, ...payload) => {
    const failures = [];
    for (const handler of [...(this.#handlers.get(name) ?? []), () => this.#forward?.(name, payload)]) {
      try {
        await handler(...payload);
      } catch (error) {
        failures.push(error);
      }
    }
    failures.slice(1).forEach((error) => console.error(error));
    if (failures.length > 0) throw failures[0];
  };
}

exports.Hooks = Hooks;
