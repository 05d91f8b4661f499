// Replays snapshots without moving the reader, and loads the history that a snapshot omitted.

import { getElement } from "../dom.js";
import { SCROLLBACK_ROW_COUNT } from "./emulator.js";
import { createScrollAnchor, findAnchorRow } from "./scroll-anchor.js";

/** @import { IBufferRange } from "@xterm/xterm" */
/** @import { Emulator } from "./emulator.js" */
/** @import { ScrollAnchor } from "./scroll-anchor.js" */

/**
 * @typedef {object} SavedPosition
 * @property {ScrollAnchor} anchor
 * @property {number} viewportY
 * @property {number} columns
 * @property {IBufferRange | undefined} selection
 */

const PREFETCH_DISTANCE_ROWS = 300;
// A row takes 12 bytes for each column, so a full scrollback takes about 100 MB.
const BACKGROUND_SCROLLBACK_ROW_COUNT = 2000;

export class TerminalHistory {
  /** True while the emulator parses a snapshot, whose output is not new. */
  isReplaying = false;
  #emulator;
  #requestHistory;
  #hasOmittedLines = true;
  #isRequestPending = false;
  #isMouseDown = false;
  /** @type {(() => void)[]} */
  #loadCallbacks = [];
  /** @type {SavedPosition | null} */
  #savedPosition = null;
  /** The distance that the user has scrolled while the rows were frozen. */
  #deferredRowCount = 0;
  /** @type {HTMLElement | null} */
  #frozenRows = null;

  /**
   * @param {Emulator} emulator
   * @param {() => void} requestHistory
   */
  constructor(emulator, requestHistory) {
    this.#emulator = emulator;
    this.#requestHistory = requestHistory;
    emulator.onScroll((rowIndex) => {
      // Deferred, because one scroll can pass through the top.
      if (rowIndex <= PREFETCH_DISTANCE_ROWS && emulator.isScrolledBack)
        queueMicrotask(() => this.#prefetchNearTop());
    });
    emulator.onWriteParsed(() => this.#detectTrimmedRows());
    emulator.onResize(() => this.#detectTrimmedRows());
    // A snapshot would end the drag of a selection or of the scrollbar.
    const handleMouseUp = () => {
      this.#isMouseDown = false;
      this.#prefetchNearTop();
    };
    /** @param {PointerEvent} event */
    const handlePointerDown = ({ pointerType, button }) => {
      if (pointerType === "touch" || button !== 0) return;
      this.#isMouseDown = true;
      addEventListener("pointerup", handleMouseUp, { once: true, capture: true });
    };
    emulator.rootElement.addEventListener("pointerdown", handlePointerDown, true);
  }

  /** False while the active buffer lacks lines that the box has. */
  get isComplete() {
    if (this.isReplaying) return false;
    const isAlternateScreen = this.#emulator.buffer.active.type === "alternate";
    return !this.#hasOmittedLines || isAlternateScreen || this.#isScrollbackFull;
  }

  /**
   * A background tab drops its older rows, unless it is scrolled back. They load again on demand.
   * @param {boolean} isInBackground
   */
  setBackground(isInBackground) {
    const canTrim = isInBackground && !this.#emulator.isScrolledBack && !this.#savedPosition;
    this.#emulator.setScrollback(canTrim ? BACKGROUND_SCROLLBACK_ROW_COUNT : SCROLLBACK_ROW_COUNT);
    this.#detectTrimmedRows();
  }

  /** Resolve once `isComplete` is true. */
  async load() {
    if (this.isComplete) return;
    if (!this.isReplaying) this.#sendRequest();
    await new Promise((resolve) => this.#loadCallbacks.push(() => resolve(null)));
  }

  /** @param {number} rowCount Negative for older rows. */
  scrollByRows(rowCount) {
    if (this.isReplaying || this.#savedPosition) this.#deferredRowCount += rowCount;
    else this.#emulator.scrollToRow(this.#emulator.buffer.active.viewportY + rowCount);
  }

  scrollToPrompt() {
    const wasWaitingForHistory = this.#savedPosition && !this.isReplaying;
    this.#savedPosition = null;
    this.#deferredRowCount = 0;
    this.#emulator.scrollToRow(Infinity);
    if (wasWaitingForHistory) this.#unfreezeRows();
  }

  /** @param {boolean} hasOmittedLines */
  startReplay(hasOmittedLines) {
    const emulator = this.#emulator;
    if (emulator.isScrolledBack && !this.isReplaying) {
      this.#savedPosition ??= {
        anchor: createScrollAnchor(emulator.buffer.active),
        viewportY: emulator.buffer.active.viewportY,
        columns: emulator.cols,
        selection: emulator.getSelectionPosition(),
      };
    }
    this.isReplaying = true;
    this.#hasOmittedLines = hasOmittedLines;
    this.#freezeRows();
  }

  endReplay() {
    this.isReplaying = false;
    this.#isRequestPending = false;
    if (!this.isComplete && (this.#savedPosition || this.#loadCallbacks.length)) {
      this.#sendRequest();
      if (this.#savedPosition) return; // The rows stay frozen until the next snapshot.
    }
    this.#restorePosition();
    this.#unfreezeRows();
    if (this.isComplete) for (const callback of this.#loadCallbacks.splice(0)) callback();
  }

  get #isScrollbackFull() {
    const { buffer, options } = this.#emulator;
    return buffer.normal.baseY === options.scrollback;
  }

  /** The box may still have the trimmed rows, which fit again in a wider grid or an active tab. */
  #detectTrimmedRows() {
    if (!this.isReplaying && this.#isScrollbackFull) this.#hasOmittedLines = true;
  }

  #sendRequest() {
    if (!this.#isRequestPending) this.#requestHistory();
    this.#isRequestPending = true;
  }

  #prefetchNearTop() {
    const { isScrolledBack, buffer } = this.#emulator;
    if (!isScrolledBack || buffer.active.viewportY > PREFETCH_DISTANCE_ROWS) return;
    if (!this.isComplete && !this.isReplaying && !this.#isMouseDown) this.#sendRequest();
  }

  #restorePosition() {
    const [emulator, position] = [this.#emulator, this.#savedPosition];
    const buffer = emulator.buffer.active;
    const topRow = position ? findAnchorRow(buffer, position.anchor) : buffer.baseY;
    emulator.scrollToRow(topRow + this.#deferredRowCount);
    this.#savedPosition = null;
    this.#deferredRowCount = 0;
    if (!position?.selection || position.columns !== emulator.cols) return;
    const [start, end] = [position.selection.start, position.selection.end].map(({ x, y }) => ({
      x,
      y: y + topRow - position.viewportY,
    }));
    if (buffer.type === "normal" && start.y >= 0) emulator.selectRange(start, end);
  }

  /** Show a copy of the rows, since xterm.js renders each intermediate state of a replay. */
  #freezeRows() {
    if (this.#frozenRows) return;
    const { rootElement, screenElement, options } = this.#emulator;
    const rows = getElement(".xterm-rows", screenElement);
    this.#frozenRows = /** @type {HTMLElement} */ (rows.cloneNode(true));
    this.#frozenRows.classList.add("frozen-rows");
    this.#frozenRows.style.fontSize = `${options.fontSize}px`;
    rootElement.append(this.#frozenRows);
    rootElement.classList.add("replaying");
  }

  #unfreezeRows() {
    const emulator = this.#emulator;
    emulator.refresh(0, emulator.rows - 1);
    // Runs after that refresh, in the same frame.
    requestAnimationFrame(() => {
      if (this.isReplaying || this.#savedPosition) return;
      this.#frozenRows?.remove();
      this.#frozenRows = null;
      emulator.rootElement.classList.remove("replaying");
    });
  }
}
