// The bar below the sections that offers to revert the latest undo, wherever that was made.

import { createElement, createIconButton, setText } from "../dom.js";
import { createActionButton } from "./actions.js";
import { formatAge, formatCount, joinMetadata } from "./format.js";
import { createKeyedList } from "./keyed-list.js";
import { confirmAndRestore } from "./undo.js";
import { sanitizeLine } from "./untrusted-text.js";

/** @import { Checkpoint, LastUndo, PanelState } from "../api-types.js" */
/** @import { Row } from "./keyed-list.js" */
/** @import { PanelContext } from "./sections/index.js" */

const HIDDEN_UNDO_STORAGE_KEY = "clide.hidden-undo.1";

/**
 * @param {LastUndo} undo
 * @param {Checkpoint[]} checkpoints
 */
function describeUndo({ checkpoint, paths }, checkpoints) {
  // Reverting an undo brings changes back, so "Undid" would say the opposite.
  const isRevert = checkpoints.find(({ id }) => id === checkpoint)?.reasons.includes("undo");
  if (!paths.length) return isRevert ? "Restored all files" : "Undid all changes";
  const scope = paths.length > 1 ? formatCount(paths.length, "path") : sanitizeLine(paths[0].name);
  return `${isRevert ? "Restored" : "Undid"} ${scope}`;
}

/** @param {PanelContext} context */
export function createLastUndoBar({ project, forceRender }) {
  /**
   * @param {LastUndo} undo
   * @returns {Row<LastUndo>}
   */
  function createUndoRow(undo) {
    const metadata = createElement("p.metadata");
    const paths = undo.paths.map(({ path }) => path);
    const revertButton = createActionButton({
      selector: "button",
      label: "Revert this undo",
      action: () => confirmAndRestore(project, undo.saved, paths),
    });
    const hideButton = createIconButton("close", "Hide this undo", {}, () => {
      localStorage.setItem(HIDDEN_UNDO_STORAGE_KEY, String(undo.time));
      hideButton.blur(); // A row that has the focus is not removed.
      forceRender();
    });
    const titleText = describeUndo(undo, project.state.listing?.checkpoints ?? []);
    const title = createElement("p.undo-title", {}, titleText);
    return {
      node: createElement(
        "li.row.last-undo",
        {},
        createElement("div", {}, title, metadata),
        createElement("div.actions", {}, revertButton, hideButton),
      ),
      update: ({ time, checkpoint }, { now }) =>
        setText(metadata, joinMetadata(formatAge(now - time), `checkpoint ${checkpoint}`)),
    };
  }

  const list = createKeyedList({ createRow: createUndoRow });
  return {
    node: list.node,
    /** @param {PanelState} state */
    render(state) {
      const { last_undo: undo, last_run_time: lastRunTime } = project.state.listing ?? {};
      // After a later run, reverting would also discard that run's work.
      const isOffered =
        undo &&
        undo.time > (lastRunTime ?? 0) &&
        localStorage.getItem(HIDDEN_UNDO_STORAGE_KEY) !== String(undo.time);
      list.render(isOffered ? [undo] : [], state);
    },
  };
}
