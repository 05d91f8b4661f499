// Modal dialogs. Only one is open at a time; a second resolves as cancelled,
// as does any dialog once the session has ended.

import { createButton, createElement } from "./dom.js";
import { sessionEndSignal } from "./session.js";

/** @import { Attributes } from "./dom.js" */

/**
 * Resolve to true if the form is submitted, and to false if it is cancelled.
 * @param {string} title
 * @param {HTMLElement} content
 * @param {string} submitLabel
 * @returns {Promise<boolean>}
 */
function showDialog(title, content, submitLabel) {
  if (sessionEndSignal.aborted || document.querySelector("dialog.modal"))
    return Promise.resolve(false);
  const cancelButton = createButton("button", {}, "Cancel", () => dialog.close());
  const buttons = createElement(
    "div",
    {},
    cancelButton,
    createElement("button.primary", {}, submitLabel),
  );
  const form = createElement("form", {}, createElement("h2", {}, title), content, buttons);
  const dialog = createElement("dialog.modal", { "aria-label": title }, form);
  document.body.append(dialog);
  dialog.showModal();
  if (content instanceof HTMLInputElement) {
    content.focus();
    content.select();
  } else {
    cancelButton.focus();
  }
  return new Promise((resolve) => {
    let isSubmitted = false;
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      isSubmitted = true;
      dialog.close();
    });
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(isSubmitted);
    });
  });
}

/** @param {{title: string, detail: string | Node, submitLabel: string}} options */
export function confirmAction({ title, detail, submitLabel }) {
  return showDialog(title, createElement("p", {}, detail), submitLabel);
}

/**
 * Resolve to the entered text, or to null if the dialog is cancelled.
 * @param {{title: string, inputAttributes: Attributes, submitLabel: string}} options
 */
export async function promptForText({ title, inputAttributes, submitLabel }) {
  const input = createElement("input", { ...inputAttributes, "aria-label": title, required: "" });
  return (await showDialog(title, input, submitLabel)) ? input.value : null;
}
