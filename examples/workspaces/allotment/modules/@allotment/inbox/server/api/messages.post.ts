import { outbox } from "../../outbox"

export default defineEventHandler(async event => {
    const { from, body } = await readBody<{ from: string; body: string }>(event)
    const reply = (text: string) => outbox.letters.push({ to: from, text: `${text}\n\n${outbox.signature}` })
    await axon.hooks.callHook("inbox:message", { from, body, reply })
    setResponseStatus(event, 202)
    return { accepted: true }
})
