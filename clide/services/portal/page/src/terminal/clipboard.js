// Clipboard writes. Programs send OSC 52, which may write here but never read.

import { confirmAction } from "../dialog.js";
import { findClosest } from "../dom.js";
import { showStatus } from "../status.js";

/** @import { Terminal } from "@xterm/xterm" */
/** @import { Emulator } from "./emulator.js" */

const OSC_CLIPBOARD = 52;

// Output may write the clipboard only if the last key or click went to a terminal. Otherwise a loop
// could overwrite each of the panel's status messages, or keep a dialog in front of the panel.
let wasLastInputInTerminal = false;

/** @param {Event} event */
function recordInputTarget({ target }) {
  wasLastInputInTerminal = findClosest(target, ".terminal-view, .key-bar") !== null;
}

for (const eventType of ["keydown", "pointerdown", "beforeinput"]) {
  addEventListener(eventType, recordInputTarget, true);
}

/** @param {string} text */
async function copyText(text) {
  if (!isSecureContext)
    return showStatus("Copying needs HTTPS or localhost. Right-click a selection to copy it.");
  await navigator.clipboard.writeText(text);
  showStatus(`Copied ${[...text].length} characters.`);
}

/**
 * Safari allows a write only during a click, and a program's text arrives after the click.
 * @param {string} text
 */
export async function copyWithConfirmFallback(text) {
  try {
    await copyText(text);
  } catch {
    if (await confirmAction({ title: "Copy this?", detail: text, submitLabel: "Copy" }))
      await copyText(text);
  }
}

/** @param {Terminal} emulator */
export function copySelection(emulator) {
  const text = emulator.getSelection();
  if (text.trim()) void copyWithConfirmFallback(text);
}

/**
 * Copy the selection that a drag, a double click or a triple click makes.
 * @param {Emulator} emulator
 */
export function registerCopyOnSelect(emulator) {
  const getSelectionKey = () => JSON.stringify(emulator.getSelectionPosition());
  emulator.screenElement.addEventListener("mousedown", ({ button }) => {
    if (button !== 0) return;
    // A click that a program receives leaves the previous selection in place.
    const previousKey = emulator.modes.mouseTrackingMode === "none" ? "" : getSelectionKey();
    const copyNewSelection = () => getSelectionKey() !== previousKey && copySelection(emulator);
    addEventListener("mouseup", copyNewSelection, { once: true, capture: true });
  });
}

/** @param {string} base64 */
function decodeBase64(base64) {
  try {
    return new TextDecoder().decode(
      Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)),
    );
  } catch {
    return ""; // Includes "?", the request to read the clipboard.
  }
}

/**
 * @param {Terminal} emulator
 * @param {(text: string) => void} callback
 */
export function onCopyRequest(emulator, callback) {
  emulator.parser.registerOscHandler(OSC_CLIPBOARD, (payload) => {
    const text = decodeBase64(payload.split(";")[1] ?? "");
    if (text && wasLastInputInTerminal) callback(text);
    return true;
  });
}
