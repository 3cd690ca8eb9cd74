// Values that are pushed by one side and iterated over by the other.
"use strict";

/** How much may wait unread before `push` holds its caller back. */
const MOST_WEIGHT = 4 << 20;

/** @template T */
class Channel {
  /** Whether anyone has begun to iterate. */
  isRead = false;
  /** @type {{ value: T, weight: number }[]} */
  #queue = [];
  #taken = 0;
  #weight = 0;
  /** @type {{ error?: unknown } | undefined} */
  #end;
  /** @type {(() => void)[]} */
  #sleepers = [];
  #onAbandon;

  /** @param {() => void} onAbandon Called if the reader leaves before the end. */
  constructor(onAbandon) {
    this.#onAbandon = onAbandon;
  }

  /** @param {T} value @param {number} weight Roughly its size. */
  async push(value, weight) {
    if (this.#end) return;
    this.#queue.push({ value, weight });
    this.#weight += weight;
    this.#wake();
    while (this.isRead && this.#weight > MOST_WEIGHT) await this.#change();
  }

  /** The reader gets what was pushed, and then `error` if there is one. @param {unknown} [error] */
  close(error) {
    this.#end ??= { error };
    this.#wake();
  }

  [Symbol.asyncIterator]() {
    this.isRead = true;
    return this;
  }

  /** @returns {Promise<IteratorResult<T, undefined>>} */
  async next() {
    this.isRead = true;
    while (this.#taken === this.#queue.length && !this.#end) await this.#change();
    if (this.#taken === this.#queue.length) {
      const error = this.#end?.error;
      this.#end = {};
      if (error) throw error;
      return { done: true, value: undefined };
    }
    const { value, weight } = this.#queue[this.#taken++];
    if (this.#taken * 2 > this.#queue.length) [this.#queue, this.#taken] = [this.#queue.slice(this.#taken), 0];
    this.#weight -= weight;
    this.#wake();
    return { done: false, value };
  }

  /** @returns {Promise<IteratorResult<T, undefined>>} */
  async return() {
    if (!this.#end) this.#onAbandon();
    [this.isRead, this.#queue, this.#taken, this.#weight, this.#end] = [true, [], 0, 0, {}];
    this.#wake();
    return { done: true, value: undefined };
  }

  #change() {
    return new Promise((resume) => this.#sleepers.push(() => resume(null)));
  }

  #wake() {
    for (const resume of this.#sleepers.splice(0)) resume();
  }
}

exports.Channel = Channel;
