export const rota = {
    /** The plot whose turn it is to water the shared beds. */
    next: async (): Promise<string> => "Plot 9",
}
