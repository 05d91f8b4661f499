// The agent controls when rows appear, so it could move an Allow button under a click meant for
// another. Two defenses: the layout is locked while the pointer is over a guarded area, and a
// button that has just moved or appeared ignores clicks.

import { findClosest } from "../dom.js";

const CLICK_DELAY_MS = 700;
const TOUCH_LOCK_MS = 3000;
const MODIFIER_KEYS = ["Alt", "Control", "Meta", "Shift"];

/** @type {{area: HTMLElement | null, isTouch: boolean, time: number} | null} */
let lastPointer = null;
/** @type {WeakMap<Element, number>} */
const clickDelayTimers = new WeakMap();

/** @param {EventTarget | null} target */
export function findGuardedArea(target) {
  return findClosest(target, "[data-click-guard]");
}

/** @param {PointerEvent} event */
function recordPointer({ target, pointerType, timeStamp }) {
  lastPointer = {
    area: findGuardedArea(target),
    isTouch: pointerType === "touch",
    time: timeStamp,
  };
}

export function unlockLayout() {
  lastPointer = null;
}

for (const eventType of /** @type {const} */ ([
  "pointermove",
  "pointerdown",
  "pointerup",
  "pointercancel",
])) {
  document.body.addEventListener(eventType, recordPointer, { capture: true, passive: true });
}
document.documentElement.addEventListener("pointerleave", ({ pointerType }) => {
  if (pointerType !== "touch") unlockLayout();
});
// A user who is typing is not about to click, wherever the pointer is.
addEventListener("keydown", ({ key }) => MODIFIER_KEYS.includes(key) || unlockLayout(), {
  capture: true,
});

/** @param {HTMLElement} node */
export function isLayoutLocked(node) {
  const area = findGuardedArea(node);
  if (!lastPointer || !area || area.hidden) return false;
  // A list in a collapsed section moves nothing, and must be complete when that is opened.
  if (node.closest("details:not([open])")) return false;
  const isPointerInArea = lastPointer.area === area;
  if (!lastPointer.isTouch) return isPointerInArea;
  // Touch has no hover, so a list stays locked while a change to it could move an Allow button.
  const canMoveAllowButton = [
    ...area.querySelectorAll("details[open] .allowable:not(.removed)"),
  ].some((row) => node.compareDocumentPosition(row) & Node.DOCUMENT_POSITION_FOLLOWING);
  if (canMoveAllowButton && (isPointerInArea || area.matches(".overlay"))) return true;
  return isPointerInArea && performance.now() - lastPointer.time < TOUCH_LOCK_MS;
}

/**
 * Whether `node` contains the keyboard focus or part of the text selection.
 * @param {HTMLElement} node
 */
export function hasFocusOrSelection(node) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.querySelector(":focus-visible") !== null;
}

/** @param {HTMLElement} area */
function getButtonPositions(area) {
  const buttons = [...area.querySelectorAll(".action-button")];
  return new Map(
    buttons.map((button) => {
      const { x, y } = button.getBoundingClientRect();
      return [button, `${Math.round(x)} ${Math.round(y)}`];
    }),
  );
}

/**
 * Call `render`, and mark each action button in `area` that it moves or adds.
 * @param {HTMLElement} area
 * @param {() => void} render
 */
export function renderAndMarkMovedButtons(area, render) {
  const previousPositions = getButtonPositions(area);
  render();
  for (const [button, position] of getButtonPositions(area)) {
    if (previousPositions.get(button) === position) continue;
    button.classList.add("recently-moved");
    clearTimeout(clickDelayTimers.get(button));
    clickDelayTimers.set(
      button,
      setTimeout(() => button.classList.remove("recently-moved"), CLICK_DELAY_MS),
    );
  }
}

/**
 * Keyboard activation (`detail` 0) is always accepted, because the focus moves with its button.
 * @param {MouseEvent} event
 * @param {HTMLElement} button
 */
export function shouldIgnoreClick(event, button) {
  return event.detail > 0 && button.classList.contains("recently-moved");
}

/**
 * For a layout change that the user requested.
 * @param {() => void} render
 */
export function runWithLayoutUnlocked(render) {
  const savedPointer = lastPointer;
  unlockLayout();
  render();
  lastPointer = savedPointer;
}
