// Announces new access requests to screen readers, and by notification if the page lacks focus.

import { createElement } from "../dom.js";
import { showNotification } from "../notifications.js";
import { escapeNonAscii } from "./untrusted-text.js";

/** @import { PanelState } from "../api-types.js" */

// The operating system truncates longer text, which could hide the registered domain.
const MAX_NOTIFICATION_NAME_LENGTH = 36;

/**
 * @param {() => void} onClick
 * @returns {(state: PanelState) => void}
 */
export function createAnnouncer(onClick) {
  const liveRegion = createElement("p.visually-hidden", { "aria-live": "polite" });
  document.body.append(liveRegion);
  /** @type {Set<string> | null} */
  let previousIds = null;

  return ({ requests }) => {
    const newRequests = requests.filter(({ id }) => previousIds && !previousIds.has(id));
    previousIds = new Set(requests.map(({ id }) => id));
    for (const { id, entry } of newRequests) {
      const name = escapeNonAscii(entry);
      liveRegion.textContent = `The agent requests access to ${name}`;
      if (document.hasFocus()) continue;
      const body =
        name.length > MAX_NOTIFICATION_NAME_LENGTH ? "Open clide to see the full name." : name;
      showNotification("The agent requests access", { body, tag: `request-${id}` }, onClick);
    }
  };
}
