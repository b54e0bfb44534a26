// The keyboard. A `data-group` is one stop for Tab, however many `data-item`s it has, and the arrows move among them.

/** @param {Element | null | undefined} group */
function itemsOf(group) {
  return /** @type {HTMLElement[]} */ ([...(group?.querySelectorAll("[data-item]") ?? [])]);
}

/**
 * If `change` takes away the focused element, the focus goes to its successor, the item before it, or its panel.
 * @param {() => void} change
 */
export function keepingFocus(change) {
  const focused = document.activeElement;
  const group = focused?.closest("[data-group]");
  const panel = focused?.closest("section");
  const before = itemsOf(group);
  change();
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    const twins = itemsOf(group).filter((item) => item.dataset.item === focused.dataset.item);
    const earlier = before.slice(0, before.indexOf(focused)).reverse();
    const heir = [focused, ...twins, ...earlier, ...before].find((it) => it.isConnected) ?? panel;
    heir?.focus({ preventScroll: true });
  }
  for (const each of document.querySelectorAll("[data-group]")) {
    const stop = each.querySelector('[data-item][tabindex="0"]');
    const chosen = each.querySelector('[data-item]:is([aria-current="true"], [aria-selected="true"])');
    if (!each.contains(document.activeElement)) makeStop(chosen ?? stop ?? each.querySelector("[data-item]"));
  }
}

/** @param {EventTarget | null} item */
function makeStop(item) {
  if (!(item instanceof HTMLElement) || !item.matches('[data-item]:not([tabindex="0"])')) return;
  item.closest("[data-group]")?.querySelector('[data-item][tabindex="0"]')?.setAttribute("tabindex", "-1");
  item.tabIndex = 0;
}

/**
 * The nearest item in the rows below, or with a `direction` of -1, above.
 * @param {HTMLElement} from @param {HTMLElement[]} items @param {number} direction
 */
function vertically(from, items, direction) {
  const origin = from.getBoundingClientRect();
  let [best, least] = [from, Number.POSITIVE_INFINITY];
  for (const item of items) {
    const box = item.getBoundingClientRect();
    const gap = direction > 0 ? box.top - origin.bottom : origin.top - box.bottom;
    const distance = gap + 2 * Math.abs(box.left - origin.left);
    if (gap > -1 && distance < least) [best, least] = [item, distance];
  }
  return best;
}

/** @param {HTMLElement} item @param {string} key */
function destination(item, key) {
  const items = itemsOf(item.closest("[data-group]"));
  if (key === "ArrowDown" || key === "ArrowUp") return vertically(item, items, key === "ArrowDown" ? 1 : -1);
  const at = items.indexOf(item);
  return items[{ ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: items.length - 1 }[key] ?? -1];
}

export function listenToKeys() {
  document.addEventListener("focusin", (event) => makeStop(event.target));
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.altKey || event.ctrlKey || event.metaKey || !(target instanceof HTMLElement)) return;
    const search = key === "/" && !target.matches("input, select") ? document.getElementById("search") : null;
    const next = search ?? (target.matches("[data-item]") ? destination(target, key) : null);
    if (!next) return;
    event.preventDefault();
    next.focus();
    if (next.role === "tab") next.click();
  });
}
