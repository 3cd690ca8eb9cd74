import { readFile } from "node:fs/promises"

/** The season that the garden is in. */
export async function season(): Promise<string> {
    return process.env.GARDEN_SEASON ?? "spring"
}

/** The area of a plot, in square metres. */
export function area(length: number, width: number): number {
    return length * width
}

/** Get one of the garden's records by its file name. The built-in `fetch` keeps its global. */
export async function fetch(record: string): Promise<string> {
    return readFile(`data/${record}`, "utf8")
}
