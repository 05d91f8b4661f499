// Browser notifications.

/** @typedef {NotificationOptions & {tag: string, renotify?: boolean}} TaggedOptions */

const WORKER_URL = "static/notifier.js";
const MAX_CLICK_HANDLER_COUNT = 100;
/** @type {Map<string, () => void>} */
const clickHandlersByTag = new Map();
const workerPolicy = window.trustedTypes?.createPolicy("notifier", {
  createScriptURL: () => WORKER_URL,
});

export function canRequestNotificationPermission() {
  return window.Notification?.permission === "default";
}

/**
 * @param {string} title
 * @param {TaggedOptions} options
 * @param {() => void} onClick
 */
export function showNotification(title, options, onClick) {
  if (window.Notification?.permission !== "granted") return;
  try {
    const notification = new Notification(title, options);
    notification.onclick = () => {
      window.focus();
      notification.close();
      onClick();
    };
  } catch {
    // Only a fallback, for Android: a service worker needs a trusted certificate.
    void showNotificationFromWorker(title, options, onClick);
  }
}

/**
 * @param {string} title
 * @param {TaggedOptions} options
 * @param {() => void} onClick
 */
async function showNotificationFromWorker(title, options, onClick) {
  clickHandlersByTag.set(options.tag, onClick);
  if (clickHandlersByTag.size > MAX_CLICK_HANDLER_COUNT) {
    const [oldestTag] = clickHandlersByTag.keys();
    clickHandlersByTag.delete(oldestTag);
  }
  navigator.serviceWorker.onmessage = ({ data: tag }) => clickHandlersByTag.get(tag)?.();
  const registration = await navigator.serviceWorker.register(
    workerPolicy?.createScriptURL("") ?? WORKER_URL,
  );
  while (!registration.active) {
    const pendingWorker = registration.installing ?? registration.waiting;
    if (!pendingWorker) return; // Its installation failed.
    await new Promise((resolve) =>
      pendingWorker.addEventListener("statechange", resolve, { once: true }),
    );
  }
  registration.active.postMessage({ title, options });
}
