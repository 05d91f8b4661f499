// One terminal on the page. It stays attached while inactive, so that it still receives bells.

import { createElement } from "../dom.js";
import { copyWithConfirmFallback, onCopyRequest, registerCopyOnSelect } from "./clipboard.js";
import { TerminalConnection } from "./connection.js";
import { Emulator } from "./emulator.js";
import { Finder } from "./finder.js";
import { TerminalHistory } from "./history.js";
import { getArrowKeySequence, registerKeyBindings } from "./keyboard.js";
import { TerminalLayout } from "./layout.js";
import { LinkController } from "./links.js";
import { Scroller } from "./scroller.js";
import { registerTouchGestures } from "./touch.js";
import { createWindowSwitcher } from "./window-switcher.js";

/** @import { TerminalInfo } from "../api-types.js" */
/** @import { WindowInfo } from "./connection.js" */

const OSC_ITERM_NOTIFICATION = 9;
const OSC_RXVT_EXTENSION = 777;
// What follows CSI in a focus or mouse report.
const REPORT_PREFIXES = ["I", "O", "<", "M"];

/**
 * Call `callback` for a bell or a notification, whose text is not used.
 * @param {Emulator} emulator
 * @param {() => void} callback
 */
function onAttentionRequest(emulator, callback) {
  emulator.onBell(callback);
  emulator.parser.registerOscHandler(OSC_ITERM_NOTIFICATION, (payload) => {
    // A leading number selects another function, such as 4 for a progress bar.
    if (!/^\d+(;|$)/.test(payload)) callback();
    return true;
  });
  emulator.parser.registerOscHandler(OSC_RXVT_EXTENSION, (payload) => {
    if (payload.startsWith("notify;")) callback();
    return true;
  });
}

/** @param {string} input */
function isReport(input) {
  return input.startsWith("\x1b[") && REPORT_PREFIXES.includes(input[2]);
}

export class TerminalView {
  isAttached = false;
  #emulator;
  #connection;
  #history;
  #layout;
  #windowSwitcher;
  #connectionStatus = createElement("p.connection-status", { "aria-live": "polite" });
  #disposeController = new AbortController();
  /** @type {number | undefined} */
  #activeWindowIndex;

  /**
   * @param {HTMLElement} container
   * @param {TerminalInfo} terminal
   * @param {{onBell: () => void, transformInput: (text: string) => string}} options
   */
  constructor(container, terminal, { onBell, transformInput }) {
    this.terminal = terminal;
    const emulatorContainer = createElement("div.emulator-container");
    const frame = createElement(
      "div.terminal-frame",
      {},
      createElement("div.pan-area", {}, emulatorContainer, this.#connectionStatus),
    );
    this.#windowSwitcher = createWindowSwitcher(terminal.writable, (index) => {
      this.#connection.selectWindow(index);
    });
    this.element = createElement(
      terminal.writable ? "div.terminal-view.writable" : "div.terminal-view.read-only",
      { role: "tabpanel" },
      this.#windowSwitcher.element,
      frame,
    );
    container.append(this.element);

    const emulator = new Emulator(emulatorContainer, terminal);
    this.#emulator = emulator;
    this.#history = new TerminalHistory(emulator, () => this.#connection.requestHistory());
    this.#layout = new TerminalLayout(emulator, {
      frame,
      container: emulatorContainer,
      onViewportChange: () => this.#connection.sendViewport(),
      onFitClick: () => this.#fitToViewport(),
    });
    this.finder = new Finder(emulator, this.#history, this.#layout);
    this.#connection = this.#connect();
    this.#observeVisibility();
    this.#forwardInput(transformInput);

    onAttentionRequest(emulator, () => this.#history.isReplaying || onBell());
    onCopyRequest(emulator, (text) => {
      const isFocused = !this.element.inert && document.hasFocus();
      if (terminal.writable && isFocused && !this.#history.isReplaying)
        void copyWithConfirmFallback(text);
    });
  }

  /** @param {string} sequence */
  sendKey(sequence) {
    this.#emulator.input(sequence);
  }

  /** @param {string} finalByte The last character of the key's escape sequence. */
  sendArrowKey(finalByte) {
    this.sendKey(getArrowKeySequence(this.#emulator, finalByte));
  }

  /**
   * Replaces ESC in `text`, which could end the bracketed paste and run the rest as typed input.
   * @param {string} text
   */
  paste(text) {
    this.#emulator.paste(text.replaceAll("\x1b", "␛"));
  }

  focus() {
    this.#emulator.focus();
  }

  applyTheme() {
    this.#emulator.applyTheme();
    this.#connection.sendViewport();
  }

  dispose() {
    this.isAttached = false;
    this.#disposeController.abort();
    this.#connection.close();
    this.#layout.dispose();
    this.#emulator.dispose();
    this.element.remove();
  }

  #connect() {
    return new TerminalConnection(this.#emulator, this.terminal.id, {
      getViewport: () => ({
        ...this.#layout.measureViewport(),
        visible: !this.element.inert && !document.hidden,
        foreground: this.#emulator.options.theme?.foreground,
        background: this.#emulator.options.theme?.background,
      }),
      onAttachChange: (isAttached) => {
        this.isAttached = isAttached;
        this.#connectionStatus.textContent = isAttached ? "" : "Reconnecting…";
      },
      onResize: (size) => this.#layout.resizeGrid(size),
      onSnapshotStart: (hasOmittedLines) => this.#history.startReplay(hasOmittedLines),
      onSnapshotEnd: () => this.#history.endReplay(),
      onWindowsChange: (windows) => this.#showWindows(windows),
    });
  }

  #observeVisibility() {
    const { signal } = this.#disposeController;
    const sendViewport = () => {
      this.#connection.sendViewport();
      this.#layout.awaitResize();
    };
    document.addEventListener("visibilitychange", sendViewport, { signal });
    let wasInert = this.element.inert;
    const observer = new MutationObserver(() => {
      if (wasInert === this.element.inert) return;
      wasInert = this.element.inert;
      this.#history.setBackground(wasInert);
      sendViewport();
    });
    observer.observe(this.element, { attributeFilter: ["inert"] });
  }

  /** @param {(text: string) => string} transformInput */
  #forwardInput(transformInput) {
    const [emulator, history, layout] = [this.#emulator, this.#history, this.#layout];
    const scroller = new Scroller(emulator, layout, history);
    const links = new LinkController(emulator);
    const touch = registerTouchGestures(layout.container, emulator, scroller, links);
    registerCopyOnSelect(emulator);
    registerKeyBindings(emulator, () => history.load().then(() => emulator.selectAll()));
    emulator.onData((input) => {
      this.#connection.sendText(transformInput(input));
      if (scroller.isSendingInput || isReport(input)) return;
      touch.stopMomentum();
      history.scrollToPrompt();
      layout.followCursor();
    });
    emulator.onBinary((input) => {
      this.#connection.sendBytes(Uint8Array.from(input, (character) => character.charCodeAt(0)));
    });
  }

  #fitToViewport() {
    this.#connection.claimSize();
    // On a touch screen, focus would open the on-screen keyboard.
    if (matchMedia("(pointer: fine)").matches) this.focus();
  }

  /** @param {WindowInfo[]} windows */
  #showWindows(windows) {
    const activeIndex = windows.find(({ active }) => active)?.index;
    if (activeIndex !== this.#activeWindowIndex) this.#history.scrollToPrompt();
    this.#activeWindowIndex = activeIndex;
    this.#windowSwitcher.render(windows);
  }
}
