// The floor: each line of JSON is parsed and sent back, with no protocol, gate or sandbox.
import { createInterface } from "node:readline";

createInterface({ input: process.stdin }).on("line", (line) => process.stdout.write(`${JSON.stringify(JSON.parse(line))}\n`));
