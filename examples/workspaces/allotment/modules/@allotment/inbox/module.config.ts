import { outbox } from "./outbox"

export default defineModule({
    options: { signature: { type: "string", required: true } },
    env: { GARDEN_SEASON: { required: false } },
    emits: ["inbox:message"],
    setup({ options }) {
        outbox.signature = options.signature
    },
})
