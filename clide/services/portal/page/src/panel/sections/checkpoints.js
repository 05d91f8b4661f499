import { createElement, setText } from "../../dom.js";
import { callApi } from "../../session.js";
import { createActionButton } from "../actions.js";
import { formatAge, formatBytes, formatCount, joinMetadata } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { formatReasons } from "../project-store.js";
import { confirmAndRestore } from "../undo.js";

/** @import { Checkpoint } from "../../api-types.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { PanelContext, Section } from "./index.js" */

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createCheckpointsSection({ actions, project }) {
  /** @param {number} id */
  async function compareWithCheckpoint(id) {
    await project.selectCheckpoint(id === project.state.listing?.default ? null : id);
    document.querySelector('#panel [aria-label="Changes"] details')?.setAttribute("open", "");
  }

  /**
   * @param {Checkpoint} checkpoint
   * @returns {Row<Checkpoint>}
   */
  function createCheckpointRow({ id, reasons }) {
    const title = createElement("p.checkpoint-title");
    const metadata = createElement("p.metadata");
    const compareButton = createActionButton({
      label: "Compare",
      accessibleName: `Compare with checkpoint ${id}`,
      action: () => compareWithCheckpoint(id),
    });
    const restoreButton =
      reasons.includes("undo") &&
      createActionButton({
        label: "Restore",
        accessibleName: `Restore checkpoint ${id}`,
        action: () => confirmAndRestore(project, id, []),
      });
    const node = createElement(
      "li.row",
      {},
      createElement("div", {}, title, metadata),
      actions.createButtonGroup(restoreButton, compareButton),
    );
    return {
      node,
      update(checkpoint, { now }) {
        const { time, files: fileCount, size, lost: lostCount } = checkpoint;
        const lostText = lostCount > 0 && `${formatCount(lostCount, "file")} lost`;
        setText(title, `${id}. ${formatReasons(checkpoint)}`);
        setText(
          metadata,
          joinMetadata(
            formatAge(now - time),
            formatCount(fileCount, "file"),
            formatBytes(size),
            lostText,
          ),
        );
        node.ariaCurrent = String(id === project.state.since?.checkpoint.id);
      },
    };
  }

  async function takeCheckpoint() {
    /** @type {Checkpoint} */
    const { id } = await callApi("POST", "api/checkpoints");
    await project.reload();
    return `The project is saved in checkpoint ${id}.`;
  }

  const list = createKeyedList({
    createRow: createCheckpointRow,
    getKey: ({ id, reasons }) => `${id} ${reasons.includes("undo")}`,
    maxRowCount: 5,
  });
  const diskUsage = createElement("p.metadata");
  const takeButton = createActionButton({
    label: "Take one now",
    accessibleName: "Take a checkpoint",
    action: takeCheckpoint,
  });
  const header = createElement(
    "div.row",
    {},
    createElement("div", {}, diskUsage),
    actions.createButtonGroup(takeButton),
  );
  return {
    title: "Checkpoints",
    isOperatorOnly: true,
    children: [header, list.node],
    render(state) {
      const { listing, problem } = project.state;
      list.render(listing?.checkpoints ?? [], state);
      if (!listing) return problem ? { text: "none", severity: "warning" } : null;
      setText(diskUsage, `${formatBytes(listing.used)} of ${formatBytes(listing.bound)} in use`);
      if (!listing.enabled) return { text: "off", severity: "warning" };
      if (listing.damage) return { text: "damaged", severity: "error" };
      if (listing.problem) return { text: "failing", severity: "error" };
      return { text: `${listing.checkpoints.length} stored` };
    },
  };
}
