// The login session and authenticated API calls.

import { ApiError, createNetworkError, createProxyError } from "./api-errors.js";

/** @import { Session } from "./api-types.js" */
/** @typedef {"logout" | "expiry" | "restart" | "otherUser" | "revocation"} SessionEndReason */
/** @typedef {{type: "restart"} | {type: "halt", time: number}} BoxEvent Each ends all programs. */

const SESSION_TIMEOUT_MS = 10_000;
const BOOT_ID_HEADER = "Clide-Boot-Id";

// Built from the origin, because fetch rejects a URL that inherits "user:password@" from the page.
export const baseUrl = location.origin + location.pathname;
const sessionController = new AbortController();
export const sessionEndSignal = sessionController.signal;
const logoutChannel = new BroadcastChannel(`logout ${baseUrl}`);
/** @type {Promise<Session> | null} */
let cachedSession = null;
/** @type {Session | null} */
let lastSession = null;
/** @type {string | null} */
let lastBootId = null;
/** @type {((event: BoxEvent) => void)[]} */
const boxEventListeners = [];
let isLoggingOut = false;

// A password in the tab's URL would log in again at the next reload.
if (new URL(document.URL).password) location.replace(baseUrl);

logoutChannel.onmessage = () => endSession("logout");

/** @param {SessionEndReason} reason Ignored if the session has already ended. */
function endSession(reason) {
  sessionController.abort(reason);
}

/** @param {BoxEvent} event */
function emitBoxEvent(event) {
  for (const listener of boxEventListeners) listener(event);
}

/**
 * Detect a restart of the box and the end of the session.
 * @param {Response} response
 */
function inspectResponse({ headers, status }) {
  const bootId = headers.get(BOOT_ID_HEADER) ?? lastBootId;
  const hasRestarted = lastBootId !== null && bootId !== lastBootId;
  lastBootId = bootId;
  if (status !== 401) return hasRestarted && emitBoxEvent({ type: "restart" });
  if (hasRestarted) return endSession("restart");
  // Another request can be rejected before the logout's own response arrives.
  if (isLoggingOut) return endSession("logout");
  // The box's clock, because the browser's may differ. The header can be two seconds behind.
  const boxTime = Date.parse(headers.get("Date") ?? "") / 1000 + 2;
  endSession(boxTime >= (lastSession?.expires ?? Infinity) ? "expiry" : "revocation");
}

/**
 * @template Result The response body, which is null if it is empty.
 * @param {string} path
 * @param {RequestInit} [options]
 * @returns {Promise<Result>}
 */
async function fetchJson(path, options) {
  /** @returns {never} */
  function throwNetworkError() {
    throw createNetworkError(options?.method !== undefined);
  }

  const url = new URL(path, baseUrl);
  const response = await fetch(url, { cache: "no-store", redirect: "manual", ...options }).catch(
    throwNetworkError,
  );
  inspectResponse(response);
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const body = isJson ? await response.json().catch(throwNetworkError) : null;
  if (response.ok && (isJson || response.status === 204)) return body;
  if (typeof body?.error === "string") throw new ApiError(body.error, response.status);
  throw createProxyError(response);
}

/** Read the session and update the cache. Only a page load can create a session. */
export async function fetchSession() {
  /** @type {Session} */
  const session = await fetchJson("api/session", {
    signal: AbortSignal.timeout(SESSION_TIMEOUT_MS),
  });
  if (lastSession && session.user !== lastSession.user) {
    endSession("otherUser");
    throw new ApiError("Another user has logged in. Reload the page.", 401);
  }
  if (lastSession && session.halted && session.halted !== lastSession.halted)
    emitBoxEvent({ type: "halt", time: session.halted });
  lastSession = session;
  cachedSession = Promise.resolve(session);
  return session;
}

export function getSession() {
  cachedSession ??= fetchSession().catch((error) => {
    cachedSession = null;
    throw error;
  });
  return cachedSession;
}

/**
 * Every failure throws an ApiError, whose message is a sentence for the user.
 * @template Result
 * @param {"GET" | "POST" | "PATCH" | "DELETE"} method
 * @param {string} path
 * @param {Blob | Record<string, unknown>} [body]
 * @returns {Promise<Result>}
 */
export async function callApi(method, path, body) {
  if (method === "GET") return fetchJson(path);

  /**
   * @param {string | null} csrfToken
   * @returns {Promise<Result>}
   */
  function sendRequest(csrfToken) {
    const headers = new Headers(csrfToken ? { "X-CSRF-Token": csrfToken } : {});
    if (body === undefined || body instanceof Blob)
      return fetchJson(path, { method, headers, body });
    headers.set("Content-Type", "application/json");
    return fetchJson(path, { method, headers, body: JSON.stringify(body) });
  }

  const cachedToken = (await getSession()).csrf;
  try {
    return await sendRequest(cachedToken);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 403)) throw error;
    // A login in another tab replaces the token.
    const currentToken = (await fetchSession()).csrf;
    if (currentToken === cachedToken) throw error;
    return sendRequest(currentToken);
  }
}

/** @param {(reason: SessionEndReason) => void} callback */
export function onSessionEnd(callback) {
  if (sessionEndSignal.aborted) callback(sessionEndSignal.reason);
  else sessionEndSignal.addEventListener("abort", () => callback(sessionEndSignal.reason));
}

/** @param {(event: BoxEvent) => void} listener */
export function onBoxEvent(listener) {
  boxEventListeners.push(listener);
}

export async function logOut() {
  isLoggingOut = true;
  try {
    await callApi("POST", "api/logout");
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 401)) throw error;
  } finally {
    isLoggingOut = false;
  }
  logoutChannel.postMessage(null);
  endSession("logout");
}

export function logIn() {
  location.replace(baseUrl);
}
