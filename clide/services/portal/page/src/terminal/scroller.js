// Turns wheel and swipe distances into panning, scrollback, arrow keys or mouse reports.

import { getArrowKeySequence } from "./keyboard.js";

/** @import { Emulator, Point } from "./emulator.js" */
/** @import { TerminalHistory } from "./history.js" */
/** @import { TerminalLayout } from "./layout.js" */

export class Scroller {
  /** True while the emulator's input comes from scrolling, and not from typing. */
  isSendingInput = false;
  #emulator;
  #layout;
  #history;
  #remainderPx = 0;

  /**
   * @param {Emulator} emulator
   * @param {TerminalLayout} layout
   * @param {TerminalHistory} history
   */
  constructor(emulator, layout, history) {
    this.#emulator = emulator;
    this.#layout = layout;
    this.#history = history;
    const listenerOptions = { capture: true, passive: false };
    layout.container.addEventListener(
      "wheel",
      (event) => this.#handleWheel(event),
      listenerOptions,
    );
  }

  /** @param {number} deltaPx */
  scrollHorizontally(deltaPx) {
    this.#layout.panHorizontally(deltaPx);
  }

  /**
   * @param {number} deltaPx
   * @param {Point} point
   */
  scrollVertically(deltaPx, point) {
    const emulator = this.#emulator;
    const { rowHeight } = emulator;
    const totalPx = this.#remainderPx + this.#layout.panVertically(deltaPx);
    const rowCount = Math.trunc(totalPx / rowHeight);
    if (!Number.isFinite(rowCount)) return; // The emulator is disposed.
    this.#remainderPx = totalPx - rowCount * rowHeight;
    if (!rowCount) return;
    this.isSendingInput = true;
    if (this.#isWheelTracked) this.#sendWheelReports(rowCount, point);
    else if (emulator.buffer.active.type === "normal") this.#history.scrollByRows(rowCount);
    else
      emulator.input(
        getArrowKeySequence(emulator, rowCount < 0 ? "A" : "B").repeat(Math.abs(rowCount)),
      );
    this.isSendingInput = false;
  }

  get #isWheelTracked() {
    const { modes, options } = this.#emulator;
    return !options.disableStdin && !["none", "x10"].includes(modes.mouseTrackingMode);
  }

  /**
   * xterm.js encodes each event in the format that the program has selected.
   * @param {number} rowCount
   * @param {Point} point
   */
  #sendWheelReports(rowCount, { clientX, clientY }) {
    const deltaMode = WheelEvent.DOM_DELTA_LINE;
    const eventInit = { clientX, clientY, deltaMode, deltaY: Math.sign(rowCount) };
    for (let index = 0; index < Math.abs(rowCount); index += 1) {
      this.#emulator.rootElement.dispatchEvent(new WheelEvent("wheel", eventInit));
    }
  }

  /** @param {WheelEvent} event */
  #handleWheel(event) {
    if (this.isSendingInput) return;
    if (event.ctrlKey) return event.stopPropagation(); // The browser zooms.
    const { rowHeight, rows } = this.#emulator;
    const pixelsPerUnit = [1, rowHeight, rowHeight * rows][event.deltaMode];
    const [deltaX, deltaY] = event.shiftKey
      ? [event.deltaX || event.deltaY, 0]
      : [event.deltaX, event.deltaY];
    event.preventDefault();
    this.scrollHorizontally(deltaX * pixelsPerUnit);
    if (!this.#isWheelTracked) {
      event.stopPropagation();
      this.scrollVertically(deltaY * pixelsPerUnit, event);
    } else if (!this.#layout.panVertically(deltaY * pixelsPerUnit)) {
      // Otherwise xterm.js sends one report for the event, as a native terminal does.
      event.stopPropagation();
    }
  }
}
