// The terminal menu and its commands.

import "./menu.css";
import { confirmAction, promptForText } from "../dialog.js";
import { createButton, createElement, createIconButton, getElement } from "../dom.js";
import { canRequestNotificationPermission } from "../notifications.js";
import { callApi } from "../session.js";
import { showStatus } from "../status.js";
import { getTabLabel } from "./tab-list.js";
import { openFilePicker } from "./uploads.js";

/** @import { TerminalInfo } from "../api-types.js" */
/** @import { TerminalView } from "./view.js" */
/** @import { TabState } from "./view-manager.js" */
/** @typedef {{label: string, action: () => unknown, isCurrent?: boolean}} Command */
/** @typedef {Command | {label: string, submenu: Command[]}} MenuItem */

/** @param {TerminalInfo} terminal */
const getApiPath = ({ id }) => `api/terminals/${id}`;

/** @param {TerminalInfo} terminal */
export async function renameTerminal(terminal) {
  const name = await promptForText({
    title: "Name this terminal",
    inputAttributes: { value: terminal.name, maxlength: 40, autocomplete: "off" },
    submitLabel: "Rename",
  });
  if (name) await callApi("PATCH", getApiPath(terminal), { name });
}

/** @param {TerminalInfo} terminal */
export async function closeTerminal(terminal) {
  const isConfirmed = await confirmAction({
    title: `Close ${terminal.name}?`,
    detail: "This ends its shell and every program running in it.",
    submitLabel: "Close",
  });
  if (isConfirmed) await callApi("DELETE", getApiPath(terminal));
}

async function deleteUploads() {
  const isConfirmed = await confirmAction({
    title: "Delete all uploaded files?",
    detail: "This includes other users' uploads. Copies in the project are not deleted.",
    submitLabel: "Delete",
  });
  if (!isConfirmed) return;
  await callApi("DELETE", "api/uploads");
  showStatus("Deleted the uploaded files.");
}

/** @param {TerminalView} view */
async function pasteFromClipboard(view) {
  const text = await navigator.clipboard.readText().catch(() => {
    throw new Error("The browser denied access to the clipboard. Allow it in the site's settings.");
  });
  if (!view.isAttached) throw new Error("The terminal is not connected. Paste again when it is.");
  view.paste(text);
  view.focus();
}

/**
 * @param {TerminalView} view
 * @param {() => void} openSearch
 * @returns {MenuItem[]}
 */
export function getTerminalMenuItems(view, openSearch) {
  const { terminal } = view;
  const toggleSharing = () => callApi("PATCH", getApiPath(terminal), { shared: !terminal.shared });
  const searchItem = { label: "Search the history", action: openSearch };
  if (!terminal.writable) return [searchItem];
  return [
    searchItem,
    ...(isSecureContext ? [{ label: "Paste", action: () => pasteFromClipboard(view) }] : []),
    { label: "Send a file…", action: () => openFilePicker(view) },
    { label: "Rename…", action: () => renameTerminal(terminal) },
    { label: terminal.shared ? "Stop sharing" : "Share read-only", action: toggleSharing },
    { label: "Close…", action: () => closeTerminal(terminal) },
    { label: "Delete uploaded files…", action: deleteUploads },
  ];
}

/**
 * @param {TabState[]} tabs
 * @param {(id: string) => void} activate
 * @returns {MenuItem}
 */
export function getSwitchMenuItem(tabs, activate) {
  const submenu = tabs.map((tab) => ({
    label: getTabLabel(tab) + (tab.hasBell ? " (bell)" : ""),
    action: () => activate(tab.id),
    isCurrent: tab.isActive,
  }));
  return { label: "Switch terminal…", submenu };
}

export function getPageMenuItems() {
  /** @type {MenuItem[]} */
  const items = [];
  if (canRequestNotificationPermission())
    items.push({ label: "Turn on notifications", action: () => Notification.requestPermission() });
  const themeToggle = getElement("#theme-toggle");
  if (!themeToggle.offsetParent)
    items.push({ label: "Switch between light and dark", action: () => themeToggle.click() });
  return items;
}

/**
 * @param {HTMLElement} container
 * @param {() => MenuItem[]} getItems Called each time the menu opens.
 * @param {(action: Command["action"]) => void} onSelect
 */
export function mountMenu(container, getItems, onSelect) {
  const menu = createElement("div.floating", { id: "terminal-menu", popover: "" });
  const menuButton = createIconButton("more", "Terminal menu", { popovertarget: menu.id });

  /** @param {MenuItem} item */
  function createItemButton(item) {
    const attributes = { "aria-current": "isCurrent" in item && Boolean(item.isCurrent) };
    const label = createElement("bdi", {}, item.label);
    return createButton("button.borderless", attributes, label, () => {
      if ("submenu" in item) {
        menu.replaceChildren(...item.submenu.map(createItemButton));
        getElement("[aria-current=true]", menu).focus();
      } else {
        menu.hidePopover();
        onSelect(item.action);
      }
    });
  }

  function positionMenu() {
    const { right, bottom } = menuButton.getBoundingClientRect();
    menu.style.setProperty("--anchor-right", `${right}px`);
    menu.style.setProperty("--anchor-bottom", `${bottom}px`);
  }

  menu.addEventListener("beforetoggle", ({ newState }) => {
    if (newState !== "open") return;
    positionMenu();
    menu.replaceChildren(...getItems().map(createItemButton));
  });
  addEventListener("resize", () => menu.matches(":popover-open") && positionMenu());
  container.append(menuButton, menu);
}
