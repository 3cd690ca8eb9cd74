// Evaluates a project's axon.config.ts, in a capsule with no grants.
"use strict";

/** @typedef {Record<string, any>} Loose */

const ENGINES = "Anthropic Axon Cerebras Codex DeepSeek Gemini Groq LlamaCpp Mistral Mock Ollama OpenAI OpenRouter";

const scope = /** @type {Loose} */ (globalThis);
scope.defineAgent = (/** @type {unknown} */ agent) => agent;
scope.defineModule = () => {
  const module = (/** @type {unknown} */ options) => [module, options];
  return module;
};
for (const service of ENGINES.split(" ")) {
  scope[service] = (/** @type {unknown} */ options) => ({ service, options: typeof options === "string" ? { model: options } : (options ?? {}) });
}

/** @type {Loose} */
let agent;

/** @param {string} file */
async function load(file) {
  agent ??= await (await import(file)).default;
  if (typeof agent !== "object" || agent === null) throw new Error("it needs `export default defineAgent({ ... })`");
  return agent;
}

/**
 * Each module's options, by its name.
 * @param {any} listed
 * @param {Record<string, string>} imported The compiled file of each module.config.ts that was imported, by its module's name.
 */
async function readModules(listed, imported) {
  const names = new Map();
  for (const [name, file] of Object.entries(imported)) names.set((await import(`./${file}`)).default, name);
  const read = (/** @type {any} */ entry) => {
    const [module, options] = Array.isArray(entry) ? entry : typeof entry === "object" ? [entry?.name, entry?.options] : [entry];
    const name = typeof module === "string" ? module.replace(/(\/module\.config(\.\w+)?|\/)$/, "").split("/").at(-1) : names.get(module);
    if (!name) throw new Error("modules: an entry is a name, an imported module.config.ts, or a pair of either and its options");
    return [name, options === true ? {} : (options ?? {})];
  };
  return Object.fromEntries((Array.isArray(listed) ? listed : Object.entries(listed)).map(read));
}

/** JSON would drop a function or a pattern without a word, and a restriction with it. @param {string} name @param {unknown} block */
function plain(name, block) {
  return JSON.stringify(block, (key, value) => {
    const isPlain = typeof value !== "function" && ![RegExp, Set, Map, Promise].some((kind) => value instanceof kind);
    if (!isPlain) throw new Error(`${name}: \`${key}\` must be plain data`);
    return value;
  });
}

/** @param {string} file @param {Record<string, string>} imported */
exports.read = async (file, imported) => {
  const { policy, workspace, env, identity, engine, modules, ...others } = await load(file);
  const { escalate, ...rules } = policy ?? {};
  const escalates = typeof escalate === "function";
  if (engine && !engine.service) throw new Error('engine: write it as in `Ollama({ model: "qwen3" })`');
  const settings = {
    identity: typeof identity === "string" ? { name: identity } : identity,
    engine,
    modules: JSON.parse(plain("modules", await readModules(modules ?? [], imported))),
    env,
    workspace,
    unknown: Object.keys(others),
  };
  return { policy: plain("policy", escalates ? rules : policy), escalates, settings };
};

/** @param {string} file @param {unknown} call */
exports.escalate = async (file, call) => Boolean(await (await load(file)).policy.escalate(call));
