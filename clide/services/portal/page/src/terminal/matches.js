// Finds text in the buffer. xterm.js's search addon (0.16) highlights and counts only the oldest
// matches, stops updating during output, and takes quadratic time in a wrapped line.

/** @import { IBuffer } from "@xterm/xterm" */
/** @import { Cell } from "./emulator.js" */
/** @typedef {{start: Cell, end: Cell}} CellRange `end` is excluded. */

/**
 * A row and the rows that it wraps onto.
 * @typedef {object} Line
 * @property {string} text
 * @property {number} startRow
 * @property {number[]} rowOffsets The index in `text` at which each row starts.
 */

/**
 * Yield the lines that have a row from `startRow` up to, but excluding, `endRow`.
 * @param {IBuffer} buffer
 * @returns {Generator<Line>}
 */
export function* readLines(buffer, startRow = 0, endRow = buffer.length) {
  let y = startRow;
  while (y > 0 && buffer.getLine(y)?.isWrapped) y -= 1;
  while (y < endRow) {
    /** @type {Line} */
    const line = { text: "", startRow: y, rowOffsets: [] };
    do {
      line.rowOffsets.push(line.text.length);
      line.text += buffer.getLine(y)?.translateToString(true) ?? "";
      y += 1;
    } while (y < buffer.length && buffer.getLine(y)?.isWrapped);
    yield line;
  }
}

/**
 * Return a pattern for the literal `query`, which is case-sensitive only with an uppercase letter.
 * @param {string} query
 */
export function compileQuery(query) {
  const source = query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(source, query === query.toLowerCase() ? "giu" : "gu");
}

/**
 * Return the cell that holds `line.text[offset]`, and the column after it.
 * @param {IBuffer} buffer
 * @param {Line} line
 * @param {number} offset
 */
function locateCharacter(buffer, { startRow, rowOffsets }, offset) {
  const nextRowIndex = rowOffsets.findIndex((rowOffset) => rowOffset > offset);
  const rowIndex = (nextRowIndex < 0 ? rowOffsets.length : nextRowIndex) - 1;
  const y = startRow + rowIndex;
  const row = buffer.getLine(y);
  let [x, endX] = [0, 0];
  for (let cellOffset = rowOffsets[rowIndex]; cellOffset <= offset;) {
    const cell = row?.getCell(endX);
    [x, endX] = [endX, endX + (cell?.getWidth() || 1)];
    cellOffset += cell?.getChars().length || 1;
  }
  return { x, y, endX };
}

/**
 * @param {IBuffer} buffer
 * @param {Line} line
 * @param {RegExpExecArray} match
 * @returns {CellRange}
 */
function locateMatch(buffer, line, match) {
  const { x, y } = locateCharacter(buffer, line, match.index);
  const last = locateCharacter(buffer, line, match.index + match[0].length - 1);
  return { start: { x, y }, end: { x: last.endX, y: last.y } };
}

/**
 * Return the matches that have a cell in the `rowCount` rows from `startRow`.
 * @param {IBuffer} buffer
 * @param {RegExp} pattern
 * @param {number} startRow
 * @param {number} rowCount
 */
export function findMatchesInRows(buffer, pattern, startRow, rowCount) {
  const ranges = [];
  for (const line of readLines(buffer, startRow, startRow + rowCount)) {
    const startOffset = line.rowOffsets[startRow - line.startRow] ?? 0;
    const endOffset = line.rowOffsets[startRow + rowCount - line.startRow] ?? Infinity;
    for (const match of line.text.matchAll(pattern)) {
      if (match.index >= endOffset) break;
      if (match.index + match[0].length > startOffset)
        ranges.push(locateMatch(buffer, line, match));
    }
  }
  return ranges;
}

/** Every match in a buffer, oldest first. Valid until the buffer changes. */
export class MatchIndex {
  count = 0;
  #buffer;
  #pattern;
  /** @type {(Line & {firstIndex: number})[]} */
  #lines = [];

  /**
   * @param {IBuffer} buffer
   * @param {RegExp} pattern
   */
  constructor(buffer, pattern) {
    this.#buffer = buffer;
    this.#pattern = pattern;
    for (const line of readLines(buffer)) {
      const matchCount = line.text.match(pattern)?.length ?? 0;
      if (matchCount) this.#lines.push({ ...line, firstIndex: this.count });
      this.count += matchCount;
    }
  }

  /** @param {number} index Less than `count`. */
  getRange(index) {
    const line =
      this.#lines[this.#lines.filter(({ firstIndex }) => firstIndex <= index).length - 1];
    let remainingCount = index - line.firstIndex;
    for (const match of line.text.matchAll(this.#pattern)) {
      if (!remainingCount) return locateMatch(this.#buffer, line, match);
      remainingCount -= 1;
    }
    throw new RangeError(`index ${index} is not less than count ${this.count}`);
  }

  /**
   * Return the number of matches that start before `cell`.
   * @param {Cell} cell
   */
  countBefore({ x, y }) {
    const line = this.#lines.find(({ startRow, rowOffsets }) => y < startRow + rowOffsets.length);
    if (!line || y < line.startRow) return line?.firstIndex ?? this.count;
    const rowText = this.#buffer.getLine(y)?.translateToString(true, 0, x) ?? "";
    const offset = line.rowOffsets[y - line.startRow] + rowText.length;
    let count = line.firstIndex;
    for (const match of line.text.matchAll(this.#pattern)) {
      if (match.index >= offset) break;
      count += 1;
    }
    return count;
  }
}
