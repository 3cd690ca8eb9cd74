export const board = {
    /** The column that a bug of this severity starts in, where 1 is the worst. */
    column(severity: number): string {
        return severity <= 1 ? "now" : "next"
    },
}
