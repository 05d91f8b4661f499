// xterm.js with the page's colors, and its geometry.

import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";
import { getElement } from "../dom.js";

/** @typedef {{clientX: number, clientY: number}} Point */
/** @typedef {{x: number, y: number}} Cell A zero-based column, and row of the buffer. */

export const DEFAULT_FONT_SIZE = matchMedia("(max-width: 600px)").matches ? 13 : 14;
export const SCROLLBACK_ROW_COUNT = 50_000;
const COLOR_NAMES = ["Black", "Red", "Green", "Yellow", "Blue", "Magenta", "Cyan", "White"];
const PALETTES = {
  dark: {
    normal: [
      "#232733",
      "#f07f86",
      "#8fd18a",
      "#e8c77d",
      "#7fb0f5",
      "#c99cf0",
      "#72cfd6",
      "#c3c8d4",
    ],
    bright: [
      "#727a8f",
      "#ff9ba1",
      "#aae5a5",
      "#f7dc9e",
      "#a0c6ff",
      "#dcb8fa",
      "#97e3e8",
      "#f4f6fa",
    ],
    selection: "#39486a",
  },
  light: {
    normal: [
      "#1d222c",
      "#b8232f",
      "#1a6e34",
      "#9a6700",
      "#1d5bc7",
      "#8340c4",
      "#12707a",
      "#d9dde5",
    ],
    bright: [
      "#666f80",
      "#d1343f",
      "#1f833f",
      "#805500",
      "#2f6fdc",
      "#9753d8",
      "#15808c",
      "#f6f7f9",
    ],
    selection: "#c5d8f7",
  },
};

/** @param {string} name */
function getCssVariable(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

function getThemeOptions() {
  const isLight = document.documentElement.dataset.theme === "light";
  const { normal, bright, selection } = PALETTES[isLight ? "light" : "dark"];
  /** @type {Record<string, string>} */
  const theme = {
    background: getCssVariable("--background"),
    foreground: getCssVariable("--text"),
    cursor: getCssVariable("--text"),
    cursorAccent: getCssVariable("--background"),
    selectionBackground: selection,
    selectionInactiveBackground: selection,
  };
  for (const [index, name] of COLOR_NAMES.entries()) {
    theme[name.toLowerCase()] = normal[index];
    theme[`bright${name}`] = bright[index];
  }
  // Agents select their colors for a dark background.
  return {
    theme,
    fontFamily: getCssVariable("--font-mono"),
    minimumContrastRatio: isLight ? 4.5 : 1,
  };
}

/**
 * @param {number} fraction
 * @param {number} cellCount
 */
function toCellIndex(fraction, cellCount) {
  return Math.max(0, Math.min(cellCount - 1, Math.floor(fraction * cellCount)));
}

export class Emulator extends Terminal {
  /**
   * @param {HTMLElement} container
   * @param {{writable: boolean}} options
   */
  constructor(container, { writable }) {
    super({
      allowProposedApi: true, // For the Unicode 11 widths and markers.
      cursorBlink: writable,
      disableStdin: !writable,
      fontSize: DEFAULT_FONT_SIZE,
      logLevel: "off", // Binary output would fill the console with parser errors.
      macOptionClickForcesSelection: true,
      scrollback: SCROLLBACK_ROW_COUNT,
      ...getThemeOptions(),
    });
    this.loadAddon(new Unicode11Addon());
    this.unicode.activeVersion = "11";
    this.open(container);
    this.rootElement = getElement(".xterm", container);
    this.screenElement = getElement(".xterm-screen", container);
  }

  applyTheme() {
    this.options = getThemeOptions();
  }

  get isScrolledBack() {
    const { viewportY, baseY } = this.buffer.active;
    return viewportY < baseY;
  }

  get rowHeight() {
    return this.screenElement.getBoundingClientRect().height / this.rows;
  }

  /** @param {number} rowIndex The buffer row to show at the top. */
  scrollToRow(rowIndex) {
    const targetIndex = Math.max(0, Math.min(this.buffer.active.baseY, rowIndex));
    this.scrollToLine(targetIndex);
    if (this.buffer.active.viewportY !== targetIndex) this.#resetScrollbar(targetIndex);
  }

  /** @param {{fontSize: number, lineHeight: number}} font */
  setFont({ fontSize, lineHeight }) {
    if (fontSize === this.options.fontSize && lineHeight === this.options.lineHeight) return;
    const { viewportY } = this.buffer.active;
    this.options = { fontSize, lineHeight };
    this.#measureScreen();
    this.#resetScrollbar(viewportY);
  }

  /** @param {number} rowCount */
  setScrollback(rowCount) {
    if (rowCount === this.options.scrollback) return;
    this.options.scrollback = rowCount;
    this.#resetScrollbar(this.buffer.active.viewportY);
  }

  /**
   * Resize the grid, and keep the top row of a scrolled-back view through the reflow.
   * @param {number} columns
   * @param {number} rows
   */
  resizeGrid(columns, rows) {
    if (columns === this.cols && rows === this.rows) return;
    const { viewportY, baseY, cursorY } = this.buffer.active;
    const marker = this.isScrolledBack ? this.registerMarker(viewportY - baseY - cursorY) : null;
    const [selection, selectedText] = [this.getSelectionPosition(), this.getSelection()];
    this.resize(columns, rows);
    // xterm.js clears the selection if the row count changes, as when the search bar opens.
    if (selection) this.selectRange(selection.start, selection.end);
    if (this.getSelection() !== selectedText) this.clearSelection(); // A reflow has moved the text.
    this.#measureScreen();
    this.#resetScrollbar(marker ? Math.max(0, marker.line) : this.buffer.active.baseY);
    marker?.dispose();
  }

  /**
   * Select from `start` up to, but excluding, `end`.
   * @param {Cell} start
   * @param {Cell} end
   */
  selectRange(start, end) {
    this.select(start.x, start.y, (end.y - start.y) * this.cols + end.x - start.x);
  }

  /**
   * @param {Point} point
   * @returns {Cell}
   */
  getCellAt({ clientX, clientY }) {
    const { left, top, width, height } = this.screenElement.getBoundingClientRect();
    return {
      x: toCellIndex((clientX - left) / width, this.cols),
      y: toCellIndex((clientY - top) / height, this.rows) + this.buffer.active.viewportY,
    };
  }

  /**
   * Off screen, xterm.js defers this except for a new font size, and its scrollbar would meanwhile
   * keep the last rows out of view.
   */
  #measureScreen() {
    const { fontSize = DEFAULT_FONT_SIZE } = this.options;
    this.options.fontSize = fontSize + 1;
    this.options.fontSize = fontSize;
  }

  /**
   * xterm.js scrolls relative to its scrollbar, which is stale after a reflow or a font change.
   * Only at the top do the two always agree.
   * @param {number} rowIndex
   */
  #resetScrollbar(rowIndex) {
    this.scrollLines(1);
    this.scrollLines(-Number.MAX_SAFE_INTEGER);
    this.scrollLines(rowIndex);
  }
}
