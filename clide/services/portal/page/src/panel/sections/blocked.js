import { createElement, setText } from "../../dom.js";
import { createPostButton } from "../actions.js";
import { formatAge, formatCount, joinMetadata, sumNumbers } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { escapeNonAscii, renderEntry, renderHostName, sanitizeLine } from "../untrusted-text.js";

/** @import { BlockedItem } from "../../api-types.js" */
/** @import { Actions } from "../actions.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { PanelContext, Section } from "./index.js" */

// The row already shows these: by its Allow button, or by naming the deny entry.
const IMPLIED_REASONS = ["not listed", "removed"];

/** @param {BlockedItem} item */
export const getBlockedKey = ({ id, entry, note, reason }) =>
  JSON.stringify([id, entry, note, reason]);

/**
 * @param {BlockedItem[]} items Newest first.
 * @param {number} now
 */
export function formatDenials(items, now) {
  const totalCount = sumNumbers(items.map(({ count }) => count));
  const repeatText = totalCount > 1 && formatCount(totalCount, "time");
  return joinMetadata(`Blocked ${formatAge(now - items[0].last_seen)}`, repeatText);
}

/** @param {BlockedItem} item */
function formatProtocol({ protocol, port }) {
  if (protocol === "dns") return "DNS lookup";
  return escapeNonAscii(protocol).toUpperCase() + (port ? ` port ${port}` : "");
}

/** @param {BlockedItem} item */
function renderNote({ entry, note }) {
  if (!note) return null;
  if (entry) return createElement("p.caution", {}, `Caution: ${sanitizeLine(note)}`);
  return createElement("p.muted", {}, `No Allow: ${sanitizeLine(note)}`);
}

/**
 * Return what was denied, as far as the row's heading does not show it.
 * @param {BlockedItem} item
 */
function renderRequestLine({ name, method, path, entry }) {
  // The entry may be a preset, or be for a different host than the request's.
  const host = entry && !entry.startsWith(name) ? name : "";
  if (!method) return entry?.startsWith("@") && createElement("p.path", {}, escapeNonAscii(host));
  if (entry?.startsWith(`${method}:`)) return null;
  return createElement(
    "p.path",
    {},
    `${escapeNonAscii(method)} ${escapeNonAscii(host + (path ?? ""))}`,
  );
}

/**
 * @param {BlockedItem} item
 * @param {Actions} actions
 * @returns {Row<BlockedItem>}
 */
export function createBlockedRow(item, actions) {
  const { id, name, reason, field, entry } = item;
  const metadata = createElement("p.metadata");
  const allowButtons = entry ? actions.createAllowButtons("api/allow", entry) : [];
  const dismissButton = createPostButton({
    label: "Dismiss",
    subject: entry ?? name,
    path: "api/dismiss",
    body: { id },
  });
  const node = createElement(
    entry ? "li.allowable" : "li.not-allowable",
    {},
    // The heading is exactly the entry that Allow grants.
    entry ? renderEntry(entry) : renderHostName(name || "(unnamed)"),
    renderRequestLine(item),
    metadata,
    !IMPLIED_REASONS.includes(reason) &&
      createElement("p.muted", {}, `Reason: ${sanitizeLine(reason)}`),
    field && createElement("p.path", {}, `Field: ${escapeNonAscii(field)}`),
    renderNote(item),
    actions.createButtonGroup(...allowButtons, dismissButton),
  );
  return {
    node,
    update: (latestItem, { now }) =>
      setText(metadata, joinMetadata(formatDenials([latestItem], now), formatProtocol(item))),
  };
}

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createBlockedSection({ actions }) {
  const list = createKeyedList({
    createRow: (item) => createBlockedRow(item, actions),
    getKey: getBlockedKey,
    placeholder: ["Nothing to decide. Denied names appear here."],
    maxRowCount: 5,
  });
  return {
    title: "Blocked",
    isInitiallyOpen: true,
    children: [list.node],
    render(state) {
      // A requested host is shown once, under Requests.
      const items = state.blocked.filter(({ request_id: requestId }) => !requestId);
      list.render(items, state);
      return items.length ? { text: `${items.length}`, severity: "warning" } : null;
    },
  };
}
