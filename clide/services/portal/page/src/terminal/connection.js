// Connects an emulator to its shell. The first byte of a message is its command; see docs/api.md.

import { openReconnectingSocket, PING } from "../websocket.js";
import { OutputQueue } from "./output-queue.js";

/** @import { Terminal } from "@xterm/xterm" */
/** @import { TerminalSize } from "../api-types.js" */
/** @typedef {{index: number, name: string, active: boolean}} WindowInfo */

/**
 * `onResize` and the snapshot handlers run once the emulator has parsed all earlier output.
 * @typedef {object} ConnectionHandlers
 * @property {() => TerminalSize & {visible: boolean}} getViewport
 * @property {(isAttached: boolean) => void} onAttachChange
 * @property {(size: TerminalSize) => void} onResize
 * @property {(hasOmittedLines: boolean) => void} onSnapshotStart
 * @property {() => void} onSnapshotEnd
 * @property {(windows: WindowInfo[]) => void} onWindowsChange
 */

const DATA = "0";
const RESIZE = "1";
const PAUSE = "2";
const RESUME = "3";
// To the box.
const VIEWPORT = "5";
const REQUEST_HISTORY = "6";
const SELECT_WINDOW = "7";
const SKIP_OUTPUT = "8";
// From the box.
const SNAPSHOT_START = "5";
const SNAPSHOT_END = "6";
const WINDOW_LIST = "7";

// Well under the portal's message size limit, so that a paste of any length is accepted.
const INPUT_CHUNK_BYTES = 16 * 1024;
const CONTROL_C = "\x03";
const ESCAPE_BYTE = 0x1b;
const MAX_ESCAPE_SEQUENCE_BYTES = 8;
// CAN aborts an unfinished sequence. xterm.js's full reset leaves the cursor hidden.
const RESET_SEQUENCE = "\x18\x1bc\x1b[?25h";
const MAX_BUFFERED_SNAPSHOT_BYTES = 16 * 1024 * 1024;
const MAX_CELL_COUNT = 2000;
const MAX_WINDOW_COUNT = 100;

const encoder = new TextEncoder();

/**
 * Avoids splitting a UTF-8 character or an escape sequence: programs can misread partial ones.
 * @param {Uint8Array} bytes
 * @param {number} start
 */
function findChunkEnd(bytes, start) {
  const limit = start + INPUT_CHUNK_BYTES;
  if (limit >= bytes.length) return bytes.length;
  const escapeIndex = bytes.lastIndexOf(ESCAPE_BYTE, limit);
  if (escapeIndex > limit - MAX_ESCAPE_SEQUENCE_BYTES) return escapeIndex;
  let end = limit;
  while (end > limit - 3 && (bytes[end] & 0xc0) === 0x80) end -= 1;
  return end;
}

/**
 * Drops the message unless `socket` is open.
 * @param {WebSocket | null} socket
 * @param {string} command
 * @param {ArrayLike<number>} payload
 */
function sendMessage(socket, command, payload = []) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  const message = new Uint8Array(1 + payload.length);
  message[0] = command.charCodeAt(0);
  message.set(payload, 1);
  socket.send(message);
}

/**
 * Return a function that passes messages to `handleMessage`, and delays those of a snapshot until
 * it has ended. The old content therefore stays usable while a long history downloads.
 * @param {(message: Uint8Array) => void} handleMessage
 * @returns {(message: Uint8Array) => void}
 */
function createSnapshotBuffer(handleMessage) {
  /** @type {Uint8Array[]} */
  const messages = [];
  let bufferedBytes = 0;
  return (message) => {
    const command = String.fromCharCode(message[0]);
    const isInSnapshot = messages.length ? command !== SNAPSHOT_END : command === SNAPSHOT_START;
    messages.push(message);
    bufferedBytes += message.length;
    if (isInSnapshot && bufferedBytes < MAX_BUFFERED_SNAPSHOT_BYTES) return;
    bufferedBytes = 0;
    for (const bufferedMessage of messages.splice(0)) handleMessage(bufferedMessage);
  };
}

/**
 * Return null if `payload` is not JSON. The agent can replace the sender, so callers check types.
 * @param {Uint8Array} payload
 */
function parseJson(payload) {
  try {
    return JSON.parse(new TextDecoder().decode(payload));
  } catch {
    return null;
  }
}

/** @param {number} count */
const isCellCount = (count) => Number.isInteger(count) && count > 0 && count <= MAX_CELL_COUNT;

/** @param {WindowInfo | null} entry */
const isWindowInfo = (entry) => Number.isInteger(entry?.index) && typeof entry?.name === "string";

export class TerminalConnection {
  /** @type {WebSocket | null} */
  #socket = null;
  #reconnectingSocket;
  #handlers;
  #isClosed = false;
  #outputQueue;
  /** True while output is dropped, until the next snapshot. */
  #isSkipping = false;
  #lastViewportJson = "";
  /**
   * Input is buffered only until the first socket opens. During a reconnect it is dropped.
   * @type {Uint8Array[] | null}
   */
  #pendingInput = [];

  /**
   * @param {Terminal} emulator
   * @param {string} terminalId
   * @param {ConnectionHandlers} handlers
   */
  constructor(emulator, terminalId, handlers) {
    this.#outputQueue = new OutputQueue(emulator, (isPaused) =>
      sendMessage(this.#socket, isPaused ? PAUSE : RESUME),
    );
    this.#handlers = handlers;
    this.#reconnectingSocket = openReconnectingSocket(`ws/${terminalId}`, {
      protocol: "tty",
      onSocket: (socket) => this.#listenToSocket(socket),
      onStateChange: (state) => {
        const pendingInput = this.#pendingInput ?? [];
        this.#pendingInput = null;
        if (state !== "open") return handlers.onAttachChange(false);
        this.sendViewport({ isAttaching: true });
        for (const bytes of pendingInput) this.sendBytes(bytes);
      },
    });
  }

  /** The box applies the viewport only if that resizes no other device's terminal. */
  sendViewport({ isAttaching = false } = {}) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    const viewport = this.#handlers.getViewport();
    const isUnchanged = JSON.stringify(viewport) === this.#lastViewportJson;
    this.#lastViewportJson = JSON.stringify(viewport);
    // When several devices reconnect, the first is alone for a moment, and must not take the size.
    if (isUnchanged && isAttaching) this.#sendJson(VIEWPORT, { ...viewport, visible: false });
    else if (!isUnchanged) this.#sendJson(VIEWPORT, viewport);
  }

  /** Resize the terminal to the viewport, on every device. */
  claimSize() {
    const { columns, rows } = this.#handlers.getViewport();
    this.#sendJson(RESIZE, { columns, rows });
  }

  requestHistory() {
    sendMessage(this.#socket, REQUEST_HISTORY);
  }

  /** @param {number} index */
  selectWindow(index) {
    this.#sendJson(SELECT_WINDOW, index);
  }

  /** @param {string} text */
  sendText(text) {
    this.sendBytes(encoder.encode(text));
    // A flood can be seconds ahead of the emulator. The skipped lines load on demand.
    if (text !== CONTROL_C || !this.#outputQueue.hasBacklog) return;
    this.#outputQueue.clear();
    this.#isSkipping = true;
    sendMessage(this.#socket, SKIP_OUTPUT);
  }

  /** @param {Uint8Array} bytes */
  sendBytes(bytes) {
    if (this.#pendingInput) {
      this.#pendingInput.push(bytes);
      return;
    }
    let start = 0;
    while (start < bytes.length) {
      const end = findChunkEnd(bytes, start);
      sendMessage(this.#socket, DATA, bytes.subarray(start, end));
      // The replies prevent a heartbeat timeout while a long paste saturates a slow connection.
      if (end < bytes.length) sendMessage(this.#socket, PING);
      start = end;
    }
  }

  close() {
    this.#outputQueue.clear();
    this.#isClosed = true;
    this.#reconnectingSocket.close();
  }

  /**
   * @param {string} command
   * @param {unknown} value
   */
  #sendJson(command, value) {
    sendMessage(this.#socket, command, encoder.encode(JSON.stringify(value)));
  }

  /** @param {WebSocket} socket */
  #listenToSocket(socket) {
    this.#socket = socket;
    const [queue, handlers] = [this.#outputQueue, this.#handlers];
    queue.clear(); // The new socket starts with a snapshot.
    /** @param {() => void} callback */
    const runAfterOutput = (callback) => queue.pushCallback(() => this.#isClosed || callback());
    /** @type {Partial<Record<string, (payload: Uint8Array) => void>>} */
    const handlersByCommand = {
      [DATA]: (payload) => this.#isSkipping || queue.pushOutput(payload),
      [RESIZE](payload) {
        const { columns, rows } = parseJson(payload) ?? {};
        if (isCellCount(columns) && isCellCount(rows))
          runAfterOutput(() => handlers.onResize({ columns, rows }));
      },
      [SNAPSHOT_START]: (payload) => {
        this.#isSkipping = false;
        const hasOmittedLines = parseJson(payload)?.omitted_lines > 0;
        runAfterOutput(() => handlers.onSnapshotStart(hasOmittedLines));
        queue.pushOutput(encoder.encode(RESET_SEQUENCE));
      },
      [SNAPSHOT_END]() {
        runAfterOutput(() => {
          handlers.onSnapshotEnd();
          if (socket.readyState === WebSocket.OPEN) handlers.onAttachChange(true);
        });
      },
      [WINDOW_LIST](payload) {
        const windows = parseJson(payload);
        if (Array.isArray(windows))
          handlers.onWindowsChange(windows.filter(isWindowInfo).slice(0, MAX_WINDOW_COUNT));
      },
    };
    const receiveMessage = createSnapshotBuffer((message) =>
      handlersByCommand[String.fromCharCode(message[0])]?.(message.subarray(1)),
    );
    socket.addEventListener("message", ({ data }) => receiveMessage(new Uint8Array(data)));
  }
}
