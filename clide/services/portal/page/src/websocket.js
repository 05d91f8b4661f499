// A WebSocket that detects a dead connection and reconnects until the session ends.

import { baseUrl, fetchSession, sessionEndSignal } from "./session.js";

/** @typedef {"open" | "reconnecting" | "unauthorized"} SocketState */

export const PING = "4";
const PING_INTERVAL_MS = 3000;
const PONG_TIMEOUT_MS = 6000;
const PONG_TIMEOUT_AFTER_RESUME_MS = 2000;
const CONNECT_TIMEOUT_MS = 10_000;
const SESSION_CHECK_TIMEOUT_MS = 1000;
const MIN_RETRY_DELAY_MS = 100;
const MAX_RETRY_DELAY_MS = 3000;
const BACKOFF_RESET_AFTER_MS = 2000;

/**
 * A connection that is lost while a phone is suspended raises no close event.
 * @param {WebSocket} socket
 * @param {() => void} onTimeout
 */
function startHeartbeat(socket, onTimeout) {
  const listeners = new AbortController();
  /** @type {number | undefined} */
  let pongTimer;

  /** @param {number} timeoutMs */
  function sendPing(timeoutMs) {
    if (socket.readyState !== WebSocket.OPEN) return stopHeartbeat();
    socket.send(PING);
    pongTimer ??= setTimeout(() => socket.readyState === WebSocket.OPEN && onTimeout(), timeoutMs);
  }

  function clearPongTimer() {
    clearTimeout(pongTimer);
    pongTimer = undefined;
  }

  function handleResume() {
    if (!document.hidden) sendPing(PONG_TIMEOUT_AFTER_RESUME_MS);
  }

  function stopHeartbeat() {
    clearInterval(pingTimer);
    listeners.abort();
  }

  const pingTimer = setInterval(() => sendPing(PONG_TIMEOUT_MS), PING_INTERVAL_MS);
  socket.addEventListener("message", clearPongTimer);
  addEventListener("online", handleResume, { signal: listeners.signal });
  addEventListener("offline", handleResume, { signal: listeners.signal });
  document.addEventListener("visibilitychange", handleResume, { signal: listeners.signal });
}

/**
 * @param {string} path
 * @param {object} options
 * @param {string} [options.protocol]
 * @param {(socket: WebSocket) => void} options.onSocket Called with each socket before it opens.
 * @param {(state: SocketState) => void} options.onStateChange
 */
export function openReconnectingSocket(path, { protocol, onSocket, onStateChange }) {
  const url = new URL(path, baseUrl).href.replace(/^http/, "ws");
  const closeController = new AbortController();
  /** @type {WebSocket | null} */
  let currentSocket = null;
  let retryDelayMs = MIN_RETRY_DELAY_MS;
  let openedAt = Infinity;
  /** @type {number | undefined} */
  let timer;

  function connect() {
    clearTimeout(timer);
    const socket = new WebSocket(url, protocol ?? []);
    currentSocket = socket;
    socket.binaryType = "arraybuffer";
    timer = setTimeout(handleConnectionLoss, CONNECT_TIMEOUT_MS);
    socket.addEventListener("open", () => {
      clearTimeout(timer);
      openedAt = performance.now();
      onStateChange("open");
      startHeartbeat(socket, handleConnectionLoss);
    });
    socket.addEventListener("close", () => {
      if (socket === currentSocket) handleConnectionLoss();
    });
    onSocket(socket);
  }

  function disconnect() {
    clearTimeout(timer);
    currentSocket?.close();
    currentSocket = null;
  }

  function handleConnectionLoss() {
    if (!currentSocket) return;
    disconnect();
    if (performance.now() - openedAt > BACKOFF_RESET_AFTER_MS) retryDelayMs = MIN_RETRY_DELAY_MS;
    openedAt = Infinity;
    scheduleReconnect();
    onStateChange("reconnecting");
  }

  function scheduleReconnect() {
    clearTimeout(timer);
    timer = setTimeout(reconnect, retryDelayMs);
    retryDelayMs = Math.min(retryDelayMs * 2, MAX_RETRY_DELAY_MS);
  }

  const shouldConnect = () => !currentSocket && !closeController.signal.aborted;

  // Browsers hide the status of a failed handshake, so check first whether the session has ended.
  async function reconnect() {
    if (!shouldConnect()) return;
    // The check can hang on a dead HTTP/2 connection, whereas a WebSocket opens a new one.
    const timeout = new Promise((resolve) => setTimeout(resolve, SESSION_CHECK_TIMEOUT_MS, true));
    const mayBeReachable = await Promise.race([fetchSession().catch(() => false), timeout]);
    if (!shouldConnect()) return;
    if (mayBeReachable) connect();
    else scheduleReconnect();
  }

  function close() {
    closeController.abort();
    disconnect();
  }

  function handleSessionEnd() {
    close();
    onStateChange("unauthorized");
  }

  const listenerOptions = { signal: closeController.signal };
  addEventListener("online", reconnect, listenerOptions);
  document.addEventListener("visibilitychange", reconnect, listenerOptions);
  sessionEndSignal.addEventListener("abort", handleSessionEnd, listenerOptions);
  if (sessionEndSignal.aborted) queueMicrotask(handleSessionEnd);
  else connect();
  return { close };
}

/**
 * Call `onMessage` with each parsed text frame. Binary frames are replies to a ping.
 * @template Message
 * @param {WebSocket} socket
 * @param {(message: Message) => void} onMessage
 */
export function onJsonMessage(socket, onMessage) {
  socket.addEventListener("message", ({ data }) => {
    if (typeof data === "string") onMessage(JSON.parse(data));
  });
}
