// Polls the project's checkpoints and changes. While the panel is closed, only the badge uses them.

import { callApi } from "../session.js";
import { formatAge } from "./format.js";

/** @import { Checkpoint, ProjectState } from "../api-types.js" */

const MIN_POLL_INTERVAL_MS = 2000;
const MAX_POLL_INTERVAL_MS = 30_000;
// The interval is a multiple of the response time, so a large project is compared less often.
const RESPONSE_TIME_FACTOR = 10;
const CLOSED_PANEL_FACTOR = 3;
/** @type {Record<string, string>} */
const REASON_LABELS = {
  start: "box started",
  run: "before a run",
  periodic: "periodic",
  undo: "before an undo",
  manual: "on request",
};

/** @param {Checkpoint} checkpoint */
export function formatReasons(checkpoint) {
  return checkpoint.reasons.map((reason) => REASON_LABELS[reason]).join(", ");
}

/**
 * @param {Checkpoint} checkpoint
 * @param {number} now
 */
export function describeCheckpoint(checkpoint, now) {
  return `checkpoint ${checkpoint.id} (${formatReasons(checkpoint)}, ${formatAge(now - checkpoint.time)})`;
}

export class ProjectStore {
  /** @type {ProjectState} */
  state = { now: 0, findings: [], listing: null, since: null, problem: null };
  /** @type {number | null} */
  #selectedCheckpointId = null;
  #loadedAt = -Infinity;
  #pollIntervalMs = 0;
  #lastRequestId = 0;
  #onReload;

  /** @param {() => void} onReload Called after `reload`, but not after a poll. */
  constructor(onReload) {
    this.#onReload = onReload;
  }

  get warningCount() {
    return this.state.findings.length + (this.state.since?.warning_count ?? 0);
  }

  /** @param {boolean} isPanelOpen */
  pollIfDue(isPanelOpen) {
    const intervalMs = this.#pollIntervalMs * (isPanelOpen ? 1 : CLOSED_PANEL_FACTOR);
    if (performance.now() >= this.#loadedAt + intervalMs) void this.#loadState();
  }

  reload() {
    return this.#loadState(this.#onReload);
  }

  /** @param {number | null} checkpointId The base of `state.since`, or null for the default. */
  selectCheckpoint(checkpointId) {
    this.#selectedCheckpointId = checkpointId;
    return this.reload();
  }

  /**
   * @param {() => void} [onLoad]
   * @returns {Promise<void>}
   */
  async #loadState(onLoad) {
    const requestId = ++this.#lastRequestId;
    const startedAt = performance.now();
    this.#loadedAt = Infinity; // Suspends polling until the response arrives.
    /** @type {Promise<ProjectState>} */
    const request = callApi(
      "GET",
      this.#selectedCheckpointId ? `api/project/${this.#selectedCheckpointId}` : "api/project",
    );
    const newState = await request.catch(() => null);
    if (requestId !== this.#lastRequestId) return;
    const [oldListing, newListing] = [this.state.listing, newState?.listing];
    const hasNewRun =
      oldListing && newListing && newListing.last_run_time !== oldListing.last_run_time;
    if (this.#selectedCheckpointId && hasNewRun) {
      this.#selectedCheckpointId = null;
      return this.#loadState(onLoad);
    }
    this.#loadedAt = performance.now();
    const scaledIntervalMs = (this.#loadedAt - startedAt) * RESPONSE_TIME_FACTOR;
    this.#pollIntervalMs = Math.min(
      MAX_POLL_INTERVAL_MS,
      Math.max(MIN_POLL_INTERVAL_MS, scaledIntervalMs),
    );
    if (newState) this.state = newState;
    onLoad?.();
  }
}
