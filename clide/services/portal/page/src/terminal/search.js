// The search bar.

import { createElement, createIconButton, setText } from "../dom.js";

/** @import { Direction } from "./finder.js" */
/** @import { TerminalView } from "./view.js" */

const DEBOUNCE_MS = 200;

/** @param {HTMLElement} container */
export function mountSearchBar(container) {
  /** @type {TerminalView | null} */
  let currentView = null;
  /** @type {number | undefined} */
  let debounceTimer;

  /** @param {Direction} direction */
  function runSearch(direction) {
    clearTimeout(debounceTimer);
    void currentView?.finder.find(input.value, direction, (text) => setText(matchCount, text));
  }

  /** @param {TerminalView} view */
  function open(view) {
    currentView = view;
    searchBar.hidden = false;
    input.focus();
    input.select();
    if (!matchCount.textContent) runSearch("newest");
  }

  function close() {
    const view = currentView;
    currentView = null;
    clearTimeout(debounceTimer);
    searchBar.hidden = true;
    matchCount.textContent = "";
    view?.finder.clear();
    view?.focus();
  }

  const input = createElement("input", {
    type: "text",
    role: "searchbox",
    "aria-label": "Search the history",
    placeholder: "Search the history",
    maxlength: 200,
    autocapitalize: "off",
    autocomplete: "off",
    spellcheck: "false",
    enterkeyhint: "search",
  });
  input.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    matchCount.textContent = "";
    debounceTimer = setTimeout(() => runSearch("newest"), DEBOUNCE_MS);
  });
  input.addEventListener("keydown", ({ key, shiftKey, isComposing }) => {
    if (key === "Enter" && !isComposing) runSearch(shiftKey ? "newer" : "older");
  });
  const matchCount = createElement("span.match-count", { "aria-live": "polite" });
  const searchBar = createElement(
    "div.search-bar",
    { role: "search", hidden: "" },
    input,
    matchCount,
    createIconButton("up", "Older match", {}, () => runSearch("older")),
    createIconButton("down", "Newer match", {}, () => runSearch("newer")),
    createIconButton("close", "Close the search", {}, close),
  );
  searchBar.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  container.prepend(searchBar);
  return { open, close };
}
