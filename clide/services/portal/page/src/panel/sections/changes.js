import { createElement, setText } from "../../dom.js";
import { createActionButton } from "../actions.js";
import { formatCount } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { describeCheckpoint } from "../project-store.js";
import { confirmAndUndoAll, createViewPatchButton } from "../undo.js";
import { renderFileName, sanitizeLine } from "../untrusted-text.js";

/** @import { FileChange, ProjectState, SkippedFile } from "../../api-types.js" */
/** @import { PanelContext, Section } from "./index.js" */

/** @type {Partial<Record<string, string>>} */
const CHANGE_TYPE_CLASSES = { added: "success", deleted: "error" };

/** @param {SkippedFile} file */
function createSkippedRow(file) {
  const changeType = createElement("span.change-type.muted", {}, "skipped");
  const reason = createElement(
    "p.muted",
    {},
    file.why,
    file.state === "gone" && "; it no longer exists",
  );
  return {
    node: createElement(
      "li.row.change",
      {},
      changeType,
      createElement("div", {}, renderFileName(file), reason),
    ),
  };
}

/** @param {ProjectState} projectState */
function formatFooter({ since, problem }) {
  const omittedCount = since && since.changed - since.changes.length;
  const sentences = [
    omittedCount && `${formatCount(omittedCount, "more change")}; clide diff lists them.`,
    since?.changed_in_git && `${formatCount(since.changed_in_git, "change")} in .git.`,
    problem && sanitizeLine(problem),
  ];
  return sentences.filter(Boolean).join(" ");
}

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createChangesSection({ actions, project }) {
  /** @param {{checkpointId: number, file: FileChange}} item */
  function createChangeRow({ checkpointId, file }) {
    const changeType = createElement(
      `span.change-type.${CHANGE_TYPE_CLASSES[file.change] ?? "muted"}`,
      {},
      file.change,
    );
    const buttons = actions.createButtonGroup(createViewPatchButton(project, checkpointId, file));
    return {
      node: createElement(
        "li.row.change",
        {},
        changeType,
        createElement("div", {}, renderFileName(file)),
        buttons,
      ),
    };
  }

  const changeList = createKeyedList({
    createRow: createChangeRow,
    maxRowCount: 8,
    shouldReorder: true,
  });
  const skippedList = createKeyedList({ createRow: createSkippedRow, maxRowCount: 3 });
  const caption = createElement("p.metadata.caption");
  const undoAllButton = createActionButton({
    label: "Undo all",
    action: () => confirmAndUndoAll(project),
  });
  const header = createElement(
    "div.row",
    {},
    createElement("div", {}, caption),
    actions.createButtonGroup(undoAllButton),
  );
  const footer = createElement("p.placeholder");
  return {
    title: "Changes",
    isOperatorOnly: true,
    children: [header, changeList.node, skippedList.node, footer],
    render(state) {
      const { since } = project.state;
      // Directories come last, or one new path's parents would fill the first rows.
      const files = [...(since?.changes ?? [])].sort(
        (a, b) => Number(a.kind === "folder") - Number(b.kind === "folder"),
      );
      changeList.render(
        since ? files.map((file) => ({ checkpointId: since.checkpoint.id, file })) : [],
        state,
      );
      skippedList.render(since?.skipped ?? [], state);
      setText(caption, since ? `Since ${describeCheckpoint(since.checkpoint, state.now)}` : "");
      setText(footer, formatFooter(project.state));
      if (!since) return null;
      if (since.changed) return { text: formatCount(since.changed, "path") };
      return { text: since.changed_in_git ? "only in .git" : "none" };
    },
  };
}
