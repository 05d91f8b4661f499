// Sanitizes and renders text from the agent, so that it cannot hide, reorder or spoof other text.

import { createElement } from "../dom.js";
import { formatCount } from "./format.js";

// Control characters, bidi marks and other characters that render as nothing or as a blank.
const INVISIBLE_PATTERN = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]/gu;
const EXCESS_COMBINING_MARKS_PATTERN = /(\p{M}{3})\p{M}+/gu;
// Splits an allowlist entry into prefix, host and suffix.
const ENTRY_PATTERN =
  /^(!?(?:[A-Z][^:]*:|(?:passthrough|repo):(?!\d+(?:\/udp)?$))?(?:https?:\/\/)?)(\[[^\]]*\]|[\da-f]*:[\da-f]*:[\da-f:.]*|[^:/]*)(.*)$/;
// The last two labels, or three for a suffix such as co.uk.
const REGISTERED_DOMAIN_PATTERN =
  /(?<=^|\.)[^.]+\.(?:(?:ac|com?|edu|gov|net|org)\.[a-z]{2}|[^.]*[a-z][^.]*)$/;
const MAX_PATCH_LINE_COUNT = 2000;
/** @type {Partial<Record<string, string>>} */
const PATCH_LINE_CLASSES = { "+": "success", "-": "error", "@": "muted" };

/** @param {string} character */
const escapeCodePoint = (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`;

/** @param {string} text */
function escapeInvisible(text) {
  return text
    .replace(INVISIBLE_PATTERN, escapeCodePoint)
    .replace(/[\p{Zl}\p{Zp}]/gu, escapeCodePoint)
    .replace(EXCESS_COMBINING_MARKS_PATTERN, "$1");
}

/**
 * Collapse whitespace in `text` to make one line, and escape invisible characters.
 * @param {string} text
 */
export function sanitizeLine(text) {
  return escapeInvisible(text.replace(/[\t\n\r\p{Z}]+/gu, " "));
}

/**
 * Split `text` into lines, and escape invisible characters other than tabs.
 * @param {string} text
 */
export function sanitizeLines(text) {
  const lines = text.replace(/\n$/, "").split("\n");
  return lines.map((line) => line.split("\t").map(escapeInvisible).join("\t"));
}

/**
 * For host names and URL paths. They are sent as ASCII, so any other character may be a homoglyph.
 * @param {string} text
 */
export function escapeNonAscii(text) {
  return text.replace(/[^\x21-\x7e]/gu, escapeCodePoint);
}

/**
 * Let `path` wrap after its slashes.
 * @param {string} path
 */
function addBreakOpportunities(path) {
  return path
    .split(/(?<=\/)/)
    .flatMap((segment, index) => [index > 0 && createElement("wbr"), segment]);
}

/** @param {string} text */
const renderAffix = (text) =>
  text && createElement("span.muted", {}, ...addBreakOpportunities(escapeNonAscii(text)));

/**
 * Render all of `host`, with the part that identifies its owner in bold.
 * @param {string} host
 */
export function renderHostName(host, prefix = "", suffix = "") {
  const name = escapeNonAscii(host);
  // The owner of a repository is in its path, not in the forge's domain.
  const ownerIndex = prefix.endsWith("repo:")
    ? name.indexOf("/") + 1
    : Math.max(0, name.search(REGISTERED_DOMAIN_PATTERN));
  return createElement(
    "span.name",
    { translate: "no" },
    renderAffix(prefix),
    name.slice(0, ownerIndex),
    createElement("b", {}, name.slice(ownerIndex)),
    renderAffix(suffix),
  );
}

/** @param {string} entry An allowlist entry. */
export function renderEntry(entry) {
  const [, prefix = "", host = entry, suffix = ""] =
    ENTRY_PATTERN.exec(escapeNonAscii(entry)) ?? [];
  return prefix.endsWith("repo:")
    ? renderHostName(host + suffix, prefix)
    : renderHostName(host, prefix, suffix);
}

/** @param {{name: string, kind?: string}} file */
export function renderFileName({ name, kind }) {
  return createElement(
    "span.name",
    { translate: "no" },
    ...addBreakOpportunities(sanitizeLine(name)),
    kind === "folder" && "/",
  );
}

/** @param {string} text */
export function renderAgentQuote(text) {
  const caption = createElement("figcaption", {}, "The agent says");
  return createElement(
    "figure.quote",
    {},
    caption,
    createElement("blockquote", {}, sanitizeLine(text)),
  );
}

/**
 * Whether every line of content in `patch` ends with CRLF, so that none differs only in that.
 * @param {string} patch
 */
function hasOnlyCrlfEndings(patch) {
  const hunksIndex = patch.search(/^@@ /m);
  // A line before "\ No newline at end of file" has no ending.
  return hunksIndex >= 0 && !/\n[ +-][^\n]*(?<!\r)\n(?!\\)/.test(patch.slice(hunksIndex));
}

/**
 * @param {string} line
 * @param {boolean} shouldMarkCrlf
 */
function renderPatchLine(line, shouldMarkCrlf) {
  const [text] = sanitizeLines(line.replace(/\r$/, ""));
  const marker =
    shouldMarkCrlf && line.endsWith("\r") && createElement("span.line-ending", {}, "CRLF");
  return createElement("span", { class: PATCH_LINE_CLASSES[line[0]] ?? "" }, text, marker, "\n");
}

/** @param {string} patch */
export function renderPatch(patch) {
  const lines = patch.replace(/\n$/, "").split("\n");
  const shouldMarkCrlf = !hasOnlyCrlfEndings(patch);
  const lineElements = lines
    .slice(0, MAX_PATCH_LINE_COUNT)
    .map((line) => renderPatchLine(line, shouldMarkCrlf));
  const omittedCount = lines.length - MAX_PATCH_LINE_COUNT;
  const truncationNote =
    omittedCount > 0 && `${formatCount(omittedCount, "more line")}; clide diff shows all.`;
  const crlfNote =
    !shouldMarkCrlf &&
    /\r\n/.test(patch) &&
    createElement("span.line-ending", {}, "All lines end with CRLF");
  return createElement("pre.patch", { translate: "no" }, ...lineElements, crlfNote, truncationNote);
}
