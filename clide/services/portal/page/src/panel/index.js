// Mounts the firewall panel, and renders the state that api/panel/live streams.

import "./panel.css";
import { createButton, createElement, createIcon, getElement, setText } from "../dom.js";
import { onJsonMessage, openReconnectingSocket } from "../websocket.js";
import { createActions } from "./actions.js";
import { createAnnouncer } from "./announcer.js";
import { renderBadge } from "./badge.js";
import { createBanners } from "./banners.js";
import { renderAndMarkMovedButtons, runWithLayoutUnlocked } from "./click-guard.js";
import { createHaltButton } from "./halt.js";
import { createHostFileBanners } from "./host-files.js";
import { countDeferredRows } from "./keyed-list.js";
import { createLastUndoBar } from "./last-undo.js";
import { mountNotice } from "./notice.js";
import { ProjectStore } from "./project-store.js";
import { SECTION_FACTORIES } from "./sections/index.js";

/** @import { PanelState, Role } from "../api-types.js" */
/** @import { PanelLayout } from "./layout.js" */
/** @import { Section } from "./sections/index.js" */

// Also the maximum delay before deferred rows appear, once the layout is unlocked.
const RENDER_INTERVAL_MS = 500;

/** @param {Section} section */
function createCollapsibleSection({
  title,
  isInitiallyOpen = false,
  children,
  render,
  isVisible = () => true,
}) {
  const summaryText = createElement("span.summary-text");
  const heading = createElement("summary", {}, createElement("h2", {}, title), summaryText);
  const details = createElement("details", {}, heading, ...children);
  details.open = isInitiallyOpen;
  const node = createElement("section", { "aria-label": title }, details);
  return {
    node,
    /** @param {PanelState} state */
    render(state) {
      node.hidden = !isVisible(state);
      if (node.hidden) return;
      const summary = render(state);
      setText(summaryText, summary?.text ?? "");
      summaryText.className = `summary-text ${summary?.severity ?? ""}`;
    },
  };
}

/** @param {{layout: PanelLayout, notice: HTMLElement, role: Role}} options */
export function mountPanel({ layout, notice, role }) {
  const { panel, toggleButton, returnToTerminal } = layout;
  const isOperator = role === "operator";
  const actions = createActions({ isOperator, returnToTerminal });
  const project = new ProjectStore(forceRender);
  const context = { actions, project, forceRender };
  const permittedSections = SECTION_FACTORIES.map((createSection) => createSection(context)).filter(
    ({ isOperatorOnly }) => isOperator || !isOperatorOnly,
  );
  const sections = [
    createBanners(),
    createHostFileBanners(context),
    ...permittedSections.map(createCollapsibleSection),
  ];
  const renderNotice = isOperator ? mountNotice(notice, { actions, layout }) : null;
  const announceRequests = isOperator ? createAnnouncer(layout.openAndFocus) : null;
  const streamStatus = createElement("p.stream-status", { "aria-live": "polite" }, "Connecting…");
  const showDeferredButton = createButton("button.primary", { hidden: "" }, "", () => {
    const deferredList = body.querySelector('[data-deferred-count]:not([data-deferred-count="0"])');
    panel.focus();
    forceRender();
    (deferredList?.closest("section") ?? deferredList)?.scrollIntoView();
  });
  const body = createElement("div.sections", { hidden: "" }, ...sections.map(({ node }) => node));
  const hint = createElement(
    "p.hint",
    {},
    createElement("kbd", {}, "Ctrl+Shift+."),
    " switches focus",
  );
  const closeButton = createButton(
    "button.icon-button.close",
    { "aria-label": "Back to the terminal" },
    createIcon("close"),
    returnToTerminal,
  );
  const lastUndoBar = createLastUndoBar(context);
  const pageHeader = getElement("#header");
  if (isOperator) toggleButton.before(createHaltButton());
  panel.append(
    createElement("header", {}, streamStatus, showDeferredButton, hint, closeButton),
    body,
    lastUndoBar.node,
  );
  /** @type {{state: PanelState, receivedAt: number} | null} */
  let lastMessage = null;
  let isLive = false;

  /** @param {PanelState} state */
  function renderSections(state) {
    body.hidden = false;
    renderAndMarkMovedButtons(panel, () => {
      for (const section of [...sections, lastUndoBar]) section.render(state);
    });
    const deferredCount = countDeferredRows(body);
    // A mouse unlocks the layout by leaving it. On a touch screen, settled rows need a button.
    const hasSettledRows = panel.matches(".overlay") && body.querySelector(".removed") !== null;
    showDeferredButton.hidden = deferredCount === 0 && !hasSettledRows;
    setText(showDeferredButton, deferredCount ? `Show ${deferredCount} new` : "Clear settled");
  }

  function render() {
    if (!lastMessage) return;
    // Extrapolate the box's clock, because the browser's may differ.
    const now = lastMessage.state.now + (Date.now() - lastMessage.receivedAt) / 1000;
    const state = { ...lastMessage.state, now };
    if (isLive && isOperator) project.pollIfDue(layout.isOpen());
    renderAndMarkMovedButtons(pageHeader, () =>
      renderBadge(toggleButton, state, { isLive, warningCount: project.warningCount }),
    );
    renderNotice?.(state);
    if (layout.isOpen()) renderSections(state);
  }

  function forceRender() {
    runWithLayoutUnlocked(render);
  }

  /** @param {string} text */
  function setStreamStatus(text) {
    setText(streamStatus, text);
    panel.dataset.live = String(isLive);
    render();
  }

  /** @param {PanelState} state */
  function handleState(state) {
    lastMessage = { state, receivedAt: Date.now() };
    isLive = true;
    setStreamStatus("Live");
    announceRequests?.(state);
  }

  openReconnectingSocket("api/panel/live", {
    onSocket: (socket) => onJsonMessage(socket, handleState),
    onStateChange(socketState) {
      if (socketState === "open") return;
      isLive = false;
      if (socketState === "reconnecting") return setStreamStatus("Out of date. Reconnecting…");
      lastMessage = null;
      setStreamStatus("Out of date. Reload the page.");
    },
  });
  panel.addEventListener("toggle", forceRender);
  setInterval(() => document.hidden || render(), RENDER_INTERVAL_MS);
}
