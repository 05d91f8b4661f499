// Paste and drop. A file is uploaded to the box, and its path is pasted into the terminal.

import { createElement, findClosest } from "../dom.js";
import { callApi, sessionEndSignal } from "../session.js";
import { getErrorMessage, showStatus } from "../status.js";
import { UploadReport } from "./upload-report.js";

/** @import { TerminalView } from "./view.js" */

// The portal enforces this too, but a browser reads the response only after sending the whole body.
const MAX_FILE_MIB = 100;
const POLL_INTERVAL_MS = 100;
// Longer than the heartbeat of websocket.js takes to detect a dead connection.
const PASTE_CONFIRMATION_MS = 10_000;

/**
 * Resolve to false if `condition` is still false after `timeoutMs`.
 * @param {() => boolean} condition
 */
async function waitUntil(condition, timeoutMs = Infinity) {
  const deadline = performance.now() + timeoutMs;
  while (!condition()) {
    if (performance.now() > deadline) return false;
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
  }
  return true;
}

/**
 * Resolve to the file's path in the box.
 * @param {File} file
 */
async function uploadFile(file) {
  if (file.size > MAX_FILE_MIB * 1024 * 1024)
    throw new Error(`The file is over ${MAX_FILE_MIB} MiB. Copy it into the project instead.`);
  // fetch would report an unreadable file as a network failure.
  try {
    const reader = file.stream().getReader();
    await reader.read();
    await reader.cancel();
  } catch {
    throw new Error("It is a directory, or cannot be read. Copy it into the project instead.");
  }
  /** @type {{path: string}} */
  const { path } = await callApi("POST", `api/uploads/${encodeURIComponent(file.name)}`, file);
  return path;
}

/**
 * Upload each file even if another fails, and paste the paths in order. The report appears only
 * if a file is not both saved and pasted at once.
 * @param {File[]} files
 * @param {TerminalView} view
 */
async function uploadFiles(files, view) {
  const report = new UploadReport();
  const isClosed = () => !view.element.isConnected;
  const showReport = () => sessionEndSignal.aborted || report.show();
  /** @type {string[]} */
  const paths = [];
  let pasteQueue = Promise.resolve();

  /**
   * @param {string} path
   * @param {(text: string) => void} setText
   */
  async function pastePath(path, setText) {
    await waitUntil(() => view.isAttached || isClosed());
    if (isClosed()) return setText("Saved, but its terminal was closed.");
    view.paste(`${path} `);
    setText("Saved, and its path was pasted.");
    void waitUntil(() => !view.isAttached, PASTE_CONFIRMATION_MS).then((hasDetached) => {
      if (!hasDetached || isClosed()) return;
      setText("Saved, but the connection dropped, so its path may not have been pasted.");
      showReport();
    });
  }

  for (const [index, file] of files.entries()) {
    const { name } = file;
    showStatus(`Uploading ${name}…`);
    try {
      const path = await uploadFile(file);
      const setText = (/** @type {string} */ text) =>
        report.setOutcome(index, { name, text, path });
      paths.push(path);
      setText("Saved. Its path will be pasted when the terminal reconnects.");
      if (!view.isAttached) showReport();
      pasteQueue = pasteQueue.then(() => pastePath(path, setText));
    } catch (error) {
      report.setOutcome(index, { name, text: getErrorMessage(error) });
      showReport();
    }
  }
  if (files.length > 1) showStatus(`Saved ${paths.length} of ${files.length} files.`);
  else showStatus(paths.length ? `Saved as ${paths[0]}` : "");
  if (view.isAttached) view.focus();
}

/** @param {TerminalView} view */
export function openFilePicker(view) {
  const picker = createElement("input", { type: "file", multiple: "" });
  picker.addEventListener("change", () => uploadFiles([...(picker.files ?? [])], view));
  picker.click();
}

/**
 * @param {HTMLElement} terminalArea
 * @param {() => TerminalView | null} getWritableView
 */
export function listenForFiles(terminalArea, getWritableView) {
  /**
   * @param {Event} event
   * @param {FileList} files
   * @param {string} text Pasted instead of `files`, unless it is empty.
   */
  function pasteOrUpload(event, files, text) {
    event.preventDefault();
    event.stopPropagation();
    const view = getWritableView();
    if (!view) showStatus("This terminal is read-only. Use one of your own.");
    else if (text) view.paste(text);
    else void uploadFiles([...files], view);
  }

  /** @param {ClipboardEvent} event */
  function handlePaste(event) {
    const data = event.clipboardData;
    if (!data || !findClosest(event.target, ".terminal-view")) return;
    const text = data.getData("text/plain");
    // Spreadsheets add an image to copied cells, and file managers add the name to a copied file.
    const isText = !data.files.length || (data.types.includes("text/html") && text);
    pasteOrUpload(event, data.files, isText ? text : "");
  }

  terminalArea.addEventListener("paste", handlePaste, true);

  // On the window, because the browser would navigate to a file dropped outside the terminal.
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    terminalArea.classList.add("drag-over");
  });
  addEventListener("dragleave", () => terminalArea.classList.remove("drag-over"));
  addEventListener("drop", (event) => {
    terminalArea.classList.remove("drag-over");
    if (event.dataTransfer?.types.includes("Files"))
      pasteOrUpload(event, event.dataTransfer.files, "");
  });
}
