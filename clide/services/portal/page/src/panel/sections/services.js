import { createElement } from "../../dom.js";
import { createKeyedList } from "../keyed-list.js";
import { sanitizeLine } from "../untrusted-text.js";

/** @import { PanelState, ServiceStatus } from "../../api-types.js" */
/** @import { Section } from "./index.js" */

/** @param {PanelState} state */
export const getFailingServices = (state) => state.services.filter(({ problem }) => problem);

/** @param {ServiceStatus} service */
function createServiceRow({ name, problem }) {
  const statusDot = createElement(problem ? "span.status-dot.error" : "span.status-dot.success");
  const statusText = problem
    ? createElement("span.error", {}, sanitizeLine(problem))
    : createElement("span.muted", {}, "healthy");
  return {
    node: createElement("li.row", {}, createElement("div", {}, statusDot, name), statusText),
  };
}

/** @returns {Section} */
export function createServicesSection() {
  const list = createKeyedList({ createRow: createServiceRow });
  return {
    title: "Services",
    children: [list.node],
    render(state) {
      list.render(state.services, state);
      const failingNames = getFailingServices(state).map(({ name }) => name);
      if (failingNames.length)
        return { text: `${failingNames.join(", ")} failing`, severity: "error" };
      if (!state.services.length) return { text: "no report yet" };
      return { text: "all healthy", severity: "success" };
    },
  };
}
