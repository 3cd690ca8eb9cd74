import { readFile, writeFile } from "node:fs/promises"

export type Job = { id: number; title: string; plot: number; status: "open" | "done" }

const FILE = "data/jobs.json"

export const load = async (): Promise<Job[]> => JSON.parse(await readFile(FILE, "utf8"))
export const save = (jobs: Job[]): Promise<void> => writeFile(FILE, JSON.stringify(jobs, null, 2))
