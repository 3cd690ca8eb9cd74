/** Where members send their messages. */
export function address(): string {
    return "/api/inbox/messages"
}
