// The header's button that stops the agent. It does not depend on the panel's connection.

import { confirmAction } from "../dialog.js";
import { createElement } from "../dom.js";
import { callApi } from "../session.js";
import { createActionButton } from "./actions.js";

async function confirmAndHalt() {
  const isConfirmed = await confirmAction({
    title: "Stop every program in the box?",
    detail: "Every agent and shell ends immediately, in all terminals. Files are not changed.",
    submitLabel: "Stop all",
  });
  if (!isConfirmed) return;
  await callApi("POST", "api/halt");
  return "Stopped every program.";
}

export function createHaltButton() {
  const button = createActionButton({ label: "Stop the agent", action: confirmAndHalt });
  // A narrow screen shows only the first word.
  button.replaceChildren(
    createElement("span", {}, "Stop", createElement("span.label-suffix", {}, " the agent")),
  );
  return createElement("div.actions", { id: "halt" }, button);
}
