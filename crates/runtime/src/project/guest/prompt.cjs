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

/** @param {string} file */
function start(file) {
  vue = require(file);
  const { computed, reactive, ref, toRefs, unref } = vue;
  host.offer({ computed, reactive, ref, toRefs, unref });
  host.install();
}

/** @param {{ scope: number, runtime: string, renderer: string, module: string, props: Record<string, unknown> }} prompt */
exports.render = async ({ scope, runtime, renderer, module, props }) => {
  if (!vue) start(runtime);
  /** @type {typeof import("vue/server-renderer")} */
  const { renderToString } = require(renderer);
  return host.enter(scope)(async () => {
    const { default: component } = await host.load(module);
    // A prop that is not declared is a plain value of the template, rather than an attribute of its root.
    const app = vue.createSSRApp({ ...component, inheritAttrs: false }, props);
    Object.assign(app.config.globalProperties, props);
    // Left to itself, Vue logs these and renders what it can, and a prompt with a hole in it would reach the model.
    /** @type {unknown[]} */
    const failures = [];
    app.config.errorHandler = (error) => void failures.push(error);
    app.config.warnHandler = (message) => {
      if (message.startsWith("Missing required prop")) failures.push(new Error(message));
      else if (failures.length === 0 && !message.startsWith("Failed to resolve component")) console.warn(`warning: ${message}`);
    };
    const html = await renderToString(app).catch((error) => void failures.push(error));
    if (failures.length > 0) throw failures[0];
    return html;
  });
};

exports.push = host.push;
