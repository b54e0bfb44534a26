// The tab with `coracle why`'s answer: each cause under what it causes, with the commands that would fix it.

import { idOf } from "./cluster.js";
import { answered, command } from "./details.js";
import { h } from "./dom.js";
import { feed, state } from "./state.js";
import { hint, link, mark } from "./tiles.js";

/**
 * @typedef {object} Cause
 * @property {string} object
 * @property {string} [namespace]
 * @property {string[]} alike
 * @property {string} message
 * @property {string[]} [details]
 * @property {{ description: string, command: string, effect: string }[]} [fixes]
 * @property {Cause[]} [causes]
 */
/** @typedef {{ what: string, reason: string }} Unread */

/** @param {string} id */
export function why(id) {
  /** @type {import("./state.js").Feed<{ healthy: boolean, summary: string, causes: Cause[], unread: Unread[] }>} */
  const answer = feed({ topic: "why", id });
  return answered(answer, ({ healthy, summary, causes, unread }) => [
    h("p", { class: "verdict" }, mark(healthy ? "good" : "bad"), h("span", {}, prose(summary))),
    list(causes, summary),
    ...unread.map(({ what, reason }) => hint(`Could not read ${what}: ${reason}`)),
  ]);
}

/** Commands within a sentence come in backticks. @param {string} text */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {Cause[] | undefined} causes @param {string} summary @returns {import("./dom.js").Child} */
function list(causes, summary) {
  const items = (causes ?? []).map((each) => cause(each, summary));
  return items.length > 0 && h("ul", { class: "causes" }, items);
}

/** @param {Cause} cause @param {string} summary It is not said twice. */
function cause({ object, namespace, alike, message, details = [], fixes = [], causes }, summary) {
  const isComponent = !object.includes("/") || object.startsWith("kubelet/");
  const id = isComponent ? `component:${object}` : idOf(object, namespace ?? "");
  return h(
    "li",
    {},
    id !== state.selected && link(id, object),
    alike.length > 0 && h("span", { class: "hint" }, ` and ${alike.length} more`),
    message !== summary && h("p", {}, prose(message)),
    details.map((detail) => h("p", { class: "hint" }, prose(detail))),
    fixes.map((fix) =>
      h(
        "div",
        { class: "fix" },
        h("p", { class: fix.effect === "loses" ? "alarm" : null }, prose(fix.description)),
        command(fix.command),
      ),
    ),
    list(causes, summary),
  );
}
