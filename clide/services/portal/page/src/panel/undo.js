// The dialogs that confirm an undo. The box rejects an undo whose preview token is out of date.

import { confirmAction } from "../dialog.js";
import { createElement } from "../dom.js";
import { callApi } from "../session.js";
import { createActionButton } from "./actions.js";
import { formatCount } from "./format.js";
import { describeCheckpoint } from "./project-store.js";
import { renderPatch, sanitizeLine, sanitizeLines } from "./untrusted-text.js";

/** @import { FileChange, UndoPreview, UndoResult } from "../api-types.js" */
/** @import { ProjectStore } from "./project-store.js" */

const RUNNING_AGENT_NOTE =
  "An agent is running. It is paused during the undo, and may change files again afterwards.";
const SAVED_STATE_NOTE = "The current state is saved first. Skipped files are not changed.";

/**
 * @param {number} checkpointId
 * @param {string[]} paths Empty for the whole project.
 * @returns {Promise<UndoPreview>}
 */
function fetchPreview(checkpointId, paths) {
  return callApi("POST", "api/undo/preview", { id: checkpointId, paths });
}

/** @param {UndoPreview} preview */
function renderPreview(
  { summary, agent_is_running: isAgentRunning },
  { shouldShowSummary = true } = {},
) {
  const summaryLines = summary.map((line) =>
    createElement(line.startsWith(" ") ? "span" : "strong", {}, ...sanitizeLines(line)),
  );
  return createElement(
    "span.undo-preview",
    {},
    isAgentRunning && createElement("strong.banner.warning", {}, RUNNING_AGENT_NOTE),
    shouldShowSummary && createElement("span.undo-summary", { translate: "no" }, ...summaryLines),
  );
}

/**
 * Return a status message. Throw if a path was not restored.
 * @param {ProjectStore} project
 * @param {UndoPreview} preview
 * @param {string[]} paths
 */
async function requestUndo(project, { checkpoint, token }, paths) {
  /** @type {Promise<UndoResult>} */
  const request = callApi("POST", "api/undo", { id: checkpoint.id, paths, token });
  const { saved, undone, left: unrestoredPaths } = await request.finally(() => project.reload());
  const message = `Undid ${formatCount(undone, "change")}. The previous state is checkpoint ${saved}.`;
  if (!unrestoredPaths.length) return message;
  const { name, why } = unrestoredPaths[0];
  throw new Error(
    `${message} Could not restore ${formatCount(unrestoredPaths.length, "path")}, such as ${name}: ${why}.`,
  );
}

/** @param {ProjectStore} project */
export async function confirmAndUndoAll(project) {
  // A run that has just started changes the default checkpoint.
  await project.reload();
  if (!project.state.since)
    return "There is no checkpoint to restore. Choose one under Checkpoints.";
  return confirmAndRestore(project, project.state.since.checkpoint.id, [], "Undo");
}

/**
 * @param {ProjectStore} project
 * @param {number} checkpointId
 * @param {string[]} paths Empty for the whole project.
 */
export async function confirmAndRestore(project, checkpointId, paths, submitLabel = "Restore") {
  const preview = await fetchPreview(checkpointId, paths);
  if (!preview.change_count && !preview.left.length)
    return `There is nothing to undo: the files match checkpoint ${checkpointId}.`;
  const detail = renderPreview(preview);
  detail.append(SAVED_STATE_NOTE);
  const title = `Restore ${describeCheckpoint(preview.checkpoint, project.state.now)}?`;
  if (await confirmAction({ title, detail, submitLabel }))
    return requestUndo(project, preview, paths);
}

/**
 * Return a button that shows the patch of one file and offers to undo it.
 * @param {ProjectStore} project
 * @param {number} checkpointId
 * @param {{path: string, name: string}} file
 */
export function createViewPatchButton(project, checkpointId, { path, name }) {
  async function showPatchDialog() {
    // The preview comes first, so that a change between the two requests invalidates its token.
    const preview = await fetchPreview(checkpointId, [path]);
    /** @type {{changes: FileChange[]}} */
    const { changes } = await callApi("POST", "api/diff", { id: checkpointId, paths: [path] });
    const patch = changes.map((change) => change.patch ?? "").join("") || "No lines differ.";
    const shouldShowSummary =
      preview.change_count > 1 || preview.process_count > 0 || preview.left.length > 0;
    const detail = renderPreview(preview, { shouldShowSummary });
    detail.append(renderPatch(patch));
    const title = `${sanitizeLine(name)}, since checkpoint ${checkpointId}`;
    if (await confirmAction({ title, detail, submitLabel: "Undo this" }))
      return requestUndo(project, preview, [path]);
  }
  return createActionButton({
    label: "View",
    accessibleName: `View: ${sanitizeLine(name)}`,
    action: showPatchDialog,
  });
}
