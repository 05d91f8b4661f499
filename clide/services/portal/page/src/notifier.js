// A service worker that only shows notifications. It has no fetch handler and no page in its scope.

const worker = /** @type {ServiceWorkerGlobalScope & typeof globalThis} */ (globalThis);

worker.addEventListener("message", (event) => {
  if (!(event.source instanceof Client)) return;
  /** @type {{title: string, options: NotificationOptions}} */
  const { title, options } = event.data;
  event.waitUntil(
    worker.registration.showNotification(title, { ...options, data: event.source.id }),
  );
});

worker.addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(focusSourcePage(event.notification));
});

/** @param {Notification} notification Its `data` is the id of the page that requested it. */
async function focusSourcePage({ data: clientId, tag }) {
  const client = await worker.clients.get(clientId);
  client?.postMessage(tag);
  if (client instanceof WindowClient) await client.focus();
}
