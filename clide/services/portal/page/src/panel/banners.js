// Banners for errors, warnings and notes that apply to the whole box.

import { createElement } from "../dom.js";
import { createKeyedList } from "./keyed-list.js";
import { sanitizeLine } from "./untrusted-text.js";

/** @import { PanelState } from "../api-types.js" */
/** @typedef {{severity: "error" | "warning" | "muted", title?: string, text: string}} Banner */

/** @param {PanelState} state */
export function getAlertBanners({ firewall, problem, restart_needed: changedSettings }) {
  /** @type {Banner[]} */
  const banners = [];
  if (!firewall) {
    const text = "CLIDE_FIREWALL=0 lets the agent reach any host.";
    banners.push({ severity: "error", title: "The firewall is off", text });
  }
  if (problem) {
    banners.push({
      severity: "error",
      title: "The saved settings were not applied",
      text: problem,
    });
  }
  if (changedSettings.length) {
    const text = `Run clide down, then clide up, to apply ${changedSettings.join(", ")}.`;
    banners.push({ severity: "warning", title: "A restart is needed", text });
  }
  return banners;
}

/** @param {Banner} banner */
export function createBannerRow({ severity, title, text }) {
  const heading = title && createElement("strong", {}, title);
  return { node: createElement(`li.banner.${severity}`, {}, heading, sanitizeLine(text)) };
}

export function createBanners() {
  const list = createKeyedList({ createRow: createBannerRow });
  return {
    node: list.node,
    /** @param {PanelState} state */
    render(state) {
      /** @type {Banner[]} */
      const notes = state.notes.map((text) => ({ severity: "muted", text }));
      list.render([...getAlertBanners(state), ...notes], state);
    },
  };
}
