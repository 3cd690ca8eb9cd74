// Ask what tonight's frost calls for.
const prompt = await axon.prompt("workspace:frost-check")

// A stream that is left unread is printed when the script ends.
axon.stream({ prompt })
