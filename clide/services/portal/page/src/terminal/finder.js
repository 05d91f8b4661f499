// Searches one terminal's buffer, once the whole history is loaded. The selection marks the current
// match, since xterm.js and the history keep it in position through output and snapshots.

import { createElement } from "../dom.js";
import { compileQuery, findMatchesInRows, MatchIndex } from "./matches.js";

/** @import { Emulator } from "./emulator.js" */
/** @import { TerminalHistory } from "./history.js" */
/** @import { TerminalLayout } from "./layout.js" */
/** @import { CellRange } from "./matches.js" */
/** @typedef {"newest" | "older" | "newer"} Direction */

/**
 * @typedef {object} Search
 * @property {string} query
 * @property {RegExp} pattern
 * @property {(status: string) => void} onStatus
 * @property {MatchIndex | null} index Null if the buffer has changed.
 */

const PENDING_STATUS = "Searching…";
const MIN_RECOUNT_DELAY_MS = 250;
// During output, recounts take at most about a tenth of the page's time.
const RECOUNT_DELAY_FACTOR = 10;

/**
 * @param {number} count
 * @param {number | null} selectedIndex
 */
function formatStatus(count, selectedIndex) {
  const total = count.toLocaleString("en");
  if (selectedIndex !== null) return `${(selectedIndex + 1).toLocaleString("en")} of ${total}`;
  return count === 1 ? "1 match" : `${count ? total : "No"} matches`;
}

export class Finder {
  #emulator;
  #history;
  #layout;
  #highlights = createElement("div.search-highlights");
  /** @type {Search | null} */
  #search = null;
  /** @type {number | undefined} */
  #recountTimer;
  #indexDurationMs = 0;

  /**
   * @param {Emulator} emulator
   * @param {TerminalHistory} history
   * @param {TerminalLayout} layout
   */
  constructor(emulator, history, layout) {
    this.#emulator = emulator;
    this.#history = history;
    this.#layout = layout;
    emulator.screenElement.append(this.#highlights);
    emulator.onRender(() => this.#drawHighlights());
    emulator.onSelectionChange(() => this.#scheduleRecount());
    const invalidateIndex = () => {
      if (this.#search) this.#search.index = null;
      this.#scheduleRecount();
    };
    emulator.onWriteParsed(invalidateIndex);
    emulator.onResize(invalidateIndex);
  }

  /**
   * Select a match of `query`.
   * @param {string} query
   * @param {Direction} direction Relative to the selection, or else to the rows in view. A new
   *   query starts at the newest match.
   * @param {(status: string) => void} onStatus Called with the match count, also when it changes.
   */
  async find(query, direction, onStatus) {
    if (query !== this.#search?.query || direction === "newest") this.clear();
    if (!query) return;
    const isNewSearch = !this.#search;
    this.#search ??= { query, pattern: compileQuery(query), onStatus, index: null };
    const search = this.#search;
    const index = await this.#loadIndex(search);
    if (!index) return;
    if (index.count) {
      const matchIndex = isNewSearch ? -1 : this.#findAdjacentIndex(index, direction);
      this.#selectMatch(index.getRange((matchIndex + index.count) % index.count));
    }
    this.#showResults(search, index);
  }

  clear() {
    if (this.#search) this.#emulator.clearSelection();
    this.#search = null;
    clearTimeout(this.#recountTimer);
    this.#recountTimer = undefined;
    this.#highlights.replaceChildren();
  }

  /**
   * Resolve to null if `search` has ended meanwhile.
   * @param {Search} search
   */
  async #loadIndex(search) {
    if (!this.#history.isComplete) search.onStatus(PENDING_STATUS);
    while (search === this.#search && !this.#history.isComplete) await this.#history.load();
    if (search !== this.#search) return null;
    if (!search.index) {
      const startTime = performance.now();
      search.index = new MatchIndex(this.#emulator.buffer.active, search.pattern);
      this.#indexDurationMs = performance.now() - startTime;
    }
    return search.index;
  }

  #scheduleRecount() {
    const search = this.#search;
    if (!search) return;
    const recountMatches = async () => {
      this.#recountTimer = undefined;
      const index = await this.#loadIndex(search);
      if (index) this.#showResults(search, index);
    };
    const delayMs = Math.max(MIN_RECOUNT_DELAY_MS, this.#indexDurationMs * RECOUNT_DELAY_FACTOR);
    this.#recountTimer ??= setTimeout(recountMatches, delayMs);
  }

  /**
   * @param {MatchIndex} index
   * @param {Direction} direction
   */
  #findAdjacentIndex(index, direction) {
    const { buffer, rows } = this.#emulator;
    const selection = this.#emulator.getSelectionPosition();
    const { viewportY } = buffer.active;
    if (direction === "newer") return index.countBefore(selection?.end ?? { x: 0, y: viewportY });
    return index.countBefore(selection?.start ?? { x: 0, y: viewportY + rows }) - 1;
  }

  /** @param {CellRange} range */
  #selectMatch({ start, end }) {
    const emulator = this.#emulator;
    const { viewportY } = emulator.buffer.active;
    emulator.selectRange(start, end);
    if (start.y < viewportY || end.y >= viewportY + emulator.rows)
      emulator.scrollToRow(start.y - Math.floor(emulator.rows / 2));
    this.#layout.revealCell(start);
  }

  /** @param {CellRange} range */
  #isSelected({ start }) {
    const selection = this.#emulator.getSelectionPosition();
    return start.x === selection?.start.x && start.y === selection.start.y;
  }

  /**
   * @param {Search} search
   * @param {MatchIndex} index
   */
  #showResults({ onStatus }, index) {
    const selection = this.#emulator.getSelectionPosition();
    const matchIndex = selection ? index.countBefore(selection.start) : index.count;
    const isSelected = matchIndex < index.count && this.#isSelected(index.getRange(matchIndex));
    onStatus(formatStatus(index.count, isSelected ? matchIndex : null));
    this.#drawHighlights();
  }

  #drawHighlights() {
    if (!this.#search || this.#history.isReplaying) return;
    const { buffer, cols, rows } = this.#emulator;
    const { viewportY } = buffer.active;
    this.#highlights.replaceChildren();
    for (const range of findMatchesInRows(buffer.active, this.#search.pattern, viewportY, rows)) {
      const { start, end } = range;
      for (let y = start.y; y <= end.y; y += 1) {
        const [startX, endX] = [y === start.y ? start.x : 0, y === end.y ? end.x : cols];
        const highlight = createElement(this.#isSelected(range) ? "mark.current" : "mark");
        Object.assign(highlight.style, {
          left: `${(100 * startX) / cols}%`,
          width: `${(100 * (endX - startX)) / cols}%`,
          top: `${(100 * (y - viewportY)) / rows}%`,
          height: `${100 / rows}%`,
        });
        this.#highlights.append(highlight);
      }
    }
  }
}
