export default defineEventHandler(async event => {
    const plot = Number(getRouterParam(event, "plot"))
    return (await jobs.list(getQuery(event).status)).filter(job => job.plot === plot)
})
