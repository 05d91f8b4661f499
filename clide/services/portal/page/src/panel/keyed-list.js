// A list whose rows are reused between renders, so that focus and text selections survive.

import { createButton, createElement, findClosest, setText } from "../dom.js";
import {
  findGuardedArea,
  hasFocusOrSelection,
  isLayoutLocked,
  renderAndMarkMovedButtons,
  runWithLayoutUnlocked,
} from "./click-guard.js";
import { sumNumbers } from "./format.js";

/** @import { PanelState } from "../api-types.js" */
/** @import { Child } from "../dom.js" */

/**
 * `update` must not change the height of `node`.
 * @template Item
 * @typedef {{node: HTMLElement, update?: (item: Item, state: PanelState) => void}} Row
 */

/**
 * Return how many rows the lists below `root` will add when the layout is unlocked.
 * @param {HTMLElement} root
 */
export function countDeferredRows(root) {
  const lists = [...root.querySelectorAll("[data-deferred-count]")];
  return sumNumbers(lists.map((list) => Number(list.getAttribute("data-deferred-count"))));
}

/**
 * Strike out and disable a row whose item is gone, but which cannot be detached yet.
 * @param {HTMLElement} rowNode
 * @param {boolean} isRemoved
 */
function setRemovedStyle(rowNode, isRemoved) {
  if (isRemoved === rowNode.classList.contains("removed")) return;
  rowNode.classList.toggle("removed", isRemoved);
  for (const button of rowNode.querySelectorAll(".action-button")) {
    button.ariaDisabled = String(button.closest(".removed") !== null);
  }
}

/**
 * @template Item
 * @param {object} options
 * @param {(item: Item) => Row<Item>} options.createRow
 * @param {(item: Item) => string} [options.getKey] Must cover every value that a row displays or
 *   acts on, except those that its `update` rewrites. The default covers the whole item.
 * @param {Child[]} [options.placeholder] Displayed while there are no rows.
 * @param {number} [options.maxRowCount] Further rows need a click on "Show all".
 * @param {boolean} [options.shouldReorder] If false, a row stays where it was inserted.
 */
export function createKeyedList({
  createRow,
  getKey = JSON.stringify,
  placeholder = [],
  maxRowCount = Infinity,
  shouldReorder = false,
}) {
  /** @type {Map<string, Row<Item>>} */
  const rowsByKey = new Map();
  const listElement = createElement("ul");
  const placeholderElement = createElement("p.placeholder", { hidden: "" }, ...placeholder);
  const showAllButton = createButton(
    "button.borderless.show-all",
    { hidden: "" },
    "",
    toggleShowAll,
  );
  const node = createElement(
    "div",
    {},
    listElement,
    placeholder.length > 0 && placeholderElement,
    showAllButton,
  );
  let isShowingAll = false;
  let repeatLastRender = () => {};

  function toggleShowAll() {
    isShowingAll = !isShowingAll;
    runWithLayoutUnlocked(() =>
      renderAndMarkMovedButtons(findGuardedArea(node) ?? node, repeatLastRender),
    );
  }

  /** @param {Map<string, Item>} visibleItems */
  function removeStaleRows(visibleItems) {
    for (const [key, row] of rowsByKey) {
      if (visibleItems.has(key) || hasFocusOrSelection(row.node)) continue;
      if (row.node.contains(document.activeElement)) {
        findClosest(node, "[tabindex]")?.focus({ preventScroll: true });
      }
      row.node.remove();
      rowsByKey.delete(key);
    }
  }

  /** @param {Map<string, Item>} visibleItems */
  function insertRows(visibleItems) {
    const canMoveRows = shouldReorder && !hasFocusOrSelection(listElement);
    /** @type {HTMLElement | null} */
    let previousNode = null;
    for (const [key, item] of visibleItems) {
      const existingRow = rowsByKey.get(key);
      const row = existingRow ?? createRow(item);
      rowsByKey.set(key, row);
      /** @type {Node | null} */
      const nextNode = previousNode ? previousNode.nextSibling : listElement.firstChild;
      if ((!existingRow || canMoveRows) && row.node !== nextNode)
        listElement.insertBefore(row.node, nextNode);
      previousNode = row.node;
    }
  }

  /**
   * @param {Item[]} items
   * @param {PanelState} state
   */
  function render(items, state) {
    repeatLastRender = () => render(items, state);
    const itemsByKey = new Map(items.map((item) => [getKey(item), item]));
    const visibleItems = new Map([...itemsByKey].slice(0, isShowingAll ? Infinity : maxRowCount));
    if (!isLayoutLocked(node)) {
      removeStaleRows(visibleItems);
      insertRows(visibleItems);
      placeholderElement.hidden = rowsByKey.size > 0;
      showAllButton.hidden = itemsByKey.size <= maxRowCount && !showAllButton.matches(":focus");
    }
    node.dataset.deferredCount = String(
      [...visibleItems.keys()].filter((key) => !rowsByKey.has(key)).length,
    );
    setText(showAllButton, isShowingAll ? "Show fewer" : `Show all ${itemsByKey.size}`);
    for (const [key, row] of rowsByKey) {
      const item = itemsByKey.get(key);
      setRemovedStyle(row.node, item === undefined);
      if (item !== undefined) row.update?.(item, state);
    }
  }

  return { node, render };
}
