/** The month of the usual last frost. */
export function lastFrost(): string {
    return "April"
}
