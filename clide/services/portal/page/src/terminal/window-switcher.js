// The buttons for a tab's tmux windows, shown only if it has several.

import { createButton, createElement } from "../dom.js";

/** @import { WindowInfo } from "./connection.js" */

const MAX_NAME_LENGTH = 40;

/**
 * @param {boolean} isWritable
 * @param {(index: number) => void} onSelect
 */
export function createWindowSwitcher(isWritable, onSelect) {
  const attributes = { role: "group", "aria-label": "Windows", hidden: "" };
  const element = createElement("div.window-switcher", attributes);
  // Keep the focus in the terminal, or the on-screen keyboard would close.
  element.addEventListener("mousedown", (event) => event.preventDefault());

  /** @param {WindowInfo} windowInfo */
  function createWindowButton({ index, name, active }) {
    const label = createElement("bdi", {}, `${index}: ${name.slice(0, MAX_NAME_LENGTH)}`);
    const button = createButton(
      "button.borderless",
      { "aria-pressed": active === true },
      label,
      () => onSelect(index),
    );
    button.disabled = !isWritable;
    return button;
  }

  /** @param {WindowInfo[]} windows */
  function render(windows) {
    element.hidden = windows.length < 2;
    element.replaceChildren(...windows.map(createWindowButton));
  }

  return { element, render };
}
