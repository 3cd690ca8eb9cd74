export default defineEventHandler(async event => {
    const { stream } = axon.scripts.stream("work-party", await readBody(event))
    return stream
})
