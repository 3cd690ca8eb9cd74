export default defineAgent({
    policy: {
        fs: { write: ["./data/**"] },
        tools: { escalate: ["kanban.clear"] },
    },
})
