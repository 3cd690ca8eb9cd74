// Renders Vue prompts to HTML, which the host turns into Markdown.
"use strict";

const host = require("./axon.cjs");

/** @type {typeof import("vue")} */
let vue;

/** A Handlebars prompt as a tag: its attributes are its values. @param {string} name */
exports.handlebars = (name) =>
  vue.defineComponent({
    inheritAttrs: false,
    async setup(_, { attrs }) {
      const values = Object.entries(attrs).flatMap(([key, value]) => [[key, value], [vue.camelize(key), value]]);
      const text = await /** @type {any} */ (globalThis).axon.prompt(name, Object.fromEntries(values));
      return () => vue.h("div", text);
    },
  });

/**
 * Vue loads its template compilers at once, which takes longer than all the rest. Prompts come compiled, so each waits
 * until some component wants it.
 * @param {string} file Vue's entry.
 */
function deferCompilers(file) {
  const from = require("node:module").createRequire;
  const ids = [from(file).resolve("@vue/compiler-dom"), from(from(file).resolve("@vue/server-renderer")).resolve("@vue/compiler-ssr")];
  const standIns = ids.slice();
  for (const id of ids) {
    const compile = (/** @type {unknown[]} */ ...given) => {
      for (const standIn of standIns.splice(0)) delete require.cache[standIn];
      return require(id).compile(...given);
    };
    require.cache[id] = /** @type {NodeJS.Module} */ ({ id, filename: id, loaded: true, exports: { compile } });
  }
}

/** @param {string} file @param {string} renderer */
function start(file, renderer) {
  deferCompilers(file);
  // A production build would not tell of a missing prop.
  const { NODE_ENV } = process.env;
  delete process.env.NODE_ENV;
  vue = require(file);
  require(renderer);
  if (NODE_ENV) Object.assign(process.env, { NODE_ENV });
  const { computed, reactive, ref, toRefs, unref } = vue;
  host.offer({ computed, reactive, ref, toRefs, unref });
  host.install();
}

/** @param {{ scope: number, runtime: string, renderer: string, module: string, props: Record<string, unknown> }} prompt */
exports.render = async ({ scope, runtime, renderer, module, props }) => {
  if (!vue) start(runtime, renderer);
  /** @type {typeof import("vue/server-renderer")} */
  const { renderToString } = require(renderer);
  return host.enter(scope, { isNested: true })(async () => {
    const { default: component } = await host.load(module);
    // A prop that is not declared is a plain value of the template, rather than an attribute of its root.
    const app = vue.createSSRApp({ ...component, inheritAttrs: false }, props);
    Object.assign(app.config.globalProperties, props);
    // Left to itself, Vue logs these and renders what it can, and a prompt with a hole in it would reach the model.
    /** @type {unknown[]} */
    const failures = [];
    app.config.errorHandler = (error) => void failures.push(error);
    app.config.warnHandler = (message) => {
      if (/^(Missing required prop|Failed to resolve component)/.test(message)) failures.push(new Error(message));
      else if (failures.length === 0) console.warn(`warning: ${message}`);
    };
    const html = await renderToString(app).catch((error) => void failures.push(error));
    if (failures.length > 0) throw failures[0];
    return html;
  });
};

exports.push = host.push;
