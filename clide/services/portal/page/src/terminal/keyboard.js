// Key bindings that override xterm.js, and the key bar for touch screens.

import { createButton, createElement } from "../dom.js";
import { copySelection } from "./clipboard.js";

/** @import { Terminal } from "@xterm/xterm" */
/** @import { TerminalView } from "./view.js" */

const NEWLINE_SEQUENCE = "\x1b\r";
const CONTROL_V = "\x16";
const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);
const REPEAT_DELAY_MS = 400;
const REPEAT_INTERVAL_MS = 60;
const ARROW_KEYS = [
  { label: "←", name: "Left", finalByte: "D" },
  { label: "↓", name: "Down", finalByte: "B" },
  { label: "↑", name: "Up", finalByte: "A" },
  { label: "→", name: "Right", finalByte: "C" },
];

/** @param {KeyboardEvent} event */
function formatKeyCombination({ ctrlKey, altKey, shiftKey, metaKey, key }) {
  const modifiers = [ctrlKey && "Ctrl", altKey && "Alt", shiftKey && "Shift", metaKey && "Meta"];
  return [...modifiers.filter(Boolean), key.toLowerCase()].join("+");
}

/**
 * @param {Terminal} emulator
 * @param {string} finalByte The last character of the key's escape sequence.
 */
export function getArrowKeySequence(emulator, finalByte) {
  return (emulator.modes.applicationCursorKeysMode ? "\x1bO" : "\x1b[") + finalByte;
}

/**
 * @param {Terminal} emulator
 * @param {() => void} selectAll
 */
export function registerKeyBindings(emulator, selectAll) {
  /** @type {Partial<Record<string, () => void>>} */
  const bindings = {
    "Shift+enter": () => emulator.input(NEWLINE_SEQUENCE),
    "Ctrl+Alt+v": () => emulator.input(CONTROL_V),
    "Ctrl+Shift+c": () => copySelection(emulator),
    "Ctrl+Shift+a": selectAll,
    "Meta+a": selectAll,
  };
  emulator.attachCustomKeyEventHandler((event) => {
    if (event.isComposing) return true;
    const combination = formatKeyCombination(event);
    // The browser handles Ctrl+V, because Ctrl+Shift+V cannot paste an image.
    if (combination === "Ctrl+v" && !IS_APPLE) return false;
    const action = bindings[combination];
    if (!action) return true;
    event.preventDefault();
    if (event.type === "keydown") action();
    return false;
  });
}

/**
 * @param {string} label
 * @param {string} name
 * @param {() => void} onPress
 */
function createRepeatingKey(label, name, onPress) {
  /** @type {number | undefined} */
  let repeatTimer;
  let hasRepeated = false;
  const repeatPress = () => {
    hasRepeated = true;
    onPress();
    repeatTimer = setTimeout(repeatPress, REPEAT_INTERVAL_MS);
  };
  const button = createButton("button", { "aria-label": name }, label, (event) => {
    if (!(hasRepeated && event.detail)) onPress();
  });
  button.addEventListener("pointerdown", () => {
    hasRepeated = false;
    repeatTimer = setTimeout(repeatPress, REPEAT_DELAY_MS);
  });
  for (const eventType of ["pointerup", "pointercancel", "pointerleave"]) {
    button.addEventListener(eventType, () => clearTimeout(repeatTimer));
  }
  return button;
}

/**
 * @param {HTMLElement} container
 * @param {() => TerminalView | null} getView
 * @returns {(text: string) => string} Applies a pressed Ctrl key to the next typed character.
 */
export function mountKeyBar(container, getView) {
  /** @type {(label: string, name: string, sequence: string) => HTMLElement} */
  const createKey = (label, name, sequence) =>
    createButton("button", { "aria-label": name }, label, () => getView()?.sendKey(sequence));
  const controlKey = createButton("button", { "aria-label": "Ctrl" }, "ctrl", () => {
    setControlPressed(!isControlPressed());
    getView()?.focus();
  });
  const isControlPressed = () => controlKey.getAttribute("aria-pressed") === "true";
  /** @param {boolean} isPressed */
  const setControlPressed = (isPressed) =>
    controlKey.setAttribute("aria-pressed", String(isPressed));
  setControlPressed(false);

  const keyBar = createElement(
    "div.key-bar",
    { role: "group", "aria-label": "Keys" },
    createKey("esc", "Esc", "\x1b"),
    createKey("tab", "Tab", "\t"),
    createKey("⇧tab", "Shift+Tab", "\x1b[Z"),
    controlKey,
    createKey("^C", "Ctrl+C", "\x03"),
    ...ARROW_KEYS.map(({ label, name, finalByte }) =>
      createRepeatingKey(label, name, () => getView()?.sendArrowKey(finalByte)),
    ),
    createKey("⇧↵", "Shift+Enter", NEWLINE_SEQUENCE),
  );
  // Keep the focus in the terminal, or the on-screen keyboard would close.
  keyBar.addEventListener("mousedown", (event) => event.preventDefault());
  container.append(keyBar);

  return (text) => {
    if (!isControlPressed() || text.length !== 1) return text;
    setControlPressed(false);
    return /[ @-_a-z]/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
  };
}
