// Identifies a scroll position by its text, because a snapshot renumbers the buffer's rows.

/** @import { IBuffer } from "@xterm/xterm" */

/**
 * A line is a row and the rows that it wraps onto.
 * @typedef {object} ScrollAnchor
 * @property {string[]} lineTexts The first lines in view.
 * @property {number} lineCountToEnd The number of lines from the first in view to the buffer's end.
 * @property {number} rowOffset The number of rows of the first line that are above the view.
 */

const ANCHOR_LINE_COUNT = 8;

/**
 * Return the index of each line's first row.
 * @param {IBuffer} buffer
 */
function listLineStarts(buffer) {
  const rowIndexes = [0];
  for (let y = 1; y < buffer.length; y += 1) if (!buffer.getLine(y)?.isWrapped) rowIndexes.push(y);
  return rowIndexes;
}

/**
 * Omits spaces, which a wrap at another width can add or remove.
 * @param {IBuffer} buffer
 * @param {number[]} lineStarts
 * @param {number} lineIndex
 */
function readLineText(buffer, lineStarts, lineIndex) {
  let text = "";
  for (let y = lineStarts[lineIndex]; y < (lineStarts[lineIndex + 1] ?? buffer.length); y += 1) {
    text += buffer.getLine(y)?.translateToString(true);
  }
  return text.replaceAll(" ", "");
}

/**
 * @param {IBuffer} buffer
 * @returns {ScrollAnchor}
 */
export function createScrollAnchor(buffer) {
  const lineStarts = listLineStarts(buffer);
  const firstIndex = lineStarts.filter((y) => y <= buffer.viewportY).length - 1;
  // Rows of the screen can still change, so only lines that start in the scrollback count.
  const lineTexts = lineStarts
    .slice(firstIndex, firstIndex + ANCHOR_LINE_COUNT)
    .filter((y) => y < buffer.baseY)
    .map((_, offset) => readLineText(buffer, lineStarts, firstIndex + offset));
  return {
    lineTexts,
    lineCountToEnd: lineStarts.length - firstIndex,
    rowOffset: buffer.viewportY - lineStarts[firstIndex],
  };
}

/**
 * Return the row of the text nearest to the anchor's distance from the end, preferring older rows,
 * as output may have been appended. Without a match, return the row at that distance.
 * @param {IBuffer} buffer
 * @param {ScrollAnchor} anchor
 */
export function findAnchorRow(buffer, { lineTexts, lineCountToEnd, rowOffset }) {
  const lineStarts = listLineStarts(buffer);
  const expectedIndex = Math.max(0, lineStarts.length - lineCountToEnd);
  /** @param {number} index */
  const isMatch = (index) =>
    lineTexts.every((text, offset) => text === readLineText(buffer, lineStarts, index + offset));
  const indexes = [...lineStarts.keys()];
  const matchIndex =
    indexes
      .slice(0, expectedIndex + 1)
      .reverse()
      .find(isMatch) ?? indexes.slice(expectedIndex + 1).find(isMatch);
  return lineStarts[matchIndex ?? expectedIndex] + rowOffset;
}
