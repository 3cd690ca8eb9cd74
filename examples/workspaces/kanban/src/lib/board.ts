import { readFile, writeFile } from "node:fs/promises"

export type Status = "open" | "done"

export interface Task {
    id: number
    title: string
    status: Status
}

const FILE = "data/tasks.json"

export const load = async (): Promise<Task[]> => JSON.parse(await readFile(FILE, "utf8"))
export const save = (tasks: Task[]): Promise<void> => writeFile(FILE, JSON.stringify(tasks, null, 2))
