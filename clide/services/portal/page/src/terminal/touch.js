// Touch gestures, of which xterm.js has none.

import { copySelection } from "./clipboard.js";

/** @import { Cell, Emulator, Point } from "./emulator.js" */
/** @import { Link, LinkController } from "./links.js" */
/** @import { Scroller } from "./scroller.js" */

/**
 * @typedef {object} Gesture
 * @property {"tap" | "long-press" | "vertical-swipe" | "horizontal-swipe"} kind
 * @property {PointerEvent} startEvent
 * @property {PointerEvent} lastEvent
 * @property {Cell} startCell
 * @property {Link | null} link The link under `startEvent`.
 * @property {number} velocity In pixels per millisecond.
 * @property {number} longPressTimer
 */

const TOUCH_SLOP_PX = 8;
const LONG_PRESS_MS = 450;
const VELOCITY_DECAY_PER_MS = 0.997;
const MIN_VELOCITY_PX_PER_MS = 0.1;
const MAX_FLING_DELAY_MS = 80;

/**
 * A swipe scrolls and a tap opens a link. A long press copies a link, or starts a selection.
 * @param {HTMLElement} container
 * @param {Emulator} emulator
 * @param {Scroller} scroller
 * @param {LinkController} links
 */
export function registerTouchGestures(container, emulator, scroller, links) {
  /** @type {Gesture | null} */
  let gesture = null;
  let momentumFrameId = 0;
  let shouldEmitClick = false;

  /**
   * @param {Gesture} swipe
   * @param {number} deltaPx
   */
  function scrollAlongSwipe({ kind, startEvent }, deltaPx) {
    if (kind === "horizontal-swipe") scroller.scrollHorizontally(deltaPx);
    else scroller.scrollVertically(deltaPx, startEvent);
  }

  /**
   * @param {Gesture} swipe
   * @param {number} previousTime
   */
  function scrollWithMomentum(swipe, previousTime) {
    if (Math.abs(swipe.velocity) < MIN_VELOCITY_PX_PER_MS) return;
    momentumFrameId = requestAnimationFrame(() => {
      const now = performance.now();
      const elapsedMs = now - previousTime;
      scrollAlongSwipe(swipe, swipe.velocity * elapsedMs);
      swipe.velocity *= VELOCITY_DECAY_PER_MS ** elapsedMs;
      scrollWithMomentum(swipe, now);
    });
  }

  const stopMomentum = () => cancelAnimationFrame(momentumFrameId);

  /**
   * @param {Cell} startCell
   * @param {Point} point
   */
  function selectToPoint(startCell, point) {
    const [first, last] = [startCell, emulator.getCellAt(point)].sort(
      (a, b) => a.y - b.y || a.x - b.x,
    );
    emulator.selectRange(first, { x: last.x + 1, y: last.y });
  }

  function handleLongPress() {
    if (!gesture) return;
    gesture.kind = "long-press";
    if (!gesture.link) selectToPoint(gesture.startCell, gesture.startEvent);
  }

  /** @param {PointerEvent} event */
  function handlePointerDown(event) {
    if (event.pointerType !== "touch" || !event.isPrimary) return;
    stopMomentum();
    gesture = {
      kind: "tap",
      startEvent: event,
      lastEvent: event,
      startCell: emulator.getCellAt(event),
      link: links.findLinkAt(event),
      velocity: 0,
      longPressTimer: setTimeout(handleLongPress, LONG_PRESS_MS),
    };
  }

  /** @param {PointerEvent} event */
  function handlePointerMove(event) {
    if (gesture?.startEvent.pointerId !== event.pointerId) return;
    const { lastEvent } = gesture;
    const [deltaX, deltaY] = [lastEvent.clientX - event.clientX, lastEvent.clientY - event.clientY];
    const hasMoved = lastEvent !== gesture.startEvent;
    if (!hasMoved && Math.hypot(deltaX, deltaY) < TOUCH_SLOP_PX) return;
    clearTimeout(gesture.longPressTimer);
    gesture.lastEvent = event;
    if (gesture.kind === "long-press") return selectToPoint(gesture.startCell, event);
    if (!hasMoved)
      gesture.kind = Math.abs(deltaX) > Math.abs(deltaY) ? "horizontal-swipe" : "vertical-swipe";
    const deltaPx = gesture.kind === "horizontal-swipe" ? deltaX : deltaY;
    gesture.velocity = deltaPx / Math.max(event.timeStamp - lastEvent.timeStamp, 8);
    scrollAlongSwipe(gesture, deltaPx);
  }

  /** @param {PointerEvent} event */
  function handlePointerEnd(event) {
    if (gesture?.startEvent.pointerId !== event.pointerId) return;
    const endedGesture = gesture;
    const { kind, link, startEvent, lastEvent, longPressTimer } = gesture;
    gesture = null;
    clearTimeout(longPressTimer);
    if (event.type === "pointercancel") return;
    shouldEmitClick = kind === "tap" && !link;
    if (kind === "tap") {
      if (link) void links.openLink(link);
    } else if (kind === "long-press") {
      if (lastEvent !== startEvent) copySelection(emulator);
      else if (link) void links.copyLink(link);
      else emulator.clearSelection();
    } else if (event.timeStamp - lastEvent.timeStamp < MAX_FLING_DELAY_MS) {
      scrollWithMomentum(endedGesture, performance.now());
    }
  }

  /** @param {Event} event */
  function suppressContextMenu(event) {
    if (!gesture) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  container.addEventListener("pointerdown", handlePointerDown);
  container.addEventListener("pointermove", handlePointerMove);
  container.addEventListener("pointercancel", handlePointerEnd);
  container.addEventListener("pointerup", handlePointerEnd);
  // Only a tap outside a link becomes a click, which opens the on-screen keyboard.
  container.addEventListener("touchend", (event) => {
    if (!shouldEmitClick && event.cancelable) event.preventDefault();
  });
  container.addEventListener("contextmenu", suppressContextMenu, true);
  return { stopMomentum };
}
