import { load, save, type Status, type Task } from "../lib/board"

export const kanban = {
    /**
     * List the tasks on the board.
     * @param status Only those in this column.
     */
    async list(status?: Status): Promise<Task[]> {
        return (await load()).filter((task) => !status || task.status === status)
    },

    /** Add an open task. */
    async add(title: string): Promise<Task> {
        const tasks = await load()
        const task: Task = { id: Math.max(0, ...tasks.map(({ id }) => id)) + 1, title, status: "open" }
        await save([...tasks, task])
        return task
    },

    /** Remove every task. */
    clear: (): Promise<void> => save([]),
}
