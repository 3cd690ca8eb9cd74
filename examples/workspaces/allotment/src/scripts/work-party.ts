// Plan the next work party. Takes `day`.
const day: string = args.day ?? "Saturday"
const prompt = await axon.prompt("work-party", { jobs: await jobs.list("open"), day })

const { stream } = axon.stream({ prompt, thread: `party-${day}` })
for await (const entry of stream) {
    if (entry.type === "text") process.stdout.write(entry.content)
}
console.log()
