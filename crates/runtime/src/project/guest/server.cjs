// The one process of a project's module setups, plugins and routes.
"use strict";

/**
 * @typedef {Record<string, any>} Loose
 * @typedef {{ name: string, module: string, options: Loose }} ModuleConfig
 */

const host = require("./axon.cjs");
const { Event } = require("./event.cjs");
const h3 = require("./h3.cjs");
const { Hooks } = require("./hooks.cjs");
const { respond } = require("./response.cjs");

const hooks = new Hooks();
const { callHook } = hooks;
hooks.callHook = (/** @type {string} */ name, /** @type {unknown[]} */ ...payload) => host.asWork(() => callHook(name, ...payload));
const stopping = new AbortController();
/** @type {(() => unknown)[]} */
const disposers = [];
/** @type {Map<string, (event: Event) => unknown>} */
const handlers = new Map();
/** @type {Loose} */
let axon;

/** A misspelt hook would otherwise never fire, and never say so. @param {string} module @param {string[] | Loose} emits */
function checkSubscriptions(module, emits) {
  const known = Array.isArray(emits) ? emits : Object.keys(emits);
  for (const name of hooks.names().filter((name) => known.length > 0 && name.startsWith(`${module}:`) && !known.includes(name))) {
    console.warn(`warning: a plugin waits for \`${name}\`, but the module emits: ${known.join(", ")}`);
  }
}

/** Lasts as long as the process, so that work which outlives a response can still reach the host. */
exports.live = async function* () {
  host.anchor();
  // One forgotten promise must not take every request in flight with it.
  for (const event of ["uncaughtException", "unhandledRejection"]) {
    process.removeAllListeners(event).on(event, (error) => console.error(error));
  }
  const same = (/** @type {unknown} */ definition) => definition;
  // These two names are too common to be globals.
  const { send, isError, ...helpers } = h3;
  host.offer({ ...helpers, defineAxonPlugin: same, defineModule: same });
  axon = host.install(hooks);
  yield null;
  await new Promise((resolve) => axon.signal.addEventListener("abort", resolve));
};

/** Each is declared as its default value, or as `{ type, default, required }`. @param {Loose} declared @param {Loose} given */
function settleOptions(declared, given) {
  const unknown = Object.keys(given).find((key) => !Object.hasOwn(declared, key));
  if (unknown) throw new Error(`it has no option \`${unknown}\`; it has: ${Object.keys(declared).join(", ")}`);
  const settle = (/** @type {[string, any]} */ [key, form]) => {
    const isRule = ["type", "default", "required"].some((word) => form?.[word] !== undefined);
    const { type, default: usual, required } = isRule ? form : { default: form, type: undefined, required: false };
    const value = given[key] ?? usual;
    if (value === undefined && required) throw new Error(`its option \`${key}\` is required; give it under \`modules\` in axon.config.ts`);
    const kind = String(type?.name ?? type).toLowerCase();
    if (value !== undefined && ["string", "number", "boolean"].includes(kind) && typeof value !== kind) {
      throw new Error(`its option \`${key}\` must be a ${kind}`);
    }
    return [key, value];
  };
  return Object.fromEntries(Object.entries(declared).map(settle));
}

/** A module gains no authority: it sees a variable only if the agent passes it in. @param {string[] | Loose} declared */
function settleEnv(declared) {
  const rules = Array.isArray(declared) ? declared.map((name) => [name, {}]) : Object.entries(declared);
  const settle = (/** @type {any[]} */ [name, rule]) => {
    const value = process.env[name] ?? rule?.default;
    if (value === undefined && rule !== false && rule?.required !== false) {
      throw new Error(`it needs the variable ${name}; set it, and name it in \`env.needs\` in axon.config.ts`);
    }
    return [name, value];
  };
  return Object.fromEntries(rules.map(settle));
}

/** @param {ModuleConfig} config */
async function setUp({ name, module, options }) {
  const { default: definition } = await host.load(module);
  if (typeof definition !== "object" || !definition) throw new Error("it needs `export default defineModule({ ... })`");
  checkSubscriptions(name, definition.emits ?? []);
  const onDispose = (/** @type {() => unknown} */ dispose) => void disposers.push(dispose);
  const settled = definition.options ? settleOptions(definition.options, options) : options;
  const env = settleEnv(definition.env ?? []);
  const context = { name, axon, options: settled, env, hooks, callHook: hooks.callHook, onDispose, signal: stopping.signal };
  const dispose = await definition.setup?.(context);
  if (typeof dispose === "function") onDispose(dispose);
}

/** @param {string} module */
async function plugIn(module) {
  const { default: plugin } = await host.load(module);
  if (typeof plugin !== "function") throw new Error("it needs `export default defineAxonPlugin(axon => { ... })`");
  const dispose = await plugin(axon);
  if (typeof dispose === "function") disposers.push(dispose);
}

/** Starts one module or plugin, so that the host can say which one failed. @param {{ module: string } | ModuleConfig} part */
exports.start = async (part) => {
  // An old server may stay to finish a long stream, and must not go on polling beside the new one.
  const { setInterval } = globalThis;
  /** @type {(...given: Parameters<typeof setInterval>) => NodeJS.Timeout} */
  const tracked = (...given) => {
    const timer = setInterval(...given);
    disposers.push(() => clearInterval(timer));
    return timer;
  };
  Object.assign(globalThis, { setInterval: tracked });
  await ("name" in part ? setUp(part) : plugIn(part.module));
  Object.assign(globalThis, { setInterval });
};

exports.stop = async () => {
  const disposing = host.asWork(dispose);
  host.retire();
  stopping.abort();
  await disposing;
};

async function dispose() {
  for (const disposer of disposers.splice(0).reverse()) await Promise.resolve().then(disposer).catch(console.error);
}

/** @param {{ scope: number, name: string, payload: unknown[] }} hook */
exports.hook = ({ scope, name, payload }) => host.enter(scope, { isNested: true })(() => hooks.callHook(name, ...payload));

/**
 * The `modules` are the middleware and then the route. The first to give a response ends the request.
 * @param {{ scope: number, modules: string[], request: import("./event.cjs").Incoming }} call
 */
exports.route = ({ scope, modules, request }) => {
  const event = new Event(request, axon.signal);
  const handle = async () => {
    for (const module of modules) {
      const handler = handlers.get(module) ?? (await host.load(module)).default;
      if (typeof handler !== "function") throw new Error("a route needs `export default defineEventHandler(event => { ... })`");
      handlers.set(module, handler);
      const value = await handler(event);
      if ((value ?? event.response.sent) !== undefined || value === null) return value;
    }
  };
  return respond(event, handle, host.enter(scope, { isNested: false }));
};

exports.push = host.push;
