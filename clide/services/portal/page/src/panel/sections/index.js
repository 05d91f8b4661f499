// The panel's sections, in display order.

import { createAllowlistSection } from "./allowlist.js";
import { createBlockedSection } from "./blocked.js";
import { createChangesSection } from "./changes.js";
import { createCheckpointsSection } from "./checkpoints.js";
import { createKeysSection } from "./keys.js";
import { createRelaySection } from "./relay.js";
import { createRequestsSection } from "./requests.js";
import { createServicesSection } from "./services.js";
import { createTrafficSection } from "./traffic.js";

/** @import { PanelState } from "../../api-types.js" */
/** @import { Child } from "../../dom.js" */
/** @import { Actions } from "../actions.js" */
/** @import { ProjectStore } from "../project-store.js" */
/** @typedef {{text: string, severity?: "success" | "warning" | "error"}} SectionSummary */

/**
 * @typedef {object} PanelContext
 * @property {Actions} actions
 * @property {ProjectStore} project
 * @property {() => void} forceRender Renders the panel even if its layout is locked.
 */

/**
 * @typedef {object} Section
 * @property {string} title
 * @property {Child[]} children
 * @property {(state: PanelState) => SectionSummary | null} render Returns the text for the heading.
 * @property {boolean} [isInitiallyOpen]
 * @property {boolean} [isOperatorOnly]
 * @property {(state: PanelState) => boolean} [isVisible]
 */

/** @type {((context: PanelContext) => Section)[]} */
export const SECTION_FACTORIES = [
  createRequestsSection,
  createBlockedSection,
  createChangesSection,
  createCheckpointsSection,
  createRelaySection,
  createTrafficSection,
  createAllowlistSection,
  createKeysSection,
  createServicesSection,
];
