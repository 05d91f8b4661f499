import { createElement } from "../../dom.js";
import { createKeyedList } from "../keyed-list.js";

/** @import { KeyStatus } from "../../api-types.js" */
/** @import { Section } from "./index.js" */

/** @param {KeyStatus} keyStatus */
function createKeyRow({ title, source, key: settingName }) {
  const { dotClass, description } = {
    key: { dotClass: "success", description: createElement("code", {}, settingName) },
    "own login": { dotClass: "warning", description: "own login, stored in the box" },
    none: { dotClass: "unset", description: "not set" },
  }[source];
  const label = createElement("div", {}, createElement(`span.status-dot.${dotClass}`), title);
  return { node: createElement("li.row", {}, label, createElement("span.muted", {}, description)) };
}

/** @returns {Section} */
export function createKeysSection() {
  const list = createKeyedList({ createRow: createKeyRow });
  const hint = createElement(
    "p.placeholder",
    {},
    "On the host, add a provider's key with ",
    createElement("code", {}, "clide login"),
    ", and any other key or token to .env.",
  );
  return {
    title: "Keys",
    children: [list.node, hint],
    render(state) {
      list.render(state.keys, state);
      const configuredCount = state.keys.filter(({ source }) => source !== "none").length;
      return { text: `${configuredCount} of ${state.keys.length} set` };
    },
  };
}
