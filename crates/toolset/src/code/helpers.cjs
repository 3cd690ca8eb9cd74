// What compiled `using` declarations and experimental decorators call. The names are those that oxc writes.
"use strict";

const scope = /** @type {Record<string, any>} */ (globalThis);
// Node has these from 20.5.
scope.Symbol.dispose ??= Symbol.for("nodejs.dispose");
scope.Symbol.asyncDispose ??= Symbol.for("nodejs.asyncDispose");

/** @param {unknown} error @param {unknown} suppressed */
function suppress(error, suppressed) {
  if (scope.SuppressedError) return new scope.SuppressedError(error, suppressed);
  return Object.assign(new Error("an error was suppressed during disposal"), { name: "SuppressedError", error, suppressed });
}

/** One block's resources: `u` and `a` add one, `e` is set to what the block threw, and `d` disposes of them all. */
exports.usingCtx = () => {
  /** @type {{ dispose(): unknown, isAwaited: boolean }[]} */
  const resources = [];
  /** @type {(value: any, isAwaited: boolean) => unknown} */
  const add = (value, isAwaited) => {
    if (value === null || value === undefined) return value;
    const method = (isAwaited ? value[scope.Symbol.asyncDispose] : undefined) ?? value[scope.Symbol.dispose];
    if (typeof method !== "function") throw new TypeError("the value of a `using` declaration is not disposable");
    resources.push({ dispose: () => method.call(value), isAwaited });
    return value;
  };
  const failed = (/** @type {unknown} */ error) => void (block.e = "e" in block ? suppress(error, block.e) : error);
  /** @type {Record<string, unknown> & { d(): unknown }} */
  const block = {
    u: (/** @type {unknown} */ value) => add(value, false),
    a: (/** @type {unknown} */ value) => add(value, true),
    d() {
      for (let resource; (resource = resources.pop()); ) {
        try {
          const outcome = resource.dispose();
          if (resource.isAwaited) return Promise.resolve(outcome).catch(failed).then(block.d);
        } catch (error) {
          failed(error);
        }
      }
      if (Object.hasOwn(block, "e")) throw block.e;
    },
  };
  return block;
};

/**
 * Decorates a class, or its member `key`. A method's descriptor is given as `null`, and a field has none.
 * @param {Function[]} decorators @param {any} target @param {PropertyKey} [key] @param {null} [descriptor]
 */
exports.decorate = (decorators, target, key, descriptor) => {
  if (key === undefined) return decorators.reduceRight((made, decorator) => decorator(made) || made, target);
  const first = descriptor === null ? Object.getOwnPropertyDescriptor(target, key) : descriptor;
  const last = decorators.reduceRight((made, decorator) => decorator(target, key, made) || made, first);
  if (last) Object.defineProperty(target, key, last);
  return last;
};

/** @type {(index: number, decorator: Function) => (target: unknown, key?: PropertyKey) => void} */
exports.decorateParam = (index, decorator) => (target, key) => void decorator(target, key, index);

/** @type {(key: string, value: unknown) => Function} */
exports.decorateMetadata = (key, value) => scope.Reflect.metadata?.(key, value) ?? (() => {});
