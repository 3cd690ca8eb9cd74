// Say how the garden stands. It asks no model.
const open = await axon.tools.jobs.list("open")
console.log(`It is ${await season()}, with ${open.length} jobs open.`)
console.log(`A plot is ${await area(10, 5)} square metres.`)
console.log(`${JSON.parse(await axon.tools.garden.fetch("jobs.json")).length} jobs are on record.`)
console.log(`${await axon.tools.workspace.rota.next()} waters next, and members write to ${await inbox.address()}.`)
console.log(`The last frost is usually in ${await weather.lastFrost()}.`)
