import "./main.css";
import { mountAccount } from "./account.js";
import { mountConnectionNotice } from "./connection-notice.js";
import { getElement } from "./dom.js";
import { mountPanel } from "./panel/index.js";
import { createPanelLayout } from "./panel/layout.js";
import { mountTerminals } from "./terminal/index.js";
import { trackVisualViewport } from "./viewport.js";

const tabBar = getElement("#tab-bar");
const terminalArea = getElement("#terminal-area");

function focusTerminal() {
  // All views but the active one are inert, and ignore focus().
  for (const input of terminalArea.querySelectorAll("textarea")) input.focus();
}

trackVisualViewport();
// Before the terminals, so that they start at their final width.
const layout = createPanelLayout({
  panel: getElement("#panel"),
  toggleButton: getElement("#panel-toggle"),
  tabBar,
  terminals: getElement("#terminals"),
  focusTerminal,
});
const { getConnectionState } = mountTerminals({
  tabBar,
  terminalArea,
  keyBarContainer: getElement("#key-bar-container"),
});
mountConnectionNotice(getElement("#connection-notice"), getConnectionState);
void mountAccount(({ role }) => mountPanel({ layout, notice: getElement("#notice"), role }));
