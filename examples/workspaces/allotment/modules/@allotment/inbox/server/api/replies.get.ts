import { outbox } from "../../outbox"

export default defineEventHandler(() => outbox.letters)
