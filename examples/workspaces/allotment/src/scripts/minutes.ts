// Plan the next work party, and file the plan under data/minutes/.
import { mkdir, writeFile } from "node:fs/promises"

const { text } = await axon.scripts.request("work-party", args)
await mkdir("data/minutes", { recursive: true })
await writeFile(`data/minutes/${await season()}.md`, text)
process.stdout.write(text)
