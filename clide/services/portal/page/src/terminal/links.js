// Opens and copies links, and only in response to a click or a touch.

import { WebLinksAddon } from "@xterm/addon-web-links";
import { confirmAction } from "../dialog.js";
import { createElement } from "../dom.js";
import { copyWithConfirmFallback } from "./clipboard.js";
import { isUrlDisplayed, readPlainUrl, URL_PATTERN } from "./link-text.js";

/** @import { IBufferRange } from "@xterm/xterm" */
/** @import { Emulator, Point } from "./emulator.js" */

/**
 * @typedef {object} Link
 * @property {string} url
 * @property {boolean} [isUrlHidden] For an OSC 8 link whose text is not its URL.
 * @property {boolean} [mayBeIncomplete]
 * @property {string} [joinedUrl] `url` and its possible continuation on the following rows.
 * @property {boolean} [isJoinLikely]
 */

const MAX_CLICK_MOVEMENT_PX = 5;

/**
 * Resolve to the address of `link`. If that is in doubt, show it first; a cancel resolves to null.
 * @param {Link} link
 * @param {"Open" | "Copy"} action
 */
async function confirmUrl({ url, isUrlHidden, mayBeIncomplete, joinedUrl, isJoinLikely }, action) {
  const dialogOptions = { title: `${action} this link?`, submitLabel: action };
  if (isUrlHidden) return (await confirmAction({ ...dialogOptions, detail: url })) ? url : null;
  if (!mayBeIncomplete) return url;
  const addressAttributes = { "aria-label": "Address", rows: 5, spellcheck: false, required: "" };
  const addressInput = createElement("textarea", addressAttributes);
  const joinCheckbox = createElement("input", { type: "checkbox" });
  const updateAddress = () => {
    addressInput.value = (joinCheckbox.checked && joinedUrl) || url;
  };
  joinCheckbox.checked = isJoinLikely === true;
  joinCheckbox.addEventListener("change", updateAddress);
  updateAddress();
  const detail = createElement(
    "span.link-confirmation",
    {},
    "This address may be cut off at the end of its row.",
    addressInput,
    joinedUrl && createElement("label", {}, joinCheckbox, "Add the text from the rows below"),
  );
  return (await confirmAction({ ...dialogOptions, detail })) ? addressInput.value.trim() : null;
}

export class LinkController {
  #emulator;
  /** @type {{range: IBufferRange, osc8Url?: string} | null} */
  #hoveredLink = null;

  /** @param {Emulator} emulator */
  constructor(emulator) {
    this.#emulator = emulator;
    // xterm.js finds and underlines links. Its activation is unused: it caches a row's links after
    // the row changes, and also fires for other buttons and at the end of a drag.
    const activate = () => {};
    emulator.options.linkHandler = {
      activate,
      hover: (_event, osc8Url, range) => {
        this.#hoveredLink = { range, osc8Url };
      },
    };
    emulator.loadAddon(
      new WebLinksAddon(activate, {
        urlRegex: URL_PATTERN,
        hover: (_event, _text, range) => {
          this.#hoveredLink = { range };
        },
      }),
    );
    this.#listenForClicks();
  }

  /**
   * @param {Point} point
   * @returns {Link | null}
   */
  findLinkAt({ clientX, clientY }) {
    const { screenElement } = this.#emulator;
    const { top, right, bottom } = screenElement.getBoundingClientRect();
    if (clientX > right || clientY > bottom) return null;
    // xterm.js looks links up only when the mouse enters a row. These events do not bubble, so a
    // program gets no mouse report.
    for (const y of [clientY < (top + bottom) / 2 ? bottom : top, clientY]) {
      this.#hoveredLink = null;
      screenElement.dispatchEvent(new MouseEvent("mousemove", { clientX, clientY: y }));
    }
    return this.#readHoveredLink();
  }

  /** @param {Link} link */
  async openLink(link) {
    const url = await confirmUrl(link, "Open");
    if (url && /^https?:\/\//i.test(url)) window.open(url, "_blank", "noopener,noreferrer");
  }

  /** @param {Link} link */
  async copyLink(link) {
    const url = await confirmUrl(link, "Copy");
    if (url) await copyWithConfirmFallback(url);
  }

  #readHoveredLink() {
    const buffer = this.#emulator.buffer.active;
    if (!this.#hoveredLink) return null;
    const { range, osc8Url } = this.#hoveredLink;
    const start = { x: range.start.x - 1, y: range.start.y - 1 }; // The range is one-based.
    if (!osc8Url) return readPlainUrl(buffer, start);
    return { url: osc8Url, isUrlHidden: !isUrlDisplayed(buffer, osc8Url, start, range.end.x) };
  }

  #listenForClicks() {
    const { screenElement } = this.#emulator;
    /** @type {{event: MouseEvent, link: Link | null} | null} */
    let press = null;
    screenElement.addEventListener("mousedown", (event) => {
      const link = event.shiftKey ? null : this.findLinkAt(event);
      press = event.button === 0 && event.detail <= 1 ? { event, link } : null;
      if (!link || this.#emulator.modes.mouseTrackingMode === "none") return;
      // A program that received the click would try to open the link too, inside the box.
      event.preventDefault();
      event.stopPropagation();
      this.#emulator.focus();
    });
    screenElement.addEventListener("click", ({ clientX, clientY }) => {
      if (!press?.link) return;
      const distance = Math.hypot(clientX - press.event.clientX, clientY - press.event.clientY);
      if (distance < MAX_CLICK_MOVEMENT_PX) void this.openLink(press.link);
    });
    screenElement.addEventListener("contextmenu", (event) => {
      const link = this.findLinkAt(event);
      if (!link) return;
      event.preventDefault();
      // xterm.js would move its text area under the mouse, for the browser's menu.
      event.stopPropagation();
      void this.copyLink(link);
    });
  }
}
