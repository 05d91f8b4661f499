// Banners for files that the operator's machine may execute, and for a failed checkpoint.

import { confirmAction } from "../dialog.js";
import { createElement } from "../dom.js";
import { callApi } from "../session.js";
import { createActionButton } from "./actions.js";
import { createBannerRow } from "./banners.js";
import { createKeyedList } from "./keyed-list.js";
import { createViewPatchButton } from "./undo.js";
import { renderFileName, renderPatch, sanitizeLine } from "./untrusted-text.js";

/** @import { Finding, HostFileWarning, PanelState } from "../api-types.js" */
/** @import { Child } from "../dom.js" */
/** @import { PanelContext } from "./sections/index.js" */
/** @typedef {{checkpointError: string} | {finding: Finding} | {warning: HostFileWarning}} Item */

/** @param {PanelContext} context */
export function createHostFileBanners({ actions, project }) {
  /**
   * @param {{title: string, name: string, description: string}} content
   * @param {Child[]} buttons
   */
  function createFileRow({ title, name, description }, ...buttons) {
    const text = createElement(
      "div",
      {},
      createElement("strong", {}, title),
      renderFileName({ name }),
      createElement("p.muted", {}, sanitizeLine(description)),
    );
    return {
      node: createElement(
        "li.banner.warning.host-file",
        {},
        text,
        actions.createButtonGroup(...buttons),
      ),
    };
  }

  /** @param {Finding} finding */
  function createFindingRow({ id, name, what: description, text }) {
    const viewButton = createActionButton({
      label: "View",
      accessibleName: `View: ${sanitizeLine(name)}`,
      async action() {
        const title = `Found in ${sanitizeLine(name)}`;
        if (!(await confirmAction({ title, detail: renderPatch(text), submitLabel: "Dismiss" })))
          return;
        await callApi("POST", `api/findings/${encodeURIComponent(id)}/dismiss`);
        await project.reload();
      },
    });
    return createFileRow({ title: "Found in git's files", name, description }, viewButton);
  }

  /** @param {HostFileWarning} warning */
  function createWarningRow(warning) {
    const { path, name, fingerprint, checkpoint: checkpointId, host_runs: description } = warning;
    const viewButton = checkpointId ? createViewPatchButton(project, checkpointId, warning) : null;
    const acknowledgeButton = createActionButton({
      label: "Acknowledge",
      accessibleName: `Acknowledge: ${sanitizeLine(name)}`,
      async action() {
        await callApi("POST", "api/warnings/acknowledge", { path, fingerprint });
        await project.reload();
      },
    });
    return createFileRow(
      { title: "Your machine may run this", name, description },
      viewButton,
      acknowledgeButton,
    );
  }

  /** @param {Item} item */
  function createRow(item) {
    if ("finding" in item) return createFindingRow(item.finding);
    if ("warning" in item) return createWarningRow(item.warning);
    return createBannerRow({
      severity: "error",
      title: "Could not take a checkpoint",
      text: item.checkpointError,
    });
  }

  const list = createKeyedList({ createRow, maxRowCount: 2 });
  return {
    node: createElement(
      "div",
      { role: "region", "aria-label": "Files that your machine runs" },
      list.node,
    ),
    /** @param {PanelState} state */
    render(state) {
      const { findings, since, listing } = project.state;
      const items = [
        ...(listing?.problem ? [{ checkpointError: listing.problem }] : []),
        ...findings.map((finding) => ({ finding })),
        ...(since?.warnings ?? []).map((warning) => ({ warning })),
      ];
      list.render(items, state);
    },
  };
}
