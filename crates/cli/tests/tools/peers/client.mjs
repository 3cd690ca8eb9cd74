// Drives `bailiwick mcp`, whose path is the first argument, with the official SDK's client.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema, ToolListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const client = new Client({ name: "test", version: "1.0.0" });
const server = () => new StdioClientTransport({ command: process.argv[2], args: ["mcp", "--policy", "rules.yaml"] });
await client.connect(server());
const names = async () => (await client.listTools()).tools.map((tool) => tool.name);
/** @type {(name: string, input?: Record<string, unknown>, signal?: AbortSignal) => Promise<any>} */
const call = (name, input, signal) => client.callTool({ name, arguments: input }, undefined, { signal });

assert.deepEqual(await names(), ["files.read", "math.add", "math.asked", "math.never"]);
const sums = await Promise.all(Array.from({ length: 600 }, (_, a) => call("math.add", { a, b: 1 })));
sums.forEach((result, a) => assert.deepEqual(result.structuredContent, { sum: a + 1 }));
assert.equal((await call("files.read", { path: "data/a" })).content[0].text, "A");

assert.equal((await call("math.add", { a: "one" })).isError, true);
assert.deepEqual((await call("files.wipe")).content, [{ type: "text", text: "the policy does not allow the agent to call files.wipe" }]);
await assert.rejects(call("absent"), /no tool named/);
await assert.rejects(call("math.never", {}, AbortSignal.timeout(100)));

assert.match((await call("math.asked", { n: 1 })).content[0].text, /there is no approver to ask/);
const attended = new Client({ name: "test", version: "1.0.0" }, { capabilities: { elicitation: {} } });
/** @type {any[]} */
const answers = [{ action: "decline" }, { action: "accept", content: {} }, ...["no", "once", "always"].map((allow) => ({ action: "accept", content: { allow } }))];
attended.setRequestHandler(ElicitRequestSchema, ({ params }) => (assert.match(params.message, /call math.asked\n{"n":1}/), answers.shift()));
await attended.connect(server());
for (const isRefused of [true, true, true, undefined, undefined, undefined]) {
  assert.equal((await attended.callTool({ name: "math.asked", arguments: { n: 1 } })).isError, isRefused);
}
assert.deepEqual(answers, []);
await attended.close();

const changed = new Promise((resolve) => client.setNotificationHandler(ToolListChangedNotificationSchema, resolve));
writeFileSync("tools/math.ts", "export const one = (): number => 1");
await changed;
assert.deepEqual(await names(), ["files.read", "math.one"]);
assert.equal((await call("math.one")).content[0].text, "1");
await client.close();
