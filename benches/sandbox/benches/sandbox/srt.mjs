// srt as a library, initialised once. For each command line on stdin, prints the nanoseconds that it took to
// wrap and run it, and its exit status.
import { spawnSync } from "node:child_process";
import { createInterface } from "node:readline";

const { SandboxManager } = await import(process.argv[1]);
await SandboxManager.initialize({
  network: { allowedDomains: ["api.test"], deniedDomains: [] },
  filesystem: { denyRead: ["**/.env"], allowWrite: ["."], denyWrite: [] },
});
for await (const line of createInterface({ input: process.stdin })) {
  const start = process.hrtime.bigint();
  const { status } = spawnSync(await SandboxManager.wrapWithSandbox(line), { shell: true, stdio: "ignore" });
  console.log(`${process.hrtime.bigint() - start} ${status}`);
  SandboxManager.cleanupAfterCommand();
}
await SandboxManager.reset();
