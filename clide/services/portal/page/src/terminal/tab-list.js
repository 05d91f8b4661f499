// The terminals' tabs.

import "./tabs.css";
import { createButton, createElement, createIcon, createIconButton } from "../dom.js";

/** @import { TabState } from "./view-manager.js" */

const WHEEL_LINE_PX = 20;

/** @param {string} text */
const createScreenReaderText = (text) => createElement("span.visually-hidden", {}, text);

/** @param {TabState} tab */
export const getTabLabel = ({ name, owner, writable }) => (writable ? name : `${owner}: ${name}`);

/**
 * Add `tabList` to `container`, with buttons that scroll it while it overflows.
 * @param {HTMLElement} container
 * @param {HTMLElement} tabList
 */
function mountScroller(container, tabList) {
  /** @param {"left" | "right"} direction */
  function createScrollButton(direction) {
    // Keyboard users have the arrow keys.
    return createIconButton(direction, `Scroll the tabs ${direction}`, { tabindex: -1 }, () => {
      tabList.scrollLeft += tabList.clientWidth * (direction === "left" ? -0.8 : 0.8);
    });
  }

  function updateOverflow() {
    const { scrollLeft, scrollWidth, clientWidth } = tabList;
    scroller.classList.toggle("overflows-left", scrollLeft > 1);
    scroller.classList.toggle("overflows-right", scrollWidth - clientWidth - scrollLeft > 1);
  }

  /** @param {WheelEvent} event */
  function handleWheel({ deltaX, deltaY, deltaMode, ctrlKey }) {
    if (ctrlKey || Math.abs(deltaX) >= Math.abs(deltaY)) return;
    tabList.scrollLeft += deltaY * (deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : WHEEL_LINE_PX);
  }

  const scroller = createElement(
    "div.tab-scroller",
    {},
    createScrollButton("left"),
    tabList,
    createScrollButton("right"),
  );
  tabList.addEventListener("scroll", updateOverflow);
  tabList.addEventListener("wheel", handleWheel, { passive: true });
  container.append(scroller);
  return updateOverflow;
}

/**
 * @param {HTMLElement} container
 * @param {object} handlers
 * @param {(id: string) => void} handlers.onSelect Called for an arrow key.
 * @param {(id: string) => void} handlers.onClick
 * @param {(tab: TabState) => void} handlers.onRename
 * @param {(tab: TabState) => void} handlers.onClose
 */
export function mountTabList(container, { onSelect, onClick, onRename, onClose }) {
  const tabList = createElement("div.tab-list", { role: "tablist", "aria-label": "Terminals" });
  /** @returns {HTMLElement | null} */
  const findActiveTab = () => tabList.querySelector("[aria-selected=true]");
  const focusActiveTab = () => findActiveTab()?.focus();
  let renderedJson = "";
  /** @type {string | undefined} */
  let activeId;
  const updateOverflow = mountScroller(container, tabList);
  const isOverflowing = () => tabList.scrollWidth > tabList.clientWidth + 1;

  function revealActiveTab() {
    findActiveTab()?.parentElement?.scrollIntoView({ block: "nearest", inline: "nearest" });
    updateOverflow();
  }

  new ResizeObserver(revealActiveTab).observe(tabList);

  /**
   * @param {TabState} tab
   * @param {number} index
   * @param {TabState[]} tabs
   */
  function createTab(tab, index, tabs) {
    const { id, name, shared, writable, isActive, hasBell } = tab;
    const attributes = {
      role: "tab",
      "aria-selected": isActive,
      tabindex: isActive ? 0 : -1,
      title: writable ? "Double-click to rename" : "Read-only",
    };
    const tabButton = createButton("button", attributes, null, () => onClick(id));
    if (hasBell)
      tabButton.append(createElement("span.bell-indicator", {}, createScreenReaderText("Bell: ")));
    if (shared) tabButton.append(createIcon("eye"), createScreenReaderText("Shared: "));
    tabButton.append(createElement("bdi", {}, getTabLabel(tab)));
    tabButton.addEventListener("dblclick", () => writable && onRename(tab));
    tabButton.addEventListener("keydown", ({ key }) => {
      const offset = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (offset) onSelect(tabs[(index + offset + tabs.length) % tabs.length].id);
      else if (key === "F2" && writable) onRename(tab);
      else if (key === "Delete" && writable) onClose(tab);
    });
    // Keyboard users have the Delete key and the menu.
    const mouseOnlyAttributes = { tabindex: -1, "aria-hidden": true };
    const closeButton =
      writable &&
      createIconButton("close", `Close ${name}`, mouseOnlyAttributes, () => onClose(tab));
    return createElement("div.tab", { role: "presentation" }, tabButton, closeButton);
  }

  /** @param {TabState[]} tabs */
  function render(tabs) {
    const tabsJson = JSON.stringify(tabs);
    if (tabsJson === renderedJson) return;
    renderedJson = tabsJson;
    const hadFocus = tabList.contains(document.activeElement);
    tabList.replaceChildren(...tabs.map(createTab));
    if (hadFocus) findActiveTab()?.focus({ preventScroll: true });
    const previousActiveId = activeId;
    activeId = tabs.find((tab) => tab.isActive)?.id;
    // A bell or a rename must not undo the user's scrolling.
    if (activeId === previousActiveId) updateOverflow();
    else revealActiveTab();
  }

  return { render, focusActiveTab, isOverflowing };
}
