// Anyone may ask, so the model gets no files and no programs for this request.
export default defineEventHandler(async event => {
    const { question } = (await readBody<{ question?: string } | undefined>(event)) ?? {}
    if (typeof question !== "string") throw createError({ statusCode: 400, message: "send { question }" })

    const result = await axon.request({
        prompt: question,
        policy: { fs: { read: false, write: false }, proc: { allow: [] } },
    })
    return { answer: result.text }
})
