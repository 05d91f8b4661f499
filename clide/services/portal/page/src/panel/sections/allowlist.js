import { confirmAction } from "../../dialog.js";
import { createElement, setText } from "../../dom.js";
import { callApi } from "../../session.js";
import { showStatus } from "../../status.js";
import { allowEntry, createDurationButtons, createPostButton } from "../actions.js";
import { unlockLayout } from "../click-guard.js";
import { formatDuration, formatTimeRemaining } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { renderEntry } from "../untrusted-text.js";

/** @import { AllowlistEntry, AllowPreview } from "../../api-types.js" */
/** @import { Actions } from "../actions.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { PanelContext, Section } from "./index.js" */
/** @typedef {AllowlistEntry & {isRevoked: boolean}} ListedEntry */
/** @typedef {{origin: string, entries: ListedEntry[]}} OriginGroup */

// These groups come first and start expanded.
const USER_ORIGIN_TITLES = new Map([
  ["grant", "Grants"],
  ["CLIDE_ALLOWED_HOSTS", "CLIDE_ALLOWED_HOSTS"],
]);

/**
 * Return a status message, or nothing if the operator cancels.
 * @param {string} userInput
 * @param {number} seconds 0 is permanent.
 */
async function allowUserInput(userInput, seconds) {
  /** @type {AllowPreview} */
  const preview = await callApi("POST", "api/allow/preview", { entry: userInput, seconds });
  const { entry } = preview;
  if (preview.is_path_ignored) {
    const detail =
      "A URL opens its whole host, whatever its path. To allow only some paths, cancel and enter a rule such as GET:example.com/docs/*.";
    if (!(await confirmAction({ title: `Allow all of ${entry}?`, detail, submitLabel: "Allow" })))
      return;
  }
  unlockLayout();
  const statusMessage = await allowEntry("api/allow", entry, seconds);
  if (preview.seconds === seconds) return statusMessage;
  const period = preview.seconds ? `for ${formatDuration(preview.seconds)} more` : "permanently";
  return `${entry} is already allowed ${period}. To shorten that, revoke it first.`;
}

/** @param {Actions} actions */
function createEntryForm(actions) {
  const input = createElement("input", {
    "aria-label": "Entry to allow",
    "aria-describedby": "entry-error",
    placeholder: "example.com, db:5432 or @rust",
    autocapitalize: "none",
    autocomplete: "off",
    spellcheck: false,
    enterkeyhint: "done",
  });
  const errorElement = createElement("p.error", { id: "entry-error", role: "alert" });

  /** @param {string} message Empty to clear the error. */
  function setError(message) {
    errorElement.textContent = message;
    input.ariaInvalid = String(message !== "");
  }

  /** @param {number} seconds */
  async function submitEntry(seconds) {
    const submittedValue = input.value;
    setError("");
    showStatus(""); // The previous entry's confirmation would contradict an error.
    if (!submittedValue.trim()) throw new Error("Enter an entry to allow, such as example.com.");
    const statusMessage = await allowUserInput(submittedValue.trim(), seconds);
    if (statusMessage && input.value === submittedValue) input.value = "";
    return statusMessage;
  }

  const [hourButton, alwaysButton] = createDurationButtons(
    "the typed entry",
    submitEntry,
    setError,
  );
  hourButton.classList.remove("primary");
  input.addEventListener("keydown", ({ key, isComposing }) => {
    if (key === "Enter" && !isComposing) hourButton.click();
  });
  return createElement(
    "div.entry-form",
    {},
    input,
    actions.createButtonGroup(hourButton, alwaysButton),
    errorElement,
  );
}

/**
 * @param {ListedEntry} listedEntry
 * @param {Actions} actions
 * @returns {Row<ListedEntry>}
 */
function createEntryRow({ entry, origin, revocable, isRevoked }, actions) {
  // Revoking a "!" grant restores the entry that it denies.
  const isDenyGrant = origin === "grant" && entry.startsWith("!");
  const subject = isDenyGrant ? entry.slice(1) : entry;
  const button = createPostButton({
    label: isDenyGrant ? "Restore" : "Revoke",
    subject,
    path: "api/revoke",
    body: { entry },
    successMessage: `${isDenyGrant ? "Restored" : "Revoked"} ${subject}.`,
  });
  const expiry = createElement("span.expiry");
  const node = createElement(
    isDenyGrant || isRevoked ? "li.row.revoked" : "li.row",
    {},
    createElement("div", {}, renderEntry(subject)),
    expiry,
    revocable && !isRevoked && actions.createButtonGroup(button),
  );
  const defaultStatus = origin === "grant" ? "always" : entry.startsWith("!") ? "denied" : "";
  const statusText = isDenyGrant || isRevoked ? "revoked" : defaultStatus;
  return {
    node,
    update: ({ expires }, { now }) =>
      setText(expiry, expires ? formatTimeRemaining(expires - now) : statusText),
  };
}

/**
 * @param {OriginGroup} group
 * @param {Actions} actions
 * @returns {Row<OriginGroup>}
 */
function createGroupRow({ origin }, actions) {
  const list = createKeyedList({
    createRow: (/** @type {ListedEntry} */ entry) => createEntryRow(entry, actions),
    getKey: ({ entry, revocable, isRevoked }) => JSON.stringify([entry, revocable, isRevoked]),
  });
  const entryCount = createElement("span.summary-text");
  const title = createElement("h3", {}, USER_ORIGIN_TITLES.get(origin) ?? origin);
  const details = createElement(
    "details.origin",
    {},
    createElement("summary", {}, title, entryCount),
    list.node,
  );
  details.open = USER_ORIGIN_TITLES.has(origin);
  return {
    node: createElement("li.group", {}, details),
    update({ entries }, state) {
      setText(entryCount, `${entries.length}`);
      list.render(entries, state);
    },
  };
}

/**
 * @param {AllowlistEntry[]} allEntries
 * @returns {OriginGroup[]}
 */
function groupByOrigin(allEntries) {
  const entryTexts = new Set(allEntries.map(({ entry }) => entry));
  const listedEntries = allEntries.map((item) => {
    const denyEntry = `!${item.entry.replace(/^passthrough:/, "")}`;
    return { ...item, isRevoked: item.origin !== "grant" && entryTexts.has(denyEntry) };
  });
  const origins = new Set([
    ...USER_ORIGIN_TITLES.keys(),
    ...allEntries.map(({ origin }) => origin),
  ]);
  return [...origins]
    .map((origin) => ({ origin, entries: listedEntries.filter((item) => item.origin === origin) }))
    .filter(({ entries }) => entries.length > 0);
}

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createAllowlistSection({ actions }) {
  const list = createKeyedList({
    createRow: (/** @type {OriginGroup} */ group) => createGroupRow(group, actions),
    getKey: ({ origin }) => origin,
    placeholder: ["No entries."],
  });
  return {
    title: "Allowlist",
    isInitiallyOpen: true,
    children: [actions.isOperator && createEntryForm(actions), list.node],
    render(state) {
      list.render(groupByOrigin(state.entries), state);
      return { text: `${state.entries.length}` };
    },
  };
}
