/** The module's setup and its routes run in one process, so they share this. */
export const outbox = { signature: "", letters: [] as { to: string; text: string }[] }
