/** What a caller gets from a function that does not annotate its result. */
type $Result<F> = F extends (...given: any) => infer R ? $Whole<Awaited<R>> : unknown
/** A stream's items come as an array. */
type $Whole<T> = unknown extends T ? T
    : T extends AsyncIterable<infer Item> | Generator<infer Item, any, any> ? $Item<Item>[]
    : $Item<T>
/** A result, or an item of an array, once it has travelled as JSON. */
type $Item<T> = unknown extends T ? T : T extends void | Function | symbol ? null : $Sent<T>
/** The same for a property, which is left out where those are null. */
type $Sent<T> = unknown extends T ? T
    : T extends string | number | boolean | null | undefined ? T
    : T extends { toJSON(...given: any): infer Json } ? $Sent<Json>
    : T extends bigint ? string
    : T extends RegExp ? Record<string, never>
    : T extends Function | symbol ? undefined
    : T extends ReadonlyMap<unknown, infer Item> ? { [key: string]: $Sent<Item> }
    : T extends readonly unknown[] ? (number extends T["length"] ? $Item<T[number]>[] : { [K in keyof T]: $Item<T[K]> })
    : T extends ReadonlySet<infer Item> | (ArrayBufferView & Iterable<infer Item>) ? $Item<Item>[]
    : { [K in keyof T]: $Sent<T[K]> }
