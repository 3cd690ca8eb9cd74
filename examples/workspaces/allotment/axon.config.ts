import inbox from "./modules/@allotment/inbox/module.config"

export default defineAgent({
    identity: { name: "Fern", description: "Keeps the jobs list of a community garden." },
    engine: Ollama({ model: "qwen3" }),
    workspace: true,
    modules: [inbox({ signature: "The garden committee" })],
    env: { passthrough: ["GARDEN_SEASON"] },
    policy: {
        fs: {
            read: ["./src/**", "./data/**"],
            write: ["./data/**"],
            deny: [".env"],
        },
        network: { allow: ["api.open-meteo.com"] },
        proc: { allow: ["git *", "date"], deny: ["git push --force*"] },
    },
})
