// Reads a link's text from the buffer. A program that wraps its own output sets no wrap flag, so a
// URL at the end of such a row may be incomplete.

/** @import { IBuffer } from "@xterm/xterm" */
/** @import { Cell } from "./emulator.js" */

// Excludes brackets, typographic quotes, the em dash, the ellipsis, box drawing and CJK punctuation.
const EXCLUDED_CHARACTERS = String.raw`\s"<>\\^\x60{}()[\]\xab\xbb\u2014\u2018-\u201f\u2026\u2500-\u259f\u3000-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff1f`;
// An apostrophe is valid in a URL, except where it ends an item of a list, as in 'a','b'.
const CHARACTER = `(?:(?!'[,:]')[^${EXCLUDED_CHARACTERS}])`;
const FINAL_CHARACTER = `[^${EXCLUDED_CHARACTERS}.,:;!?'*]`;
const BRACKET_PAIR = String.raw`\(${CHARACTER}*\)|\[${CHARACTER}*\]`;
export const URL_PATTERN = new RegExp(
  `https?://(?:${CHARACTER}|${BRACKET_PAIR})*(?:${FINAL_CHARACTER}|${BRACKET_PAIR})`,
  "i",
);
// A margin is indentation, padding or a box's border.
const LEFT_MARGIN_PATTERN = /^[\s│┃║]+/;
const RIGHT_MARGIN_PATTERN = /(?<![\s│┃║])[\s│┃║]+$/;
const MAX_RIGHT_MARGIN_WIDTH = 4;
const MAX_LINK_ROW_COUNT = 500;

/**
 * Return the text of row `y`, with its trailing spaces.
 * @param {IBuffer} buffer
 * @param {number} y
 * @param {number} [startColumn]
 * @param {number} [endColumn]
 */
function readRow(buffer, y, startColumn, endColumn) {
  const [row, nextRow] = [buffer.getLine(y), buffer.getLine(y + 1)];
  const text = row?.translateToString(false, startColumn, endColumn) ?? "";
  // A wide character that wraps leaves the last cell empty.
  const hasEmptyCell = nextRow?.isWrapped && nextRow.getCell(0)?.getWidth() === 2;
  return hasEmptyCell && endColumn === undefined ? text.replace(/ $/, "") : text;
}

/** @param {string} text */
const stripMargins = (text) =>
  text.replace(LEFT_MARGIN_PATTERN, "").replace(RIGHT_MARGIN_PATTERN, "");

/**
 * @param {IBuffer} buffer
 * @param {number} y
 */
const isRowOneWord = (buffer, y) => /^\S+$/.test(stripMargins(readRow(buffer, y)));

/**
 * Return whether the text of row `y` ends at the terminal's edge, at a box's border, or in the same
 * column as a next row that is one word.
 * @param {IBuffer} buffer
 * @param {number} y
 */
function isRowFull(buffer, y) {
  /** @param {number} rowIndex */
  const getMargin = (rowIndex) => RIGHT_MARGIN_PATTERN.exec(readRow(buffer, rowIndex))?.[0] ?? "";
  const margin = getMargin(y);
  return (
    margin.search(/\S|$/) <= MAX_RIGHT_MARGIN_WIDTH ||
    (isRowOneWord(buffer, y + 1) && getMargin(y + 1) === margin)
  );
}

/**
 * Return whether row `y` ends in a separator after which the next row's first word would not fit.
 * @param {IBuffer} buffer
 * @param {number} y
 */
function isBrokenAtSeparator(buffer, y) {
  const margin = /[-/?&=](\s*)$/.exec(readRow(buffer, y))?.[1];
  const [nextWord] = stripMargins(readRow(buffer, y + 1)).split(" ");
  return margin !== undefined && nextWord.length > margin.length && !URL_PATTERN.test(nextWord);
}

/**
 * Return the URL that results from appending the rows after `lastY` to `text`.
 * @param {IBuffer} buffer
 * @param {string} text The address so far.
 * @param {number} lastY The row in which `text` ends.
 */
function joinFollowingRows(buffer, text, lastY) {
  const width = readRow(buffer, lastY).replace(RIGHT_MARGIN_PATTERN, "").length;
  let joinedText = text;
  for (let y = lastY + 1; y < lastY + MAX_LINK_ROW_COUNT; y += 1) {
    const rowText = readRow(buffer, y).replace(RIGHT_MARGIN_PATTERN, "");
    const [word, ...otherWords] = stripMargins(rowText).split(" ");
    if (/^https?:\/\//i.test(word) && !joinedText.endsWith("=")) break;
    joinedText += word;
    if (otherWords.length || rowText.length < width) break;
  }
  return URL_PATTERN.exec(joinedText)?.[0];
}

/**
 * Read the URL at `start` along the wrap flags. If it may be incomplete, `joinedUrl` is a guess at
 * the whole.
 * @param {IBuffer} buffer
 * @param {Cell} start
 * @returns {{url: string, mayBeIncomplete: boolean, joinedUrl?: string, isJoinLikely?: boolean} | null}
 */
export function readPlainUrl(buffer, start) {
  let y = start.y;
  let text = readRow(buffer, y, start.x);
  while (buffer.getLine(y + 1)?.isWrapped && !/\s/.test(text) && y < start.y + MAX_LINK_ROW_COUNT) {
    y += 1;
    text += readRow(buffer, y);
  }
  const match = URL_PATTERN.exec(text);
  if (match?.index !== 0) return null;
  const [url, word] = [match[0], stripMargins(text)];
  if (/^(…|\.\.\.)/.test(text.slice(url.length))) return { url, mayBeIncomplete: true };
  const isNextRowBlank = y + 1 < buffer.length && !stripMargins(readRow(buffer, y + 1));
  // A space before a true wrap ends the URL.
  const isEnded = /\s/.test(word) || (buffer.getLine(y + 1)?.isWrapped && /\s/.test(text));
  const mayBeBroken = isRowFull(buffer, y) || isBrokenAtSeparator(buffer, y);
  if (isEnded || isNextRowBlank || !mayBeBroken) return { url, mayBeIncomplete: false };
  const joinedUrl = joinFollowingRows(buffer, word, y);
  if (joinedUrl === url) {
    // The next row does not continue it, but a pager can crop it at the edge or the last row.
    return { url, mayBeIncomplete: text === url || y + 1 >= buffer.length };
  }
  return { url, mayBeIncomplete: true, joinedUrl, isJoinLikely: isRowOneWord(buffer, y + 1) };
}

/**
 * Return whether the cells from `start` to `endColumn` are part of a text that spells out `url`.
 * @param {IBuffer} buffer
 * @param {string} url
 * @param {Cell} start
 * @param {number} endColumn
 */
export function isUrlDisplayed(buffer, url, { x, y }, endColumn) {
  const fragment = readRow(buffer, y, x, endColumn);
  let before = readRow(buffer, y, 0, x).replace(LEFT_MARGIN_PATTERN, "");
  let after = readRow(buffer, y, endColumn).replace(RIGHT_MARGIN_PATTERN, "");
  const maxRowCount = Math.min(url.length, MAX_LINK_ROW_COUNT);
  for (let row = y - 1; row >= Math.max(0, y - maxRowCount) && isRowFull(buffer, row); row -= 1) {
    before = stripMargins(readRow(buffer, row)) + before;
  }
  for (let row = y; row < y + maxRowCount && isRowFull(buffer, row); row += 1) {
    after += stripMargins(readRow(buffer, row + 1));
  }
  // An occurrence in this slice contains all of `fragment`.
  const contextLength = url.length - fragment.length;
  const context =
    before.slice(Math.max(0, before.length - contextLength)) +
    fragment +
    after.slice(0, contextLength);
  return contextLength >= 0 && context.includes(url);
}
