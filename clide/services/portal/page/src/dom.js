// Creates and finds elements. A string child is always text, never markup.

/** @typedef {Node | string | false | 0 | null | undefined} Child Falsy children are omitted. */
/** @typedef {Record<string, string | number | boolean>} Attributes */

/**
 * The element type for a selector such as "p.note.warning".
 * @template {string} Selector
 * @typedef {HTMLElementTagNameMap[
 *   (Selector extends `${infer Tag}.${string}` ? Tag : Selector) & keyof HTMLElementTagNameMap
 * ]} ElementForSelector
 */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ICON_PATHS = {
  add: "M10 4.5v11M4.5 10h11",
  close: "m6 6 8 8m0-8-8 8",
  down: "m5.5 8 4.5 4.5L14.5 8",
  eye: "M2 10s3-5 8-5 8 5 8 5-3 5-8 5-8-5-8-5zm8-2a2 2 0 1 0 0 4 2 2 0 0 0 0-4",
  left: "M12 5.5 7.5 10l4.5 4.5",
  more: "M4.5 9.3a.7.7 0 1 0 .01 0M10 9.3a.7.7 0 1 0 .01 0M15.5 9.3a.7.7 0 1 0 .01 0",
  right: "m8 5.5 4.5 4.5L8 14.5",
  search: "M9 4a5 5 0 1 0 0 10A5 5 0 0 0 9 4m3.7 8.7 3.8 3.8",
  up: "M5.5 12 10 7.5l4.5 4.5",
};

/**
 * @param {Element} node
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  for (const child of children) if (child) node.append(child);
}

/**
 * @template {string} Selector
 * @param {Selector} selector A tag and its classes, as in "p.note.warning".
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classNames);
  populateElement(node, attributes, children);
  return /** @type {ElementForSelector<Selector>} */ (node);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS(SVG_NAMESPACE, tag);
  populateElement(node, attributes, children);
  return node;
}

/**
 * @param {"button" | `button.${string}`} selector
 * @param {Attributes} attributes
 * @param {Child} label
 * @param {(event: MouseEvent) => void} [onClick]
 */
export function createButton(selector, attributes, label, onClick) {
  const button = createElement(selector, { type: "button", ...attributes }, label);
  if (onClick) button.addEventListener("click", onClick);
  return button;
}

/** @param {keyof typeof ICON_PATHS} name */
export function createIcon(name) {
  const attributes = { class: "icon", viewBox: "0 0 20 20", "aria-hidden": true };
  return createSvgElement("svg", attributes, createSvgElement("path", { d: ICON_PATHS[name] }));
}

/**
 * @param {keyof typeof ICON_PATHS} iconName
 * @param {string} label
 * @param {Attributes} attributes
 * @param {() => void} [onClick]
 */
export function createIconButton(iconName, label, attributes, onClick) {
  const allAttributes = { "aria-label": label, title: label, ...attributes };
  return createButton(
    `button.icon-button.icon-${iconName}`,
    allAttributes,
    createIcon(iconName),
    onClick,
  );
}

/**
 * Return the first match of `selector` in `root`. Throw if there is none.
 * @param {string} selector
 * @param {ParentNode} root
 */
export function getElement(selector, root = document) {
  const node = root.querySelector(selector);
  if (!(node instanceof HTMLElement)) throw new Error(`No element matches ${selector}.`);
  return node;
}

/**
 * Like `Element.closest`, but null if `target` is not an element.
 * @param {EventTarget | null} target
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function findClosest(target, selector) {
  return target instanceof Element ? target.closest(selector) : null;
}

/**
 * Skips an unchanged `text`, because a write would clear a selection in `node`.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}
