// Buttons that change the box's state. Viewers get none.

import { createButton, createElement } from "../dom.js";
import { callApi } from "../session.js";
import { getErrorMessage, showError, showStatus } from "../status.js";
import { shouldIgnoreClick } from "./click-guard.js";
import { escapeNonAscii, sanitizeLine } from "./untrusted-text.js";

/** @import { RevokeResult } from "../api-types.js" */
/** @import { Child } from "../dom.js" */
/** @typedef {ReturnType<typeof createActions>} Actions */

/**
 * @typedef {object} ActionOptions
 * @property {string} label
 * @property {string} [accessibleName] Defaults to `label`.
 * @property {"button" | `button.${string}`} [selector]
 * @property {() => Promise<string | void>} action Sends the request. May return a status message.
 * @property {(message: string) => void} [onError]
 */

const SECONDS_PER_HOUR = 3600;
const MOVED_BUTTON_MESSAGE = "Click ignored: the button had just moved. Check it and click again.";

/** @param {ActionOptions} options */
export function createActionButton({
  label,
  accessibleName = label,
  selector = "button.borderless",
  action,
  onError = showError,
}) {
  const button = createButton(`${selector}.action-button`, { "aria-label": accessibleName }, label);
  button.addEventListener("click", async (event) => {
    const group = button.parentElement ?? button;
    if (button.ariaDisabled === "true" || group.ariaBusy === "true") return;
    if (shouldIgnoreClick(event, button)) return showError(MOVED_BUTTON_MESSAGE);
    group.ariaBusy = "true";
    try {
      const statusMessage = await action();
      if (statusMessage) showStatus(statusMessage);
    } catch (error) {
      onError(sanitizeLine(getErrorMessage(error)));
    } finally {
      group.ariaBusy = "false";
    }
  });
  return button;
}

/**
 * @param {object} options
 * @param {string} options.label
 * @param {string} options.subject What the button acts on, for its accessible name.
 * @param {string} options.path
 * @param {Record<string, string>} [options.body]
 * @param {string} [options.successMessage]
 */
export function createPostButton({ label, subject, path, body, successMessage }) {
  async function sendRequest() {
    /** @type {RevokeResult | null} */
    const result = await callApi("POST", path, body);
    if (!result?.caution) return successMessage;
    showError(`The grant was removed, but ${sanitizeLine(result.caution)}`);
  }
  return createActionButton({
    label,
    accessibleName: `${label}: ${escapeNonAscii(subject)}`,
    action: sendRequest,
  });
}

/**
 * Grant `entry`, and return a status message.
 * @param {string} path
 * @param {string} entry
 * @param {number} seconds 0 is permanent.
 */
export async function allowEntry(path, entry, seconds) {
  await callApi("POST", path, { entry, seconds });
  return `Allowed ${escapeNonAscii(entry)} ${seconds ? "for an hour" : "permanently"}.`;
}

/**
 * Return the "Allow for an hour" and "Always" buttons.
 * @param {string} subject
 * @param {(seconds: number) => Promise<string | void>} grantAccess Gets 0 for a permanent grant.
 * @param {(message: string) => void} [onError]
 */
export function createDurationButtons(subject, grantAccess, onError) {
  return [
    createActionButton({
      selector: "button.primary",
      label: "Allow for an hour",
      accessibleName: `Allow for an hour: ${subject}`,
      action: () => grantAccess(SECONDS_PER_HOUR),
      onError,
    }),
    createActionButton({
      selector: "button",
      label: "Always",
      accessibleName: `Always allow: ${subject}`,
      action: () => grantAccess(0),
      onError,
    }),
  ];
}

/**
 * Return the factories that depend on the user's role or on the layout.
 * @param {{isOperator: boolean, returnToTerminal: () => void}} options
 */
export function createActions({ isOperator, returnToTerminal }) {
  /** @param {Child[]} buttons Omitted for a viewer. */
  const createButtonGroup = (...buttons) =>
    isOperator && createElement("div.actions", {}, ...buttons);

  /**
   * @param {string} path
   * @param {string} entry
   */
  function createAllowButtons(path, entry) {
    return createDurationButtons(escapeNonAscii(entry), (seconds) => {
      returnToTerminal();
      return allowEntry(path, entry, seconds);
    });
  }

  return { isOperator, createButtonGroup, createAllowButtons };
}
