// Holds a view for each listed terminal, and tracks the active view and unseen bells.

import { showNotification } from "../notifications.js";
import { TerminalView } from "./view.js";

/** @import { TerminalInfo } from "../api-types.js" */
/** @typedef {TerminalInfo & {isActive: boolean, hasBell: boolean}} TabState */

/**
 * @typedef {object} ViewManagerOptions
 * @property {(text: string) => string} transformInput
 * @property {(hasActiveViewChanged: boolean) => void} onChange
 */

const STORAGE_KEY = "clide.terminal.1";
const MIN_NOTIFICATION_INTERVAL_MS = 10_000;

export class ViewManager {
  /** @type {TerminalView | undefined} */
  activeView;
  /** @type {Map<string, TerminalView>} */
  #viewsById = new Map();
  /** @type {Set<string>} */
  #idsWithBell = new Set();
  /** @type {Map<string, number>} */
  #lastNotificationTimes = new Map();
  // The terminal to activate as soon as it is listed.
  #requestedId = sessionStorage.getItem(STORAGE_KEY);
  #container;
  #options;

  /**
   * @param {HTMLElement} container
   * @param {ViewManagerOptions} options
   */
  constructor(container, options) {
    this.#container = container;
    this.#options = options;
    addEventListener("focus", () => this.#updateViews());
    document.addEventListener("visibilitychange", () => this.#updateViews());
    const themeObserver = new MutationObserver(() => {
      for (const view of this.#viewsById.values()) view.applyTheme();
    });
    themeObserver.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  }

  /** @returns {TabState[]} */
  get tabs() {
    return [...this.#viewsById].map(([id, view]) => ({
      ...view.terminal,
      isActive: view === this.activeView,
      hasBell: this.#idsWithBell.has(id),
    }));
  }

  /** @param {TerminalInfo[]} terminals */
  setTerminals(terminals) {
    const previousViews = this.#viewsById;
    const activeIndex = this.activeView ? [...previousViews.values()].indexOf(this.activeView) : 0;
    this.#viewsById = new Map(
      terminals.map((terminal) => [terminal.id, this.#getOrCreateView(terminal)]),
    );
    for (const [id, view] of previousViews) if (this.#viewsById.get(id) !== view) view.dispose();
    const nearestTerminal = terminals.at(Math.min(activeIndex, terminals.length - 1));
    this.#updateViews(nearestTerminal?.id);
  }

  /** @param {string} id May belong to a new terminal that is not listed yet. */
  activate(id) {
    this.#requestedId = id;
    this.#updateViews();
  }

  /** @param {TerminalInfo} terminal */
  #getOrCreateView(terminal) {
    const existingView = this.#viewsById.get(terminal.id);
    if (existingView?.terminal.writable === terminal.writable) {
      existingView.terminal = terminal;
      return existingView;
    }
    return new TerminalView(this.#container, terminal, {
      transformInput: this.#options.transformInput,
      onBell: () => this.#handleBell(terminal.id),
    });
  }

  /** @param {TerminalView} view */
  #isInForeground(view) {
    return view === this.activeView && document.hasFocus() && !document.hidden;
  }

  /** @param {string} id */
  #handleBell(id) {
    const view = this.#viewsById.get(id);
    if (!view || this.#isInForeground(view)) return;
    this.#showBellNotification(view.terminal);
    if (this.#idsWithBell.has(id)) return;
    this.#idsWithBell.add(id);
    this.#updateViews();
  }

  /** @param {TerminalInfo} terminal */
  #showBellNotification({ id, name }) {
    const now = performance.now();
    if (now - (this.#lastNotificationTimes.get(id) ?? -Infinity) < MIN_NOTIFICATION_INTERVAL_MS)
      return;
    this.#lastNotificationTimes.set(id, now);
    const options = { body: `${name} needs your attention.`, tag: id, renotify: true };
    showNotification("clide", options, () => this.activate(id));
  }

  /** @param {string} [fallbackId] Activated if the requested and active terminals are unlisted. */
  #updateViews(fallbackId) {
    const previousView = this.activeView;
    const candidateIds = [this.#requestedId, previousView?.terminal.id, fallbackId];
    this.activeView = candidateIds
      .map((id) => (id ? this.#viewsById.get(id) : undefined))
      .find(Boolean);
    const activeId = this.activeView?.terminal.id;
    if (activeId === this.#requestedId) this.#requestedId = null;
    if (activeId) sessionStorage.setItem(STORAGE_KEY, activeId);
    for (const [id, view] of this.#viewsById) {
      view.element.inert = view !== this.activeView;
      view.element.ariaLabel = view.terminal.name;
      if (this.#isInForeground(view)) this.#idsWithBell.delete(id);
    }
    this.#options.onChange(this.activeView !== previousView);
  }
}
