import { createElement, createSvgElement, setText } from "../../dom.js";
import { formatBytes, formatCount, joinMetadata, sumNumbers } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { renderHostName } from "../untrusted-text.js";

/** @import { HostTraffic } from "../../api-types.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { Section } from "./index.js" */

const OTHER_HOSTS_NAME = "other hosts"; // No host name contains a space.
const CHART_HEIGHT = 100;
const MIN_BAR_HEIGHT = 8; // Distinguishes a minute with little traffic from one with none.

/**
 * @param {number} sentBytes
 * @param {number} receivedBytes
 */
function formatTransfer(sentBytes, receivedBytes) {
  return `↑ ${formatBytes(sentBytes)}  ↓ ${formatBytes(receivedBytes)}`;
}

function createBarChart() {
  const barPath = createSvgElement("path", {});
  const node = createSvgElement(
    "svg",
    { class: "chart", role: "img", preserveAspectRatio: "none" },
    barPath,
  );

  /** @param {number[]} bytesPerMinute */
  function render(bytesPerMinute) {
    const peakBytes = Math.max(0, ...bytesPerMinute);
    const bars = bytesPerMinute.map((byteCount, index) => {
      if (!byteCount) return "";
      const height = Math.max(MIN_BAR_HEIGHT, (byteCount / peakBytes) * CHART_HEIGHT).toFixed(1);
      return `M${index} ${CHART_HEIGHT}v-${height}h.8V${CHART_HEIGHT}z`;
    });
    node.setAttribute("viewBox", `0 0 ${bytesPerMinute.length} ${CHART_HEIGHT}`);
    node.setAttribute(
      "aria-label",
      `Traffic in the last hour, at most ${formatBytes(peakBytes)} a minute`,
    );
    barPath.setAttribute("d", bars.join(""));
  }

  return { node, render };
}

/**
 * @param {HostTraffic} host
 * @returns {Row<HostTraffic>}
 */
function createHostRow({ name }) {
  const chart = createBarChart();
  const metadata = createElement("p.metadata");
  const title =
    name === OTHER_HOSTS_NAME ? createElement("span.muted", {}, name) : renderHostName(name);
  return {
    node: createElement("li.row.host", {}, title, chart.node, metadata),
    update({ connections, sent, received, series }) {
      setText(
        metadata,
        joinMetadata(formatTransfer(sent, received), formatCount(connections, "connection")),
      );
      chart.render(series);
    },
  };
}

/** @returns {Section} */
export function createTrafficSection() {
  const list = createKeyedList({
    createRow: createHostRow,
    getKey: ({ name }) => name,
    placeholder: ["No traffic in the last hour."],
    maxRowCount: 4,
    shouldReorder: true,
  });
  return {
    title: "Traffic",
    isInitiallyOpen: true,
    children: [list.node],
    render(state) {
      const { hosts } = state.traffic;
      list.render(hosts, state);
      if (!hosts.length) return null;
      const sentBytes = sumNumbers(hosts.map(({ sent }) => sent));
      const receivedBytes = sumNumbers(hosts.map(({ received }) => received));
      return { text: `last hour  ${formatTransfer(sentBytes, receivedBytes)}` };
    },
  };
}
