// Turns a Vue single-file component into TypeScript, with Vue's own compiler. None of the component's code runs here.
"use strict";

/** @param {any} error */
function describe(error) {
  const start = error?.loc?.start;
  return new Error(`${start ? `line ${start.line}, column ${start.column}: ` : ""}${error?.message ?? error}`);
}

/** The elements whose text is prose, in which a line break is only the author's wrapping. */
const PROSE = /^(p|h[1-6]|li|t[dh]|d[dt]|a|b|i|em|strong|span|code|pre|blockquote)$/;
const SPACE = /[ \t\r\n\f]+/g;

/**
 * Vue folds all white space. Text in no such element is Markdown, so it gets its lines back, less their common indent.
 * @param {any} node A node of the template's syntax tree.
 */
function keepLines(node) {
  const isRoot = node.tag === undefined && node.helpers !== undefined;
  const parents = isRoot ? [node] : [];
  for (const parent of parents) {
    /** @type {any[]} */
    const children = parent.children;
    parents.push(...children.filter((child) => child.tag && !PROSE.test(child.tag)));
    const texts = children.filter((child) => typeof child.content === "string");
    const written = children.map((child) => (texts.includes(child) ? child.loc.source : "x")).join("");
    const indent = Math.min(...[...written.matchAll(/\n([ \t]*)\S/g)].map(([, spaces]) => spaces.length));
    for (const text of texts) {
      /** @type {string[]} */
      const runs = text.loc.source.match(SPACE) ?? [];
      const restore = (/** @type {string} */ run) =>
        run.includes("\n") ? "\n".repeat(Math.min(run.split("\n").length - 1, 2)) + run.replace(/^[^]*\n/, "").slice(indent) : " ";
      if (text.content.match(SPACE)?.length === runs.length) text.content = text.content.replace(SPACE, () => restore(runs.shift() ?? ""));
    }
  }
}

/**
 * `types` holds the files that its props' types are imported from. The host adds those that are `wanted`, and asks again.
 * @param {{ compiler: string, file: string, text: string, types: Record<string, string | null> }} source
 */
exports.translate = ({ compiler, file, text, types }) => {
  /** @type {typeof import("vue/compiler-sfc")} */
  const { parse, compileScript, compileTemplate, invalidateTypeCache } = require(compiler);
  /** @type {Set<string>} */
  const wanted = new Set();
  const readFile = (/** @type {string} */ path) => (path in types || wanted.add(path), types[path] ?? undefined);
  const fs = { readFile, fileExists: (/** @type {string} */ path) => readFile(path) !== undefined };
  Object.keys(types).forEach(invalidateTypeCache);

  // A tag such as `<issue>` is text for the model, even where a prompt or a variable has that name.
  const isCustomElement = (/** @type {string} */ tag) => /^[a-z\d_]+$/.test(tag) && !["component", "suspense"].includes(tag);
  const compilerOptions = { comments: false, hoistStatic: false, isCustomElement, nodeTransforms: [keepLines] };
  const { descriptor, errors } = parse(text, { filename: file, sourceMap: false, templateParseOptions: compilerOptions });
  if (errors.length > 0) throw describe(errors[0]);
  const { script, scriptSetup, template } = descriptor;
  let code = "const $component = {};\n";
  try {
    const templateOptions = { ssr: true, ssrCssVars: [], compilerOptions };
    const options = { id: "prompt", inlineTemplate: true, genDefaultAs: "$component", sourceMap: false, templateOptions, fs };
    const { content = code, bindings = {} } = script || scriptSetup ? compileScript(descriptor, options) : {};
    const reserved = ["key", "ref"].find((name) => bindings[name] === "props");
    if (reserved) throw new Error(`Vue has reserved the prop \`${reserved}\`, which would be empty; rename it`);
    code = `${content}\n`;
    if (template && !scriptSetup) {
      const compiled = compileTemplate({ ...templateOptions, id: "prompt", filename: file, source: template.content, ast: template.ast });
      if (compiled.errors.length > 0) throw compiled.errors[0];
      code += `${compiled.code}\n$component.ssrRender = ssrRender;\n`;
    }
  } catch (error) {
    if (wanted.size > 0) return { wanted: [...wanted] };
    throw describe(error);
  }
  const tags = [...code.matchAll(/ = _resolveComponent\(("[^"]*")/g)].map(([, name]) => JSON.parse(name));
  return { code, tags: [...new Set(tags)] };
};
