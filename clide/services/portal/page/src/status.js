// The temporary status message over the terminal.

import { getElement } from "./dom.js";

const STATUS_DURATION_MS = 4000;
const ERROR_DURATION_MS = 10_000;

const statusElement = getElement("#status");
/** @type {number | undefined} */
let clearTimer;

/**
 * @param {string} text
 * @param {string} className
 * @param {number} durationMs
 */
function showMessage(text, className, durationMs) {
  statusElement.textContent = text;
  statusElement.className = className;
  clearTimeout(clearTimer);
  clearTimer = setTimeout(() => statusElement.replaceChildren(), durationMs);
}

/** @param {string} text */
export const showStatus = (text) => showMessage(text, "", STATUS_DURATION_MS);

/** @param {string} text */
export const showError = (text) => showMessage(text, "error", ERROR_DURATION_MS);

/** @param {unknown} error */
export const getErrorMessage = (error) => (error instanceof Error ? error.message : String(error));
