export default defineAxonPlugin(async axon => {
    axon.hooks.on("inbox:message", async ({ from, body, reply }) => {
        const prompt = await axon.prompt("reply", { from, body })
        const policy = { fs: { write: false }, proc: { allow: [] } }
        // The sender is not kept waiting for the model.
        void axon.request({ prompt, thread: `member-${from}`, policy }).then(({ text }) => reply(text))
    })
})
