// The label and count on the panel's toggle button.

import { getElement, setText } from "../dom.js";
import { getAlertBanners } from "./banners.js";
import { getPendingItems } from "./notice.js";
import { getFailingServices } from "./sections/services.js";

/** @import { PanelState } from "../api-types.js" */

/**
 * @param {HTMLElement} toggleButton
 * @param {PanelState} state
 * @param {{isLive: boolean, warningCount: number}} status
 */
export function renderBadge(toggleButton, state, { isLive, warningCount }) {
  const pendingCount = getPendingItems(state).length + warningCount;
  const hasError = getAlertBanners(state).length + getFailingServices(state).length > 0;
  const label = state.firewall ? "Firewall" : "Firewall off";
  const nameParts = [
    label,
    pendingCount && `${pendingCount} waiting`,
    hasError && "needs attention",
    !isLive && "not live",
  ];
  const badgeText = pendingCount > 99 ? "99+" : `${pendingCount || (hasError ? "!" : "")}`;
  setText(getElement(".label", toggleButton), label);
  setText(getElement(".badge", toggleButton), badgeText);
  toggleButton.ariaLabel = nameParts.filter(Boolean).join(", ");
  toggleButton.classList.toggle("has-error", hasError);
  toggleButton.classList.toggle("stale", !isLive);
}
