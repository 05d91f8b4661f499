// Fits a grid, whose size the box decides, into this page: by a smaller font, then by panning.

import { createButton, createElement, setText } from "../dom.js";
import { DEFAULT_FONT_SIZE } from "./emulator.js";

/** @import { TerminalSize } from "../api-types.js" */
/** @import { Cell, Emulator } from "./emulator.js" */

const MIN_FONT_SIZE = 9;
const FONT_SIZE_STEP = 0.5;
const SCROLLBAR_WIDTH_PX = 10; // As in terminal.css.
const MIN_COLUMN_COUNT = 2;
// The time that the box has to apply a new viewport, before the sizes count as different.
const RESIZE_GRACE_PERIOD_MS = 500;

const measureContext = /** @type {CanvasRenderingContext2D} */ (
  createElement("canvas").getContext("2d")
);

/**
 * Return the size of a cell, as xterm.js would calculate it, and the `lineHeight` option for it.
 * @param {Emulator} emulator
 * @param {number} fontSize
 */
function measureCell(emulator, fontSize) {
  measureContext.font = `${fontSize}px ${emulator.options.fontFamily}`;
  const metrics = measureContext.measureText("_");
  const { fontBoundingBoxAscent: ascent, fontBoundingBoxDescent: descent } = metrics;
  const fontHeight = Math.ceil((ascent + descent) * devicePixelRatio);
  // Some fonts draw an underscore below their descent, where the next row's background covers it.
  const overhang = Math.max(0, metrics.actualBoundingBoxDescent - descent);
  const cellHeight = fontHeight + Math.ceil(overhang * devicePixelRatio);
  return {
    width: metrics.width,
    height: cellHeight / devicePixelRatio,
    lineHeight: (cellHeight + 0.5) / fontHeight, // xterm.js rounds the product down.
  };
}

/**
 * Return the largest grid that fits in `element`.
 * @param {Emulator} emulator
 * @param {HTMLElement} element
 * @param {number} fontSize
 * @returns {TerminalSize}
 */
function measureGrid(emulator, element, fontSize) {
  const { width, height } = element.getBoundingClientRect();
  const cell = measureCell(emulator, fontSize);
  return {
    columns: Math.max(MIN_COLUMN_COUNT, Math.floor((width - SCROLLBAR_WIDTH_PX) / cell.width)),
    rows: Math.max(1, Math.floor(height / cell.height)),
  };
}

export class TerminalLayout {
  #emulator;
  #frame;
  #notice;
  #noticeText = createElement("span");
  #resizeObserver;
  #isFollowingCursor = true;
  #isPannable = false;
  /** @type {number | undefined} */
  #graceTimer;

  /**
   * @param {Emulator} emulator
   * @param {object} options
   * @param {HTMLElement} options.frame Holds `container`, and gets the notice. Its size is the viewport.
   * @param {HTMLElement} options.container The emulator's parent, which pans.
   * @param {() => void} options.onViewportChange
   * @param {() => void} options.onFitClick
   */
  constructor(emulator, { frame, container, onViewportChange, onFitClick }) {
    this.#emulator = emulator;
    this.#frame = frame;
    this.container = container;
    this.#notice = createElement(
      "p.size-notice",
      { hidden: "" },
      this.#noticeText,
      !emulator.options.disableStdin &&
        createButton("button", {}, "Fit to this window", onFitClick),
    );
    frame.prepend(this.#notice);
    const { columns, rows } = this.measureViewport();
    this.resizeGrid({ columns, rows });

    this.#resizeObserver = new ResizeObserver(() => {
      onViewportChange();
      this.awaitResize();
    });
    this.#resizeObserver.observe(frame);
    container.addEventListener("scroll", () => this.#markCroppedEdges());
    emulator.onCursorMove(() => {
      // A full-screen program moves the cursor all over the screen as it draws.
      if (this.#isPannable && emulator.buffer.active.type === "normal") this.#revealCursor();
    });
  }

  /** Return the grid that fills this page's terminal area at the default font size. */
  measureViewport() {
    return measureGrid(this.#emulator, this.#frame, DEFAULT_FONT_SIZE);
  }

  /** @param {TerminalSize} size */
  resizeGrid({ columns, rows }) {
    this.#emulator.resizeGrid(columns, rows);
    this.#update();
  }

  /** Call after sending a viewport, so that no notice flashes before the box applies it. */
  awaitResize() {
    clearTimeout(this.#graceTimer);
    this.#graceTimer = setTimeout(() => {
      this.#graceTimer = undefined;
      this.#update();
    }, RESIZE_GRACE_PERIOD_MS);
    this.#update();
  }

  /** @param {number} deltaPx */
  panHorizontally(deltaPx) {
    if (this.#isPannable) this.container.scrollLeft += deltaPx;
  }

  /**
   * Return the part of `deltaPx` that is past the grid's edge.
   * @param {number} deltaPx
   */
  panVertically(deltaPx) {
    const { scrollTop, scrollHeight, clientHeight } = this.container;
    const roomPx = deltaPx < 0 ? scrollTop : scrollHeight - clientHeight - scrollTop;
    if (!this.#isPannable || !deltaPx || roomPx < 1) return deltaPx;
    const panPx = Math.sign(deltaPx) * Math.min(Math.abs(deltaPx), roomPx);
    this.container.scrollTop += panPx;
    this.#isFollowingCursor = deltaPx >= roomPx;
    return deltaPx - panPx;
  }

  followCursor() {
    this.#isFollowingCursor = true;
    if (this.#isPannable) this.#revealCursor();
  }

  /** @param {Cell} cell */
  revealCell({ x, y }) {
    const { cols, screenElement, buffer } = this.#emulator;
    this.#isFollowingCursor = false;
    this.#revealRow(y - buffer.active.viewportY);
    this.container.scrollLeft =
      (x * screenElement.offsetWidth) / cols - this.container.clientWidth / 2;
  }

  dispose() {
    clearTimeout(this.#graceTimer);
    this.#resizeObserver.disconnect();
  }

  #update() {
    const emulator = this.#emulator;
    const { columns, rows } = this.measureViewport();
    const isSameSize = columns === emulator.cols && rows === emulator.rows;
    if (isSameSize || this.#graceTimer === undefined) this.#notice.hidden = isSameSize;
    const subject = emulator.options.disableStdin ? "The owner's size" : "Sized for another screen";
    setText(this.#noticeText, `${subject}: ${emulator.cols}×${emulator.rows}`);
    this.container.classList.toggle("pannable", !this.#notice.hidden);
    this.#setFontSize(this.#notice.hidden ? DEFAULT_FONT_SIZE : this.#findFittingFontSize());
    this.#isPannable = !isSameSize;
    if (isSameSize) this.container.scrollTo(0, 0);
    else this.#revealCursor();
    this.#markCroppedEdges();
  }

  #findFittingFontSize() {
    const emulator = this.#emulator;
    for (let fontSize = DEFAULT_FONT_SIZE; fontSize > MIN_FONT_SIZE; fontSize -= FONT_SIZE_STEP) {
      const { columns, rows } = measureGrid(emulator, this.container, fontSize);
      if (columns >= emulator.cols && rows >= emulator.rows) return fontSize;
    }
    return MIN_FONT_SIZE;
  }

  /** @param {number} fontSize */
  #setFontSize(fontSize) {
    const { lineHeight } = measureCell(this.#emulator, fontSize);
    this.#emulator.setFont({ fontSize, lineHeight });
  }

  #revealCursor() {
    const { isScrolledBack, buffer } = this.#emulator;
    if (this.#isFollowingCursor && !isScrolledBack) this.#revealRow(buffer.active.cursorY);
  }

  /** @param {number} rowIndex Relative to the first row in view. */
  #revealRow(rowIndex) {
    const { rowHeight } = this.#emulator;
    const { scrollTop, clientHeight } = this.container;
    const minScrollTop = Math.ceil((rowIndex + 1) * rowHeight - clientHeight);
    this.container.scrollTop = Math.max(minScrollTop, Math.min(scrollTop, rowIndex * rowHeight));
  }

  #markCroppedEdges() {
    const visible = this.container.getBoundingClientRect();
    const grid = this.#emulator.screenElement.getBoundingClientRect();
    const croppedPxByEdge = {
      left: visible.left - grid.left,
      right: grid.right - visible.right,
      top: visible.top - grid.top,
      bottom: grid.bottom - visible.bottom,
    };
    this.#frame.dataset.croppedEdges = Object.entries(croppedPxByEdge)
      .filter(([, croppedPx]) => croppedPx > 1 && !this.#notice.hidden)
      .map(([edge]) => edge)
      .join(" ");
  }
}
