// The user name, the logout button and the logged-out screen.

import { ApiError } from "./api-errors.js";
import { getElement } from "./dom.js";
import { getSession, logIn, logOut, onSessionEnd } from "./session.js";
import { getErrorMessage, showError } from "./status.js";

/** @import { Session } from "./api-types.js" */
/** @import { SessionEndReason } from "./session.js" */

const RETRY_DELAY_MS = 2000;
// The page no longer watches the box, so no text may claim that programs are running now.
/** @type {Record<SessionEndReason, [title: string, detail: string]>} */
const SESSION_END_TEXTS = {
  logout: ["Logged out", "Logging out does not stop programs in the box."],
  expiry: ["Your session expired", "That does not stop programs in the box."],
  restart: ["The box restarted", "That ended its shells, its programs and your session."],
  otherUser: ["Another user logged in", "This browser now has their session instead of yours."],
  revocation: [
    "Your session ended",
    "You were logged out, or your account or password changed. That does not stop programs in the box.",
  ],
};

/** @param {SessionEndReason} reason */
function showLoggedOutScreen(reason) {
  const [title, detail] = SESSION_END_TEXTS[reason];
  getElement("#logged-out h1").textContent = title;
  getElement("#logged-out p").textContent = detail;
  // A modal dialog makes the rest of the page inert, even while it is hidden.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  // Removed, not hidden: the next user of this browser must not be able to read them.
  for (const node of document.querySelectorAll("body > aside, body > .visually-hidden"))
    node.remove();
  for (const node of document.body.children)
    node.toggleAttribute("hidden", node.id !== "logged-out");
  getElement("#log-in").focus();
}

/** Resolve to null if the session has ended. Retry after any other error. */
async function getSessionWithRetry() {
  for (;;) {
    try {
      return await getSession();
    } catch (error) {
      if (error instanceof ApiError && error.status === 401) return null;
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

/** @param {(session: Session) => void} onSessionLoad Not called if the session has ended. */
export async function mountAccount(onSessionLoad) {
  const logOutButton = getElement("#log-out");
  onSessionEnd(showLoggedOutScreen);
  getElement("#log-in").addEventListener("click", logIn);
  logOutButton.addEventListener("click", () => {
    logOut().catch((error) => showError(`You may still be logged in. ${getErrorMessage(error)}`));
  });
  const session = await getSessionWithRetry();
  if (!session) return;
  const { login: hasLogin, role, user } = session;
  if (hasLogin) getElement("#user").textContent = role === "viewer" ? `${user} (viewer)` : user;
  logOutButton.hidden = !hasLogin;
  onSessionLoad(session);
}
