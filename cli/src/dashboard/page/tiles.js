// The buttons that stand for objects and components. A state always shows as a shape or a word too, not only as a colour.

import { counted, h } from "./dom.js";
import { change, select, state } from "./state.js";

/** @typedef {import("./cluster.js").Card} Card */
/** @typedef {import("./cluster.js").Tone} Tone */
/** @typedef {import("./dom.js").View} View */

/** @type {Record<import("./cluster.js").Health, [Tone, string]>} */
export const HEALTH = {
  serving: ["good", "Healthy"],
  unhealthy: ["bad", "Not serving"],
  restarting: ["busy", "Starting"],
  killed: ["bad", "Killed"],
  paused: ["bad", "Paused"],
  partitioned: ["bad", "Cut off"],
  stopped: ["leaving", "Stopped"],
};

/** What tells the pods of one owner apart is at the end of their names, so a long name is cut in the middle. */
const KEPT_END = 6;

/** A card that has not changed keeps its view, which `patch` then skips. @type {WeakMap<Card, Map<string, View>>} */
const drawn = new WeakMap();

/** @param {Tone} tone */
export function mark(tone) {
  return h("span", { class: `mark ${tone}` });
}

/** @param {string} id */
export function selectable(id) {
  return { key: id, "data-item": id, tabindex: -1, "aria-current": id === state.selected, onclick: () => select(id) };
}

/** @param {string} id @param {string} text */
export function link(id, text) {
  return h("button", { class: "link", onclick: () => select(id) }, text);
}

/** @param {string} label @param {boolean} isOn @param {Partial<typeof state>} choice */
export function toggle(label, isOn, choice) {
  return h("button", { key: label, class: "toggle", "aria-pressed": isOn, onclick: () => change(choice) }, label);
}

/** @param {Card} card */
function name(card) {
  const [start, end] = [card.name.slice(0, -KEPT_END), card.name.slice(-KEPT_END)];
  return h("span", { class: "name" }, h("span", {}, start), h("span", {}, end));
}

/** @param {Card} card @param {"box" | "pill" | "dot"} shape */
function contents(card, shape) {
  if (shape === "dot") return [];
  if (shape === "box") {
    const status = card.status && h("span", { class: "status" }, mark(card.tone), card.status);
    return [h("span", { class: "kind" }, card.kind), name(card), status];
  }
  return [
    mark(card.tone),
    card.kind !== "Pod" && h("span", { class: "kind" }, card.kind.replace(/^HorizontalPod|^PersistentVolume/, "")),
    name(card),
    card.tone !== "good" && h("span", { class: "status" }, card.status),
    Boolean(card.restarts) && h("span", { class: "restarts" }, `↻${card.restarts}`),
  ];
}

/** @param {Card} card @param {"box" | "pill" | "dot"} shape @param {boolean} isKin It belongs to the selection. */
export function tile(card, shape, isKin = false) {
  const variant = `${shape} ${isKin} ${card.id === state.selected}`;
  const views = drawn.get(card) ?? new Map();
  if (!views.has(variant)) {
    const restarts = card.restarts ? counted(card.restarts, "restart") : "";
    const label = [`${card.kind} ${card.name}`, card.status, restarts].filter(Boolean).join(", ");
    const classes = [shape, card.tone, isKin && "kin", card.restarts && "restarted"].filter(Boolean).join(" ");
    const properties = { ...selectable(card.id), class: `tile ${classes}`, title: label, "aria-label": label };
    drawn.set(card, views.set(variant, h("button", properties, contents(card, shape))));
  }
  return /** @type {View} */ (views.get(variant));
}

/** @param {import("./cluster.js").Component} component */
export function chip(component) {
  const [tone, word] = HEALTH[component.health];
  const label = `${component.name}, ${word}`;
  return h(
    "button",
    { ...selectable(component.id), class: `chip ${tone}`, title: label, "aria-label": label },
    mark(tone),
    component.name.split("/")[0],
    tone !== "good" && component.health !== "stopped" && h("span", { class: "status" }, word),
  );
}

/** @param {string} id @param {string} title @param {import("./dom.js").Child[]} beside @param {View[]} body */
export function panel(id, title, beside, ...body) {
  const heading = h("div", { class: "heading" }, h("h2", {}, title), beside);
  return h("section", { id, class: "panel", tabindex: -1, "aria-label": title }, heading, body);
}

/** @param {(import("./dom.js").Child)[]} words */
export function hint(...words) {
  return h("p", { class: "hint" }, words);
}
