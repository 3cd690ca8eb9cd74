// Evaluates a project's axon.config.ts, in a capsule with no grants.
"use strict";

const scope = /** @type {Record<string, unknown>} */ (globalThis);
scope.defineAgent = (/** @type {unknown} */ agent) => agent;
scope.defineModule = (/** @type {object} */ module) => Object.assign(() => module, module);
for (const engine of ["Anthropic", "Axon", "Cerebras", "Codex", "Gemini", "Groq", "Mock", "Ollama", "OpenAI", "OpenRouter"]) {
  scope[engine] = (/** @type {unknown} */ options) => ({ engine, options });
}

/** @type {Record<string, any>} */
let agent;

/** @param {string} file */
async function load(file) {
  agent ??= await (await import(file)).default;
  if (typeof agent !== "object" || agent === null) throw new Error("it needs `export default defineAgent({ ... })`");
  return agent;
}

/** The keys that bear on tools, as JSON. @param {string} file */
exports.read = async (file) => {
  const { policy, workspace, env, ...others } = await load(file);
  const { escalate, ...rules } = policy ?? {};
  const escalates = typeof escalate === "function";
  // JSON would drop a function or a pattern without a word, and a restriction with it.
  const text = JSON.stringify(escalates ? rules : policy, (key, value) => {
    if (typeof value === "function" || value instanceof RegExp) throw new Error(`policy: \`${key}\` must be plain data`);
    return value;
  });
  return { policy: text, escalates, workspace, needs: env?.needs, passthrough: env?.passthrough, others: Object.keys(others) };
};

/** @param {string} file @param {unknown} call */
exports.escalate = async (file, call) => Boolean(await (await load(file)).policy.escalate(call));
