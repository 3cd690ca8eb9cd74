import { type Job, load, save } from "../lib/store"

export const jobs = {
    /** List the jobs, or only those with one status. */
    list: async (status?: Job["status"]): Promise<Job[]> => (await load()).filter(job => !status || job.status === status),

    /** Add an open job. */
    add: async (title: string, plot: number): Promise<Job> => {
        const all = await load()
        const job: Job = { id: Math.max(0, ...all.map(({ id }) => id)) + 1, title, plot, status: "open" }
        await save([...all, job])
        return job
    },
}
