// The card over the terminal that shows one request and one blocked name while the panel is closed.

import { createButton, createElement, createIcon, setText } from "../dom.js";
import { renderAndMarkMovedButtons, unlockLayout } from "./click-guard.js";
import { countDeferredRows, createKeyedList } from "./keyed-list.js";
import { createBlockedRow, getBlockedKey } from "./sections/blocked.js";
import { createRequestRow, getRequestKey } from "./sections/requests.js";

/** @import { AccessRequest, BlockedItem, PanelState } from "../api-types.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Row } from "./keyed-list.js" */
/** @import { PanelLayout } from "./layout.js" */
/** @typedef {{kind: "request", key: string, item: AccessRequest}} PendingRequest */
/** @typedef {{kind: "blocked", key: string, item: BlockedItem}} PendingBlock */
/** @typedef {PendingRequest | PendingBlock} PendingItem */

const MAX_BLOCKED_AGE_SECONDS = 300;

/**
 * Return the requests and blocked names that have an Allow button.
 * @param {PanelState} state
 */
export function getPendingItems({ requests, blocked }) {
  /** @type {PendingItem[]} */
  const pendingItems = requests.map((item) => ({
    kind: "request",
    key: getRequestKey(item),
    item,
  }));
  for (const item of blocked) {
    if (!item.entry || item.request_id) continue;
    pendingItems.push({ kind: "blocked", key: getBlockedKey(item), item });
  }
  return pendingItems;
}

/**
 * @param {PendingItem} pending
 * @param {Actions} actions
 * @returns {Row<PendingItem>}
 */
function createPendingRow(pending, actions) {
  if (pending.kind === "request") {
    const { node, update } = createRequestRow(pending.item, actions);
    return { node, update: ({ kind, item }, state) => kind === "request" && update?.(item, state) };
  }
  const { node, update } = createBlockedRow(pending.item, actions);
  return { node, update: ({ kind, item }, state) => kind === "blocked" && update?.(item, state) };
}

/**
 * @param {HTMLElement} container
 * @param {{actions: Actions, layout: PanelLayout}} options
 * @returns {(state: PanelState) => void} Renders the notice.
 */
export function mountNotice(container, { actions, layout }) {
  const list = createKeyedList({
    createRow: (/** @type {PendingItem} */ pending) => createPendingRow(pending, actions),
    getKey: ({ key }) => key,
  });
  const openPanelButton = createButton("button.borderless", {}, "", layout.openAndFocus);
  const hideButton = createButton(
    "button.icon-button",
    { "aria-label": "Hide this notice" },
    createIcon("close"),
    hideNotice,
  );
  container.append(list.node, createElement("footer", {}, openPanelButton, hideButton));
  /** @type {Set<string>} */
  let seenKeys = new Set();
  /** @type {PendingItem[]} */
  let displayedItems = [];
  /** @type {PendingItem[]} */
  let pendingItems = [];

  function hideNotice() {
    seenKeys = new Set(pendingItems.map(({ key }) => key));
    container.hidden = true;
    unlockLayout();
    layout.returnToTerminal();
  }

  /**
   * Select at most one item of each kind. Displayed items stay, and new ones are appended.
   * @param {number} now
   */
  function selectItems(now) {
    const candidates = pendingItems.filter(
      ({ kind, key, item }) =>
        !seenKeys.has(key) &&
        (kind === "request" || now - item.last_seen <= MAX_BLOCKED_AGE_SECONDS),
    );
    const selectedItems = displayedItems.flatMap(({ key }) =>
      candidates.filter((candidate) => candidate.key === key),
    );
    for (const candidate of candidates) {
      if (!selectedItems.some(({ kind }) => kind === candidate.kind)) selectedItems.push(candidate);
    }
    return selectedItems;
  }

  return (state) => {
    pendingItems = getPendingItems(state);
    seenKeys = new Set(
      pendingItems.map(({ key }) => key).filter((key) => layout.isOpen() || seenKeys.has(key)),
    );
    displayedItems = selectItems(state.now);
    renderAndMarkMovedButtons(container, () => {
      // The layout of a hidden container is never locked, so hide it first and show it last.
      if (!displayedItems.length) container.hidden = true;
      list.render(displayedItems, state);
      if (displayedItems.length) container.hidden = false;
    });
    const otherCount = pendingItems.length - displayedItems.length + countDeferredRows(container);
    setText(openPanelButton, otherCount ? `${otherCount} more in the panel` : "Open the panel");
  };
}
