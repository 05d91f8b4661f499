// Mounts the terminals with their tab list, menu, search bar and key bar.

import "./terminal.css";
import { createElement, createIconButton, findClosest } from "../dom.js";
import { canRequestNotificationPermission } from "../notifications.js";
import { callApi, getSession } from "../session.js";
import { getErrorMessage, showError, showStatus } from "../status.js";
import { onJsonMessage, openReconnectingSocket } from "../websocket.js";
import { mountKeyBar } from "./keyboard.js";
import {
  closeTerminal,
  getPageMenuItems,
  getSwitchMenuItem,
  getTerminalMenuItems,
  mountMenu,
  renameTerminal,
} from "./menu.js";
import { mountSearchBar } from "./search.js";
import { mountTabList } from "./tab-list.js";
import { listenForFiles } from "./uploads.js";
import { ViewManager } from "./view-manager.js";

/** @import { TerminalInfo, TerminalList } from "../api-types.js" */

const TITLE_BELL_PREFIX = "● ";

/** @param {() => unknown} action */
async function runAndReportError(action) {
  try {
    await action();
  } catch (error) {
    showError(getErrorMessage(error));
  }
}

/** @param {boolean} hasBell */
function updateDocumentTitle(hasBell) {
  const baseTitle = document.title.replace(TITLE_BELL_PREFIX, "");
  document.title = hasBell ? TITLE_BELL_PREFIX + baseTitle : baseTitle;
}

/** @param {Record<"tabBar" | "terminalArea" | "keyBarContainer", HTMLElement>} elements */
export function mountTerminals({ tabBar, terminalArea, keyBarContainer }) {
  let hasSuggestedNotifications = false;
  let hasReceivedList = false;
  let isBoxConnected = false;

  const getWritableView = () => (views.activeView?.terminal.writable ? views.activeView : null);

  function openSearch() {
    if (views.activeView) searchBar.open(views.activeView);
  }

  /** @param {string} id */
  function activateAndFocus(id) {
    views.activate(id);
    views.activeView?.focus();
  }

  async function addTerminal() {
    /** @type {TerminalInfo} */
    const terminal = await callApi("POST", "api/terminals", {});
    activateAndFocus(terminal.id);
  }

  function suggestNotifications() {
    if (hasSuggestedNotifications) return;
    hasSuggestedNotifications = true;
    showStatus("A terminal rang its bell. Turn on notifications in the terminal menu.");
  }

  /** @param {boolean} hasActiveViewChanged */
  function render(hasActiveViewChanged) {
    const hasBell = views.tabs.some((tab) => tab.hasBell);
    tabList.render(views.tabs);
    updateDocumentTitle(hasBell);
    if (hasBell && canRequestNotificationPermission()) suggestNotifications();
    keyBarContainer.hidden = !getWritableView();
    searchButton.hidden = !views.activeView;
    if (!hasActiveViewChanged) return;
    searchBar.close();
    if (!findClosest(document.activeElement, "[role=tab], #panel, dialog"))
      views.activeView?.focus();
  }

  function getMenuItems() {
    const view = views.activeView;
    const activate = (/** @type {string} */ id) => views.activate(id);
    return [
      ...(tabList.isOverflowing() ? [getSwitchMenuItem(views.tabs, activate)] : []),
      ...(view ? getTerminalMenuItems(view, openSearch) : []),
      ...getPageMenuItems(),
    ];
  }

  /** @param {KeyboardEvent} event */
  function handleShortcut(event) {
    const action = { KeyF: openSearch, Comma: tabList.focusActiveTab }[event.code];
    if (!(event.ctrlKey && event.shiftKey && action)) return;
    event.preventDefault();
    event.stopPropagation();
    action();
  }

  /** @param {TerminalInfo[]} terminals */
  async function initializeForRole(terminals) {
    const isOperator = (await getSession()).role === "operator";
    addButton.hidden = !isOperator;
    viewStack.dataset.emptyText = isOperator
      ? "No terminal is open. Press + for a new one."
      : "No terminal is shared with you yet.";
    if (isOperator && !terminals.some((terminal) => terminal.writable)) await addTerminal();
  }

  /** @param {TerminalList} message */
  function handleTerminalList({ terminals }) {
    views.setTerminals(terminals);
    if (!hasReceivedList) void runAndReportError(() => initializeForRole(terminals));
    hasReceivedList = true;
  }

  const viewStack = createElement("div.view-stack");
  terminalArea.append(viewStack);
  const searchBar = mountSearchBar(terminalArea);
  const transformInput = mountKeyBar(keyBarContainer, getWritableView);
  const views = new ViewManager(viewStack, { transformInput, onChange: render });
  const tabList = mountTabList(tabBar, {
    onSelect: (id) => views.activate(id),
    onClick: activateAndFocus,
    onRename: (terminal) => runAndReportError(() => renameTerminal(terminal)),
    onClose: (terminal) => runAndReportError(() => closeTerminal(terminal)),
  });
  const addButton = createIconButton("add", "New terminal", { hidden: "" }, () =>
    runAndReportError(addTerminal),
  );
  const searchButton = createIconButton("search", "Search (Ctrl+Shift+F)", {}, openSearch);
  tabBar.append(addButton, searchButton);
  mountMenu(tabBar, getMenuItems, (action) => {
    // On a touch screen, focus would open the on-screen keyboard.
    if (matchMedia("(pointer: fine)").matches) views.activeView?.focus();
    void runAndReportError(action);
  });
  listenForFiles(terminalArea, getWritableView);
  addEventListener("keydown", handleShortcut, true);

  openReconnectingSocket("api/terminals/live", {
    onSocket: (socket) => onJsonMessage(socket, handleTerminalList),
    onStateChange(state) {
      isBoxConnected = state === "open";
      if (state !== "unauthorized") return;
      // The next user of this browser must not be able to read the output.
      views.setTerminals([]);
      viewStack.dataset.emptyText = "";
      tabBar.hidden = true;
    },
  });

  function getConnectionState() {
    const view = views.activeView;
    return { isBoxConnected, detachedTerminal: view && !view.isAttached ? view.terminal : null };
  }

  return { getConnectionState };
}
