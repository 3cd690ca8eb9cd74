// The `axon` object and the tool globals, as scripts, prompts and the server all see them. Each method asks the host,
// which decides under the policy of the work that this process was started for. Nothing here enforces anything.
"use strict";

/**
 * @typedef {Record<string, any>} Loose
 * @typedef {{ type: string, content?: unknown }} Entry
 * @typedef {{ number?: number, signal?: AbortSignal, isNested?: boolean }} Scope The work that code is running for, as the host numbers it.
 */

const { AsyncLocalStorage } = require("node:async_hooks");
const { Hooks } = require("./hooks.cjs");
const { Channel } = require("./channel.cjs");

/** The host takes 256 asks at once. The rest are kept for cancelling. */
const MOST_ASKS = 224;

const globals = /** @type {Loose} */ (globalThis);
const { axon } = globals;
const { ask: askOnWire, [Symbol.for("bailiwick.hold")]: hold } = axon;

/** @type {AsyncLocalStorage<Scope>} */
const scopes = new AsyncLocalStorage();
/** An ask must belong to a call in flight. @type {(work: () => Promise<any>) => Promise<any>} */
let inLiveCall = (work) => work();
let pending = 0;
let endsWhenIdle = false;
let isRetired = false;
/** @type {(() => void)[]} */
const waiting = [];
/** The end of the latest request on each thread that has any. @type {Map<string, Promise<unknown>>} */
const lastOnThread = new Map();

/** @param {Loose} action @param {number} [job] The stream that its entries go to. */
async function ask(action, job) {
  // The host's answer comes back on another stack.
  const failure = new Error();
  const scope = scopes.getStore();
  if (isRetired && !scope && ["request", "script"].includes(action.do)) return never();
  // Nested work may be part of the very request that it would wait for. The host sees that, and refuses.
  const turn = action.thread === undefined || scope?.isNested ? undefined : takeTurn(action.thread);
  if (turn?.earlier) await turn.earlier;
  if (++pending > MOST_ASKS) await new Promise((resume) => waiting.push(() => resume(null)));
  if (endsWhenIdle) hold(true);
  try {
    scope?.signal?.throwIfAborted();
    return await inLiveCall(() => askOnWire("axon", { scope: scope?.number, job, action }));
  } catch (error) {
    failure.message = /** @type {Error} */ (error).message;
    failure.stack = failure.stack?.replace(/^.*/, () => `Error: ${failure.message}`);
    throw failure;
  } finally {
    turn?.end();
    waiting.shift()?.();
    if (--pending === 0 && endsWhenIdle) hold(false);
  }
}

/** The host would start the requests that wait for a thread in any order, and a conversation has one. @param {string} thread */
function takeTurn(thread) {
  let release = () => {};
  const [earlier, own] = [lastOnThread.get(thread), new Promise((resolve) => (release = () => resolve(null)))];
  lastOnThread.set(thread, own);
  const end = () => {
    if (lastOnThread.get(thread) === own) lastOnThread.delete(thread);
    release();
  };
  return { earlier, end };
}

/** Unlike a throw, this also stops a loop that catches errors. @returns {Promise<never>} */
const never = () => new Promise(() => {});

// ---- Streams

/** @type {Map<number, Channel<Entry>>} */
const jobs = new Map();
let lastJob = 0;

/** The work starts at once, whether or not its stream is read. @param {Loose} action */
function open(action) {
  const job = ++lastJob;
  /** @type {Channel<Entry>} */
  const stream = new Channel(() => void inLiveCall(() => askOnWire("cancel", job)).catch(() => {}));
  jobs.set(job, stream);
  ask(action, job)
    .then(() => stream.close(), (error) => (stream.close(error), exports.onStreamError(stream, error)))
    .finally(() => jobs.delete(job));
  exports.onStream(stream);
  return { stream };
}

/** The host delivers a stream's entries by calling this. @param {{ job: number, entry: Entry }} delivery */
exports.push = ({ job, entry }) => jobs.get(job)?.push(entry, typeof entry.content === "string" ? entry.content.length : 0);

/** @type {(stream: Channel<Entry>) => void} */
exports.onStream = () => {};

/** A failure must not vanish with a stream that nobody reads. @type {(stream: Channel<Entry>, error: unknown) => void} */
exports.onStreamError = (stream, error) => void (stream.isRead || console.error(error));

// ---- Arguments

/** JSON would drop a promise, a function or a pattern without a word, and a restriction with it. @param {unknown} value @returns {boolean} */
function isPlain(value) {
  if (typeof value !== "object" || value === null) return typeof value !== "function";
  return [Object.prototype, Array.prototype, null].includes(Object.getPrototypeOf(value)) && Object.values(value).every(isPlain);
}

/** @param {unknown[]} given */
function toRequest(...given) {
  if (given.length > 1) throw new TypeError("a request is one argument, as in `{ prompt, thread, policy }`");
  const [only] = given;
  const { prompt, thread, ...options } = /** @type {Loose} */ (typeof only === "string" || Array.isArray(only) ? { prompt: only } : (only ?? {}));
  const parts = [prompt].flat();
  if (!parts.every((part) => typeof part === "string")) {
    throw new TypeError("a request needs a `prompt`, as text; `axon.prompt()` must be awaited");
  }
  return checked({ ...options, do: "request", prompt: parts.join("\n\n"), thread: thread == null ? undefined : String(thread) });
}

/** @param {string} name @param {unknown} args @param {Loose} [options] */
function toScript(name, args, options) {
  if (!isPlain(options)) throw new TypeError("a script's options must be plain data; is an `await` missing?");
  return checked({ ...options, do: "script", name, args: args ?? {} });
}

/** @param {Loose} action */
function checked(action) {
  if (Array.isArray(action.policy) || !isPlain(action.policy)) {
    throw new TypeError("a `policy` must be an object of plain data; is an `await` missing?");
  }
  return action;
}

// ---- What the entry modules use

/** @param {Hooks} [hooks] */
exports.install = (hooks = new Hooks((name, payload) => ask({ do: "hook", name, payload }))) =>
  Object.assign(axon, {
    ask: (/** @type {string} */ method, /** @type {Loose} */ input) => (method === "tool" ? ask({ ...input, do: "tool" }) : askOnWire(method, input)),
    identity: require("./identity.json"),
    hooks,
    callHook: hooks.callHook,
    prompt: (/** @type {string} */ name, /** @type {unknown} */ props) => ask({ do: "prompt", name, props: props ?? {} }),
    request: async (/** @type {unknown[]} */ ...given) => ask(toRequest(...given)),
    stream: (/** @type {unknown[]} */ ...given) => open(toRequest(...given)),
    scripts: {
      request: async (/** @type {Parameters<typeof toScript>} */ ...given) => ask(toScript(...given)),
      stream: (/** @type {Parameters<typeof toScript>} */ ...given) => open(toScript(...given)),
    },
  });

/** Adds globals, but for those that a tool has taken. @param {Loose} values */
exports.offer = (values) => Object.entries(values).forEach(([name, value]) => (globals[name] ??= value));

/**
 * Gives a way to run code as part of the running call, whose scope has this number.
 * @param {number} number @param {{ isNested: boolean }} origin Whether other work of the project's made the call.
 */
exports.enter = (number, { isNested }) => {
  const scope = { number, signal: axon.signal, isNested };
  return /** @type {<T>(work: () => T) => T} */ ((work) => scopes.run(scope, work));
};

/** From now on, what no request or hook began, such as a loop that polls, can begin no more work. Its successor does that. */
exports.retire = () => void (isRetired = true);

/** Runs a hook's handlers as one piece of work, which can finish after `retire`. @param {() => Promise<void>} work */
exports.asWork = (work) => (scopes.getStore() ? work() : isRetired ? never() : scopes.run({}, work));

/** Makes every later ask part of the running call, so that it can be made from a timer or after a response. */
exports.anchor = () => void (inLiveCall = AsyncLocalStorage.snapshot());

/** Resolves when the process has nothing left to wait for. */
exports.idle = () =>
  new Promise((resolve) => {
    process.once("beforeExit", () => ((endsWhenIdle = false), hold(true), resolve(null)));
    endsWhenIdle = true;
    hold(pending > 0);
  });

/** @param {string} module The file name of a compiled module. */
exports.load = (module) => import(`./${module}`);
