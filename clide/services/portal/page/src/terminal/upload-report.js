// Lists the outcome of each uploaded file, until the user dismisses it.

import "./upload-report.css";
import { createButton, createElement, createIconButton, getElement } from "../dom.js";
import { showError, showStatus } from "../status.js";

/** @param {string} path */
async function copyPath(path) {
  try {
    await navigator.clipboard.writeText(path);
    showStatus("Copied the path.");
  } catch {
    showError("The browser denied access to the clipboard. Select the path and copy it.");
  }
}

function ensureReport() {
  const existingReport = document.getElementById("upload-report");
  if (existingReport) return existingReport;
  const report = createElement(
    "aside.floating",
    { id: "upload-report", "aria-label": "Uploads" },
    createElement(
      "header",
      {},
      createElement("h2", {}, "Uploads"),
      createIconButton("close", "Dismiss the uploads", {}, () => report.remove()),
    ),
    createElement("ul", { "aria-live": "polite" }),
  );
  document.body.append(report);
  return report;
}

/** One row for each file of a paste, drop or selection. */
export class UploadReport {
  /** @type {HTMLElement[]} */
  #rows = [];

  /**
   * @param {number} index
   * @param {{name: string, text: string, path?: string}} outcome No `path` means a failure.
   */
  setOutcome(index, { name, text, path }) {
    const row = createElement(
      path ? "li" : "li.failed",
      {},
      createElement("p", {}, createElement("bdi", {}, name), `: ${text}`),
      path && createElement("code", {}, path),
      path && isSecureContext && createButton("button", {}, "Copy", () => copyPath(path)),
    );
    const [previousRow, lastRow] = [this.#rows[index], this.#rows.at(-1)];
    if (previousRow) previousRow.replaceWith(row);
    else lastRow?.after(row);
    this.#rows[index] = row;
  }

  show() {
    getElement("ul", ensureReport()).append(...this.#rows);
  }
}
