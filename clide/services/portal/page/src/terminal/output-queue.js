// Holds output until the emulator can parse it. Unlike xterm.js's own buffer, it can be dropped.

/** @import { Terminal } from "@xterm/xterm" */

// Short lines take the longest to parse: about 50 ms for this many bytes.
const SLICE_BYTES = 16 * 1024;
const HIGH_WATERMARK_BYTES = 512 * 1024;
const LOW_WATERMARK_BYTES = 128 * 1024;

export class OutputQueue {
  #emulator;
  #onPauseChange;
  /** @type {(Uint8Array | (() => void))[]} */
  #entries = [];
  #byteCount = 0;
  #isWriting = false;
  #isPaused = false;

  /**
   * @param {Terminal} emulator
   * @param {(isPaused: boolean) => void} onPauseChange Called when the sender should pause or resume.
   */
  constructor(emulator, onPauseChange) {
    this.#emulator = emulator;
    this.#onPauseChange = onPauseChange;
  }

  get hasBacklog() {
    return this.#byteCount > SLICE_BYTES;
  }

  /** @param {Uint8Array} bytes */
  pushOutput(bytes) {
    for (let start = 0; start < bytes.length; start += SLICE_BYTES)
      this.#entries.push(bytes.subarray(start, start + SLICE_BYTES));
    this.#setByteCount(this.#byteCount + bytes.length);
    if (!this.#isWriting) this.#writeNext();
  }

  /** @param {() => void} callback Runs once all earlier output is parsed. */
  pushCallback(callback) {
    this.#entries.push(callback);
    if (!this.#isWriting) this.#writeNext();
  }

  clear() {
    this.#entries = [];
    this.#setByteCount(0);
  }

  #writeNext() {
    const entry = this.#entries.shift();
    this.#isWriting = entry !== undefined;
    if (entry instanceof Uint8Array) {
      this.#setByteCount(this.#byteCount - entry.length);
      this.#emulator.write(entry, () => this.#writeNext());
    } else if (entry) {
      this.#emulator.write("", () => {
        entry();
        this.#writeNext();
      });
    }
  }

  /** @param {number} byteCount */
  #setByteCount(byteCount) {
    this.#byteCount = byteCount;
    if (this.#isPaused ? byteCount < LOW_WATERMARK_BYTES : byteCount > HIGH_WATERMARK_BYTES) {
      this.#isPaused = !this.#isPaused;
      this.#onPauseChange(this.#isPaused);
    }
  }
}
