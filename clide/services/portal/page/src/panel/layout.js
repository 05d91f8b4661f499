// Opens and closes the panel, and moves the keyboard focus between it and the terminal.

import { findGuardedArea } from "./click-guard.js";

/** @typedef {ReturnType<typeof createPanelLayout>} PanelLayout */

const STORAGE_KEY = "clide.panel.1";
const narrowScreenQuery = matchMedia("(max-width: 860px)"); // Must match main.css.

/**
 * @param {object} options
 * @param {HTMLElement} options.panel
 * @param {HTMLElement} options.toggleButton
 * @param {HTMLElement} options.tabBar
 * @param {HTMLElement} options.terminals
 * @param {() => void} options.focusTerminal
 */
export function createPanelLayout({ panel, toggleButton, tabBar, terminals, focusTerminal }) {
  const isOpen = () => !panel.hidden;

  /** @param {boolean} shouldOpen */
  function setOpen(shouldOpen) {
    panel.hidden = !shouldOpen;
    toggleButton.ariaExpanded = String(shouldOpen);
    panel.classList.toggle("overlay", narrowScreenQuery.matches);
    terminals.inert = shouldOpen && narrowScreenQuery.matches;
    panel.dispatchEvent(new Event("toggle"));
  }

  /** @param {boolean} shouldOpen */
  function setOpenAndSave(shouldOpen) {
    if (!narrowScreenQuery.matches)
      localStorage.setItem(STORAGE_KEY, shouldOpen ? "open" : "closed");
    setOpen(shouldOpen);
  }

  function restoreOpenState() {
    setOpen(!narrowScreenQuery.matches && localStorage.getItem(STORAGE_KEY) !== "closed");
  }

  function openAndFocus() {
    setOpenAndSave(true);
    panel.focus();
  }

  function closeOverlay() {
    if (narrowScreenQuery.matches) setOpen(false);
  }

  function returnToTerminal() {
    closeOverlay();
    focusTerminal();
  }

  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    const isFocusShortcut = event.ctrlKey && event.shiftKey && event.code === "Period";
    const isEscapeInPanel = event.key === "Escape" && findGuardedArea(event.target);
    if (!isFocusShortcut && !isEscapeInPanel) return;
    event.preventDefault();
    event.stopPropagation();
    if (isFocusShortcut && !panel.contains(document.activeElement)) openAndFocus();
    else returnToTerminal();
  }

  restoreOpenState();
  narrowScreenQuery.addEventListener("change", restoreOpenState);
  addEventListener("keydown", handleKeyDown, { capture: true });
  toggleButton.addEventListener("click", () => {
    if (!isOpen()) return openAndFocus();
    setOpenAndSave(false);
    focusTerminal();
  });
  // The overlay would cover the terminal of the clicked tab.
  tabBar.addEventListener("click", closeOverlay, { capture: true });
  return { panel, toggleButton, isOpen, openAndFocus, returnToTerminal };
}
