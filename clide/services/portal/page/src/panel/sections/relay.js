// Relay channels and their newest messages. The stream is open only while the panel is visible.

import { createButton, createElement, setText } from "../../dom.js";
import { onJsonMessage, openReconnectingSocket } from "../../websocket.js";
import { formatAge, formatCount, joinMetadata } from "../format.js";
import { createKeyedList } from "../keyed-list.js";
import { escapeNonAscii, sanitizeLine, sanitizeLines } from "../untrusted-text.js";

/** @import { RelayChannel, RelayMessage, RelayState } from "../../api-types.js" */
/** @import { Row } from "../keyed-list.js" */
/** @import { PanelContext, Section, SectionSummary } from "./index.js" */

// On api/panel/relay, the rest of a message with this prefix is a channel name.
const SELECT_CHANNEL_PREFIX = "#";
const IDLE_TIMEOUT_MS = 3000;

/**
 * @param {string | null} timestamp
 * @param {number} now
 */
function formatTimestampAge(timestamp, now) {
  const time = Date.parse(timestamp ?? "") / 1000;
  return Number.isNaN(time) ? "" : formatAge(now - time);
}

/**
 * @param {RelayMessage} message
 * @returns {Row<RelayMessage>}
 */
function createMessageRow({ sender, timestamp, text, more: omittedCount }) {
  const caption = createElement("figcaption");
  const quote = createElement("blockquote", { translate: "no" }, sanitizeLines(text).join("\n"));
  const truncationNote =
    omittedCount > 0 &&
    createElement("p.metadata", {}, `and ${formatCount(omittedCount, "more character")}`);
  return {
    node: createElement(
      "li",
      {},
      createElement("figure.quote.message", {}, caption, quote, truncationNote),
    ),
    update(_, { now }) {
      setText(
        caption,
        joinMetadata(`${escapeNonAscii(sender)} says`, formatTimestampAge(timestamp, now)),
      );
    },
  };
}

/**
 * @param {RelayState | null} relayState
 * @returns {{noteText: string, summary: SectionSummary | null}}
 */
function describeRelayState(relayState) {
  if (!relayState) return { noteText: "Connecting…", summary: null };
  const { problem, count, channels } = relayState;
  if (problem)
    return { noteText: sanitizeLine(problem), summary: { text: "unreachable", severity: "error" } };
  if (!count)
    return { noteText: "No channel has a message yet.", summary: { text: "no channels" } };
  const noteText =
    count > channels.length ? `Only the ${channels.length} latest channels are listed.` : "";
  return { noteText, summary: { text: formatCount(count, "channel") } };
}

/**
 * @param {PanelContext} context
 * @returns {Section}
 */
export function createRelaySection({ forceRender }) {
  /** @type {RelayState | null} */
  let relayState = null;
  let selectedChannel = "";
  /** @type {{close: () => void} | null} */
  let stream = null;
  /** @type {WebSocket | null} */
  let currentSocket = null;
  /** @type {number | undefined} */
  let idleTimer;

  function sendSelection() {
    if (currentSocket?.readyState === WebSocket.OPEN)
      currentSocket.send(SELECT_CHANNEL_PREFIX + selectedChannel);
  }

  /** @param {RelayState} newState */
  function handleRelayState(newState) {
    const previousState = relayState;
    relayState = newState;
    // The user requested the rows of a newly selected channel, so they are not deferred.
    if (newState.chosen !== previousState?.chosen || !previousState.channels.length) forceRender();
  }

  function closeStream() {
    stream?.close();
    stream = null;
    relayState = null;
  }

  function keepStreamOpen() {
    stream ??= openReconnectingSocket("api/panel/relay", {
      onSocket(socket) {
        currentSocket = socket;
        onJsonMessage(socket, handleRelayState);
      },
      onStateChange: sendSelection,
    });
    clearTimeout(idleTimer);
    idleTimer = setTimeout(closeStream, IDLE_TIMEOUT_MS);
  }

  /** @param {string} name */
  function toggleChannel(name) {
    selectedChannel = name === selectedChannel ? "" : name;
    sendSelection();
    forceRender();
  }

  /**
   * @param {RelayChannel} channel
   * @returns {Row<RelayChannel>}
   */
  function createChannelRow({ name }) {
    const metadata = createElement("p.metadata");
    const title = createElement("span.name", { translate: "no" }, escapeNonAscii(name));
    const readButton = createButton(
      "button.borderless",
      { "aria-label": `Read ${escapeNonAscii(name)}` },
      "",
      () => toggleChannel(name),
    );
    const messageList = createKeyedList({ createRow: createMessageRow });
    const header = createElement(
      "div.row",
      {},
      createElement("div", {}, title, metadata),
      createElement("div.actions", {}, readButton),
    );
    return {
      node: createElement("li.channel", {}, header, messageList.node),
      update(channel, state) {
        const isSelected = name === selectedChannel;
        const senderText =
          channel.last_sender && `last from ${escapeNonAscii(channel.last_sender)}`;
        const ageText = formatTimestampAge(channel.last_timestamp, state.now);
        setText(
          metadata,
          joinMetadata(formatCount(channel.messages, "message"), senderText, ageText),
        );
        setText(readButton, isSelected ? "Hide" : "Read");
        readButton.ariaExpanded = String(isSelected);
        messageList.node.hidden = !isSelected;
        messageList.render(
          isSelected && relayState?.chosen === name ? relayState.messages : [],
          state,
        );
      },
    };
  }

  const channelList = createKeyedList({
    createRow: createChannelRow,
    getKey: ({ name }) => name,
    maxRowCount: 8,
  });
  const note = createElement("p.placeholder");
  return {
    title: "Relay",
    isInitiallyOpen: true,
    isOperatorOnly: true,
    isVisible: (state) => state.has_relay,
    children: [note, channelList.node],
    render(state) {
      if (!document.hidden) keepStreamOpen();
      channelList.render(relayState?.channels ?? [], state);
      const { noteText, summary } = describeRelayState(relayState);
      setText(note, noteText);
      note.hidden = !noteText;
      return summary;
    },
  };
}
