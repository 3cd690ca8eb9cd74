// The peer's client. Each line of input is `start`, or `[calls, in flight, a piece of text, its repeats]`; it answers
// with the nanoseconds taken.
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

async function connect() {
  const client = new Client({ name: "bench", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ command: process.execPath, args: ["server.mjs"] }));
  return client;
}

/** @param {Client} client @param {string} text */
async function echo(client, text) {
  const { content } = await client.callTool({ name: "echo", arguments: { text } });
  if (/** @type {{ text: string }[]} */ (content)[0]?.text !== text) throw new Error("a wrong reply");
}

const kept = await connect();
for await (const line of createInterface({ input: process.stdin })) {
  let [calls = 0, inFlight = 0, piece = "", repeats = 0] = line === "start" ? [] : JSON.parse(line);
  const [text, begun] = [piece.repeat(repeats), process.hrtime.bigint()];
  const fresh = line === "start" ? await connect() : undefined;
  const lane = async () => {
    while (calls-- > 0) await echo(kept, text);
  };
  await (fresh ? echo(fresh, "x") : Promise.all(Array.from({ length: inFlight }, lane)));
  const taken = process.hrtime.bigint() - begun;
  await fresh?.close();
  console.log(String(taken));
}
await kept.close();
