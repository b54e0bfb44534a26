// Views describe elements, and `patch` makes the document match. An element that is still described stays the same
// element, so focus, scrolling and selected text survive. Strings only ever become text nodes and attribute values.

/** @typedef {string | number | boolean | null | undefined | ((event: Event) => void)} Property */
/** @typedef {{ tag: string, properties: Record<string, Property>, children: (View | string)[] }} View */
/** @typedef {View | string | false | null | undefined} Child */

/** Control characters, and those that change the direction of writing, could make one name pass for another. */
const UNSAFE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

/** @type {WeakMap<Node, View | string>} */
const shown = new WeakMap();

/**
 * `key` tells siblings apart, `onclick` and the like are handlers, `--name` is a CSS variable, and the rest are
 * attributes.
 * @param {string} tag
 * @param {Record<string, Property>} properties
 * @param {(Child | Child[])[]} children
 * @returns {View}
 */
export function h(tag, properties = {}, ...children) {
  return { tag, properties, children: /** @type {(View | string)[]} */ (children.flat().filter(Boolean)) };
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {Element} parent @param {(View | string)[]} views */
export function patch(parent, views) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (let node = parent.lastChild; node; node = node.previousSibling) {
    const name = identity(shown.get(node) ?? "");
    spare.set(name, spare.get(name) ?? []);
    spare.get(name)?.push(node);
  }
  const nodes = views.map((view) => update(spare.get(identity(view))?.pop(), view));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {View | string} view */
function identity(view) {
  return typeof view === "string" ? "" : `${view.tag} ${view.properties.key ?? view.properties.id ?? ""}`;
}

/** @param {ChildNode | undefined} old @param {View | string} view @returns {ChildNode} */
function update(old, view) {
  const node = old ?? (typeof view === "string" ? document.createTextNode("") : document.createElement(view.tag));
  const before = shown.get(node);
  if (before === view) return node;
  shown.set(node, view);
  if (typeof view === "string") {
    node.textContent = plain(view);
  } else if (node instanceof HTMLElement) {
    const had = typeof before === "object" ? before.properties : {};
    for (const name of Object.keys({ ...had, ...view.properties })) {
      if (had[name] !== view.properties[name]) set(node, name, view.properties[name]);
    }
    patch(node, view.children);
  }
  return node;
}

/** @param {HTMLElement} element @param {string} name @param {Property} value */
function set(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) Reflect.set(element, name, typeof value === "function" ? value : null);
  else if (name.startsWith("--")) element.style.setProperty(name, String(value ?? ""));
  else if (value == null || (value === false && !name.startsWith("aria-"))) element.removeAttribute(name);
  else element.setAttribute(name, String(value));
}

/** @param {string} text */
function plain(text) {
  return text.replace(UNSAFE, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}
