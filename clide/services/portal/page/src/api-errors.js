// Describes a failed API request as a sentence with a next step.

const GATEWAY_STATUSES = [502, 503, 504];
const CHECK_BOX_HINT = "Run `clide status` on its host, then try again.";

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status The HTTP status, or 0 if there was no response.
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {boolean} isMutation The box may have applied it before the connection was lost. */
export function createNetworkError(isMutation) {
  if (!navigator.onLine)
    return new ApiError("This device is offline. Connect it, then try again.", 0);
  const outcome = isMutation ? ", so this may not have taken effect" : "";
  return new ApiError(`The box did not respond${outcome}. ${CHECK_BOX_HINT}`, 0);
}

/**
 * For a response that is not the portal's JSON, such as a reverse proxy's error or login page.
 * @param {Response} response
 */
export function createProxyError({ ok, status, type }) {
  let message = `The request failed with HTTP status ${status}. Reload the page, then try again.`;
  if (ok || type === "opaqueredirect")
    message = "A proxy answered instead of the box, perhaps to ask for a login. Reload the page.";
  else if (GATEWAY_STATUSES.includes(status))
    message = `The box did not respond to its proxy (HTTP ${status}). ${CHECK_BOX_HINT}`;
  else if (status === 413)
    message = "A proxy rejected the request as too large. Raise its limit, or send less.";
  return new ApiError(message, status);
}
