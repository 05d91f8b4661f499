import { createElement, setText } from "../../dom.js";
import { createPostButton } from "../actions.js";
import { formatAge, joinMetadata } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { escapeNonAscii, renderAgentQuote, renderEntry, sanitizeLine } from "../untrusted-text.js";
import { formatDenials } from "./blocked.js";

/** @import { AccessRequest } from "../../api-types.js" */
/** @import { Actions } from "../actions.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { PanelContext, Section } from "./index.js" */

/** @param {AccessRequest} request */
export const getRequestKey = ({ id, entry, caution }) => JSON.stringify([id, entry, caution]);

/**
 * @param {AccessRequest} request
 * @param {Actions} actions
 * @returns {Row<AccessRequest>}
 */
export function createRequestRow({ id, entry, reason, caution }, actions) {
  const apiPath = `api/requests/${encodeURIComponent(id)}`;
  const metadata = createElement("p.metadata");
  const node = createElement(
    "li.allowable.access-request",
    {},
    renderEntry(entry),
    metadata,
    renderAgentQuote(reason),
    caution && createElement("p.caution", {}, `Caution: ${sanitizeLine(caution)}`),
    actions.createButtonGroup(
      ...actions.createAllowButtons(`${apiPath}/approve`, entry),
      createPostButton({
        label: "Decline",
        subject: entry,
        path: `${apiPath}/decline`,
        successMessage: `Declined ${escapeNonAscii(entry)}.`,
      }),
    ),
  );
  return {
    node,
    update({ time }, { now, blocked }) {
      const denials = blocked.filter(({ request_id: requestId }) => requestId === id);
      const denialText = denials.length > 0 && formatDenials(denials, now);
      setText(metadata, joinMetadata(`Requested ${formatAge(now - time)}`, denialText));
    },
  };
}

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createRequestsSection({ actions }) {
  const list = createKeyedList({
    createRow: (request) => createRequestRow(request, actions),
    getKey: getRequestKey,
    placeholder: [
      "None. The agent sends one with ",
      createElement("code", {}, "clide request"),
      ".",
    ],
  });
  return {
    title: "Requests",
    isInitiallyOpen: true,
    children: [list.node],
    render(state) {
      list.render(state.requests, state);
      return state.requests.length
        ? { text: `${state.requests.length} waiting`, severity: "warning" }
        : null;
    },
  };
}
