// An MCP server on the official SDK: on its standard streams, or with `http` on a port that it prints.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { z } from "zod";

function files() {
  const server = new McpServer({ name: "files", version: "1.0.0" });
  server.registerTool("read", { description: "Reads a file.", inputSchema: { path: z.string() } }, ({ path }) => ({
    content: [{ type: "text", text: readFileSync(path, "utf8") }],
  }));
  server.registerTool("wipe", {}, () => ({ content: [] }));
  return server;
}

if (process.argv[2] === "http") {
  const { StreamableHTTPServerTransport } = await import("@modelcontextprotocol/sdk/server/streamableHttp.js");
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    let transport = sessions.get(request.headers["mcp-session-id"]);
    if (!transport) {
      const onsessioninitialized = (/** @type {string} */ id) => void sessions.set(id, transport);
      transport = new StreamableHTTPServerTransport({ sessionIdGenerator: randomUUID, onsessioninitialized });
      await files().connect(transport);
    }
    await transport.handleRequest(request, response);
  });
  listener.listen(0, "127.0.0.1", () => console.log(String(Object(listener.address()).port)));
  process.stdin.on("end", () => process.exit()).resume();
} else {
  await files().connect(new StdioServerTransport());
}
