// Greet a new member, whose name is the first argument.
const { text } = await axon.request(await axon.prompt("inbox:welcome", { name: process.argv[2] }))
console.log(text)
