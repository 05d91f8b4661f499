// The page-wide notice that explains a lost connection, a restart of the box, or a halt.

import { createElement, createIconButton, findClosest, setText } from "./dom.js";
import { onBoxEvent } from "./session.js";

/** @import { TerminalInfo } from "./api-types.js" */
/** @import { BoxEvent } from "./session.js" */

/**
 * @typedef {object} ConnectionState
 * @property {boolean} isBoxConnected
 * @property {TerminalInfo | null} detachedTerminal The active terminal, if it is not attached.
 */

const POLL_INTERVAL_MS = 500;
// Most connections are restored sooner, and need no explanation.
const NOTICE_DELAY_MS = 4000;
// After this long, typing dismisses an event, because it may cover the prompt.
const MIN_EVENT_DURATION_MS = 5000;

/** @param {ConnectionState} state */
function describeConnection({ isBoxConnected, detachedTerminal }) {
  if (!isBoxConnected && !navigator.onLine)
    return "This device is offline. The page reconnects when it is online again.";
  if (!isBoxConnected)
    return "The box is not responding: it is stopped, restarting or unreachable. On its host, run `clide status`, or `clide up` to start it. The page keeps trying to reconnect.";
  if (!detachedTerminal) return "";
  return detachedTerminal.writable
    ? "The box is running, but this terminal is not responding. If that lasts, run `clide status` on its host."
    : `This shared terminal is not connected. If its shell has ended, it resumes when ${detachedTerminal.owner} opens it again.`;
}

/** @param {BoxEvent} event */
function describeEvent(event) {
  if (event.type === "restart") return "The box restarted, which ended its shells and programs.";
  const time = new Date(event.time * 1000).toLocaleTimeString([], { timeStyle: "short" });
  return `The agent was stopped at ${time}, which ended every shell and program.`;
}

/**
 * @param {HTMLElement} container
 * @param {() => ConnectionState} getState
 */
export function mountConnectionNotice(container, getState) {
  const eventText = createElement("span");
  const dismissButton = createIconButton("close", "Dismiss", {}, () => {
    eventRow.hidden = true;
  });
  const eventRow = createElement("p", { hidden: "" }, eventText, dismissButton);
  const connectionRow = createElement("p", { hidden: "" });
  container.append(eventRow, connectionRow);
  let pendingText = "";
  let pendingSince = 0;
  let eventShownAt = 0;

  function renderConnection() {
    const text = describeConnection(getState());
    if (text !== pendingText) [pendingText, pendingSince] = [text, performance.now()];
    const isDue = performance.now() - pendingSince >= NOTICE_DELAY_MS;
    // An outdated text is removed at once, even if its replacement is not due.
    connectionRow.hidden = !(text && isDue);
    setText(connectionRow, connectionRow.hidden ? "" : text);
  }

  onBoxEvent((event) => {
    eventRow.hidden = false;
    eventShownAt = performance.now();
    setText(eventText, describeEvent(event));
  });
  addEventListener(
    "keydown",
    ({ target }) => {
      const wasReadable = performance.now() - eventShownAt > MIN_EVENT_DURATION_MS;
      if (wasReadable && findClosest(target, ".writable")) eventRow.hidden = true;
    },
    { capture: true },
  );
  setInterval(renderConnection, POLL_INTERVAL_MS);
}
