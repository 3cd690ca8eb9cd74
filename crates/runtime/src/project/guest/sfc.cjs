// Turns a Vue single-file component into TypeScript, with Vue's own compiler. None of the component's code runs here.
"use strict";

/** @param {any} error */
function describe(error) {
  const start = error?.loc?.start;
  return new Error(`${start ? `line ${start.line}, column ${start.column}: ` : ""}${error?.message ?? error}`);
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
  const compilerOptions = { comments: false, hoistStatic: false, isCustomElement };
  const { descriptor, errors } = parse(text, { filename: file, sourceMap: false, templateParseOptions: compilerOptions });
  if (errors.length > 0) throw describe(errors[0]);
  const { script, scriptSetup, template } = descriptor;
  let code = "const $component = {};\n";
  try {
    const templateOptions = { ssr: true, ssrCssVars: [], compilerOptions };
    const options = { id: "prompt", inlineTemplate: true, genDefaultAs: "$component", sourceMap: false, templateOptions, fs };
    if (script || scriptSetup) code = `${compileScript(descriptor, options).content}\n`;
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
