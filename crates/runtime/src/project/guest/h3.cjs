// The helpers that routes know from h3, as globals and as the package `h3`.
"use strict";

/**
 * @typedef {import("./event.cjs").Event} Event
 * @typedef {Record<string, any>} Loose
 */

const { HttpError } = require("./event.cjs");
const { EventStream } = require("./response.cjs");

/** @param {any} handler */
function defineEventHandler(handler) {
  if (typeof handler === "function") return handler;
  return async (/** @type {Event} */ event) => {
    for (const guard of [handler.onRequest ?? []].flat()) await guard(event);
    const response = { body: await handler.handler(event) };
    for (const step of [handler.onBeforeResponse ?? []].flat()) await step(event, response);
    return response.body;
  };
}

/** @param {string | Loose} given */
const createError = (given) => (given instanceof HttpError ? given : new HttpError(given));
/** @param {unknown} value */
const isError = (value) => value instanceof HttpError;

// ---- The request

/** A key that is repeated gives an array. @param {URLSearchParams} pairs */
function gather(pairs) {
  const keys = [...new Set(pairs.keys())];
  return Object.fromEntries(keys.map((key) => [key, pairs.getAll(key)]).map(([key, all]) => [key, all.length > 1 ? all : all[0]]));
}

/** @param {unknown} value @param {any} validator A function, or a Standard Schema. */
async function validate(value, validator) {
  try {
    const standard = await validator["~standard"]?.validate(value);
    if (standard?.issues) throw Object.assign(new Error(standard.issues[0]?.message), { issues: standard.issues });
    const result = standard ? standard.value : await validator(value);
    if (result === false && !standard) throw new Error("the request is not valid");
    return result === true && !standard ? value : result;
  } catch (/** @type {any} */ error) {
    throw new HttpError({ status: 400, statusMessage: "Validation Error", message: error?.message, data: error?.issues });
  }
}

/** @param {Event} event */
const getQuery = (event) => gather(event.url.searchParams);
/** @param {Event} event */
const getRouterParams = (event) => event.context.params;
/** @type {(event: Event, name: string) => string | undefined} */
const getRouterParam = (event, name) => event.context.params[name];
/** @param {Event} event */
const getHeaders = (event) => event.headerValues();
/** @type {(event: Event, name: string) => string | undefined} */
const getHeader = (event, name) => event.headerValues()[name.toLowerCase()];
/** @param {Event} event */
const getMethod = (event) => event.method;
/** @type {(event: Event, expected: string | string[]) => boolean} */
const isMethod = (event, expected) => [expected].flat().includes(event.method);
/** @param {Event} event */
const getRequestURL = (event) => new URL(event.url);
/** @param {Event} event */
const getRequestHost = (event) => event.url.host;
/** @type {(event: Event, options?: { xForwardedFor?: boolean }) => string} */
const getRequestIP = (event, options) =>
  (options?.xForwardedFor && getHeader(event, "x-forwarded-for")?.split(",")[0].trim()) || event.context.clientAddress;
/** @param {Event} event */
const toWebRequest = (event) => event.req;
/** @type {(event: Event, validator: unknown) => Promise<unknown>} */
const getValidatedQuery = (event, validator) => validate(getQuery(event), validator);
/** @type {(event: Event, validator: unknown) => Promise<unknown>} */
const getValidatedRouterParams = (event, validator) => validate(getRouterParams(event), validator);
/** @type {(event: Event, validator: unknown) => Promise<unknown>} */
const readValidatedBody = async (event, validator) => validate(await readBody(event), validator);

/** @param {Event} event @param {string | string[]} expected */
function assertMethod(event, expected) {
  if (!isMethod(event, expected)) throw new HttpError({ status: 405, statusMessage: "Method Not Allowed" });
}

/** @param {Event} event @param {BufferEncoding | false} [encoding] */
async function readRawBody(event, encoding = "utf8") {
  const bytes = event.bytes();
  return bytes.length === 0 ? undefined : encoding ? bytes.toString(encoding) : bytes;
}

/** @param {Event} event */
async function readBody(event) {
  const [text, type] = [new TextDecoder().decode(event.bytes()), getHeader(event, "content-type")?.toLowerCase() ?? ""];
  if (text === "") return undefined;
  if (type.startsWith("text/")) return text;
  const isForm = type.startsWith("application/x-www-form-urlencoded");
  // `curl -d '{...}'` calls its JSON a form.
  if (isForm && !/^\s*[{[]/.test(text)) return gather(new URLSearchParams(text));
  try {
    return JSON.parse(text);
  } catch (/** @type {any} */ error) {
    if (!type.includes("json")) return isForm ? gather(new URLSearchParams(text)) : text;
    throw new HttpError({ status: 400, statusMessage: "Bad Request", message: `the body is not valid JSON: ${error.message}` });
  }
}

/** @param {Event} event */
const readFormData = (event) =>
  event.req.clone().formData().catch(() => Promise.reject(new HttpError({ status: 400, message: "the body is not a form" })));

/** @param {Event} event */
async function readMultipartFormData(event) {
  if (!getHeader(event, "content-type")?.toLowerCase().startsWith("multipart/form-data")) return undefined;
  const parts = [...(await readFormData(event))].map(async ([name, value]) =>
    typeof value === "string"
      ? { name, data: Buffer.from(value) }
      : { name, filename: value.name, type: value.type, data: Buffer.from(await value.arrayBuffer()) },
  );
  return Promise.all(parts);
}

/** @param {Event} event @returns {Record<string, string>} */
function parseCookies(event) {
  const pairs = [...(getHeader(event, "cookie") ?? "").matchAll(/([^=;\s]+)=("?)([^;]*?)\2\s*(?:;|$)/g)].reverse();
  return Object.fromEntries(pairs.map(([, name, , value]) => [name, require("node:querystring").unescape(value)]));
}

/** @type {(event: Event, name: string) => string | undefined} */
const getCookie = (event, name) => Object.getOwnPropertyDescriptor(parseCookies(event), name)?.value;

// ---- The response

/** @type {(event: Event, status: number) => void} */
const setResponseStatus = (event, status) => void (event.response.status = status);
/** @param {Event} event */
const getResponseStatus = (event) => event.response.status || 200;
/** @type {(event: Event, name: string, value: unknown) => void} */
const setHeader = (event, name, value) => void event.response.headers.set(name.toLowerCase(), [value].flat().map(String));
/** @type {(event: Event, headers: Loose) => void} */
const setHeaders = (event, headers) => Object.entries(headers).forEach(([name, value]) => setHeader(event, name, value));
/** @type {(event: Event, name: string) => string | undefined} */
const getResponseHeader = (event, name) => event.response.headers.get(name.toLowerCase())?.join(", ");
/** @type {(event: Event, name: string, value: unknown) => void} */
const appendHeader = (event, name, value) => setHeader(event, name, [event.response.headers.get(name.toLowerCase()) ?? [], value].flat());
/** @type {(event: Event, name: string) => void} */
const removeResponseHeader = (event, name) => void event.response.headers.delete(name.toLowerCase());

/** @param {Event} event @param {string} name @param {string} value @param {Loose} [options] */
function setCookie(event, name, value, { path = "/", domain, maxAge, expires, sameSite, httpOnly, secure } = {}) {
  const site = sameSite === true ? "Strict" : sameSite || undefined;
  const valued = Object.entries({ Path: path, Domain: domain, "Max-Age": maxAge, Expires: expires?.toUTCString(), SameSite: site });
  const parts = valued.filter(([, given]) => given !== undefined).map(([key, given]) => `${key}=${given}`);
  if (/[=;\s]/.test(name) || parts.some((part) => part.includes(";"))) throw new TypeError(`the cookie \`${name}\` is not valid`);
  const flags = [httpOnly && "HttpOnly", secure && "Secure"].filter(Boolean);
  appendHeader(event, "set-cookie", [`${name}=${encodeURIComponent(value)}`, ...parts, ...flags].join("; "));
}

/** @type {(event: Event, name: string, options?: Loose) => void} */
const deleteCookie = (event, name, options) => setCookie(event, name, "", { ...options, maxAge: 0 });

/** @param {Event} event @param {unknown} [body] @param {string} [type] */
async function send(event, body = "", type) {
  if (type) setHeader(event, "content-type", type);
  event.response.sent = body;
}

/** @type {(event: Event, location: string, status?: number) => Promise<void>} */
const sendRedirect = (event, location, status = 302) => (setResponseStatus(event, status), setHeader(event, "location", location), send(event));
/** @type {(event: Event, status?: number) => Promise<void>} */
const sendNoContent = (event, status = 204) => (setResponseStatus(event, status), send(event));
/** @type {(event: Event, error: string | Loose) => void} */
const sendError = (event, error) => void (event.response.sent = createError(error));
/** @param {Event} event */
const createEventStream = (event) => new EventStream(event);

const [eventHandler, defineHandler, sendStream] = [defineEventHandler, defineEventHandler, send];
const [getRequestHeader, getRequestHeaders] = [getHeader, getHeaders];
const [setResponseHeader, setResponseHeaders, appendResponseHeader] = [setHeader, setHeaders, appendHeader];

// Written out, so that Node finds the names for `import { ... } from "h3"`.
module.exports = {
  appendHeader, appendResponseHeader, assertMethod, createError, createEventStream, defineEventHandler, defineHandler,
  deleteCookie, eventHandler, getCookie, getHeader, getHeaders, getMethod, getQuery, getRequestHeader, getRequestHeaders,
  getRequestHost, getRequestIP, getRequestURL, getResponseHeader, getResponseStatus, getRouterParam, getRouterParams,
  getValidatedQuery, getValidatedRouterParams, isError, isMethod, parseCookies, readBody, readFormData,
  readMultipartFormData, readRawBody, readValidatedBody, removeResponseHeader, send, sendError, sendNoContent,
  sendRedirect, sendStream, setCookie, setHeader, setHeaders, setResponseHeader, setResponseHeaders, setResponseStatus,
  toWebRequest,
};
