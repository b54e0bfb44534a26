// `coracle trace` as a timeline: a row for each step, and a lane for each component.

import { compare, partsOf } from "./cluster.js";
import { answered, clock } from "./details.js";
import { h } from "./dom.js";
import { change, feed, state } from "./state.js";
import { hint, panel, toggle } from "./tiles.js";

/** @typedef {{ path: string, from?: unknown, to?: unknown }} Change */
/**
 * @typedef {object} Step
 * @property {string} time
 * @property {string} actor
 * @property {string} lane
 * @property {string} object
 * @property {string | null} subresource
 * @property {string} action
 * @property {string | null} [reason]
 * @property {Change[]} [changes]
 * @property {boolean} warning
 */
/** @typedef {{ code: string, message: string }} Note */
/** @typedef {{ steps: Map<string, Step>, notes: Note[] }} Story */

const MOST_STEPS = 300;
const MOST_NOTES = 5;
const MOST_LANES = 7;
const SILENCE_MS = 60_000;
/** @type {Record<string, string>} */
const TROUBLES = { "hot-loop": "Hot loop", fight: "Fight" };
const FIRST_LANES = ["you", "controller-manager", "scheduler"];

/**
 * The steps are kept by what they say. After an outage the server tells the past again, or has forgotten it.
 * @param {Story | undefined} sofar @param {{ step?: Step, note?: Note }[]} items @param {boolean} isFirst
 * @returns {Story}
 */
function merge(sofar, items, isFirst) {
  const told = items
    .flatMap((item) => item.step ?? [])
    .map((step) => /** @type {const} */ ([`${step.time} ${step.object} ${step.action}`, step]));
  const notes = [...(isFirst ? [] : (sofar?.notes ?? [])), ...items.flatMap((item) => item.note ?? [])];
  const steps = [...new Map([...(sofar?.steps ?? []), ...told])];
  steps.sort(([, a], [, b]) => Date.parse(a.time) - Date.parse(b.time));
  return { steps: new Map(steps.slice(-MOST_STEPS)), notes: notes.slice(-MOST_NOTES) };
}

export function timeline() {
  const { object, root } = state.traced;
  const id = state.traceOnlyObject ? object : root;
  if (!id)
    return panel("timeline", "Timeline", [], h("div", { class: "body" }, hint("Select an object to see its story.")));
  const { traceOnlyObject, traceTallies } = state;
  const narrow = `Only this ${partsOf(object).kind.split(".")[0]}`;
  const toggles = [
    object !== root && toggle(narrow, traceOnlyObject, { traceOnlyObject: !traceOnlyObject }),
    toggle("Replica counts", traceTallies, { traceTallies: !traceTallies }),
  ];
  const beside = [
    hint("Who did what to ", h("strong", {}, partsOf(id).object), " and all that it owns"),
    h("div", { class: "toggles" }, toggles),
  ];
  const story = answered(feed({ topic: "trace", id }, { merge }), tell);
  return panel("timeline", "Timeline", beside, h("div", { key: id, class: "body", "data-follow": true }, story));
}

/** Too many lanes would crowd out the words, so the kubelets share one, and then the rarest do. @param {Step[]} steps */
function lanesOf(steps) {
  const rank = (/** @type {string} */ lane) =>
    FIRST_LANES.includes(lane) ? FIRST_LANES.indexOf(lane) : FIRST_LANES.length;
  const distinct = (/** @type {string[]} */ lanes) =>
    [...new Set(lanes)].sort((a, b) => rank(a) - rank(b) || compare(a, b));
  let lanes = steps.map((step) => step.lane);
  if (distinct(lanes).length > MOST_LANES) lanes = lanes.map((lane) => lane.replace(/^kubelet\/.*/, "kubelets"));
  let names = distinct(lanes);
  if (names.length > MOST_LANES) names = [...names.slice(0, MOST_LANES - 1), "others"];
  return { names, places: lanes.map((lane) => (names.includes(lane) ? names.indexOf(lane) : MOST_LANES - 1)) };
}

/** @param {string} lane */
function hue(lane) {
  return `hue-${FIRST_LANES.includes(lane) ? lane : lane.startsWith("kubelet") ? "kubelet" : "other"}`;
}

/** @param {number} milliseconds */
function offset(milliseconds) {
  return milliseconds < 1000 ? `+${milliseconds} ms` : `+${(milliseconds / 1000).toFixed(2)} s`;
}

/** Offsets count from the user's own doing, or from the end of a silence. @param {Step | undefined} step @param {Step | undefined} last */
function beginsEpisode(step, last) {
  if (!step || !last || (step.lane === "you" && last.lane !== "you")) return true;
  return Date.parse(step.time) - Date.parse(last.time) > SILENCE_MS;
}

/** @param {Step} step */
function words({ lane, actor, action, reason, warning }) {
  return h(
    "span",
    { class: "words" },
    h("strong", { class: hue(lane) }, actor),
    h("span", { class: warning ? "alarm" : null }, ` ${action} `),
    reason && h("span", { class: "reason" }, `because ${reason}`),
  );
}

/** Each owner recounts its pods after every step of theirs, which buries the story. @param {Step} step */
function isTally({ lane, object, subresource, warning }) {
  const isOfOwner = /^(deployment|replicaset|statefulset|daemonset|replicationcontroller)\//.test(object);
  return isOfOwner && lane === "controller-manager" && subresource === "status" && !warning;
}

/** @param {Story} story */
function tell({ steps: known, notes }) {
  const steps = new Map([...known].filter(([, step]) => state.traceTallies || !isTally(step)));
  if (steps.size === 0) return [hint("No steps to show."), ...notes.map((note) => hint(note.message))];
  const gaps = notes.filter((note) => note.code.startsWith("cut-")).map((note) => hint(note.message));
  const remarks = notes.flatMap(({ code, message }) =>
    code in TROUBLES ? h("p", { class: "note" }, h("strong", {}, `${TROUBLES[code]}: `), message) : [],
  );
  const { names, places } = lanesOf([...steps.values()]);
  const titles = names.map((name) => h("span", { class: hue(name) }, name.replace("/", "\n")));
  const focus =
    state.traced.object !== state.traced.root && !state.traceOnlyObject && partsOf(state.traced.object).object;
  const all = [...steps.values()];
  let began = 0;
  const rows = [...steps].map(([key, step], at) => {
    const [time, lane, isFirst] = [Date.parse(step.time), places[at] ?? 0, beginsEpisode(step, all[at - 1])];
    if (isFirst) began = time;
    const from = places[at - 1] ?? lane;
    const drawing = [
      !isFirst && h("span", { class: "path", "--from": from, "data-left": lane < from }),
      !beginsEpisode(all[at + 1], step) && h("span", { class: "onward" }),
      h("span", { class: "stop" }),
    ];
    const isOpen = key === state.openStep;
    const onclick = () => change({ openStep: isOpen ? "" : key });
    const row = h(
      "button",
      { "data-item": key, tabindex: -1, "aria-expanded": isOpen, onclick },
      h("span", { class: "when" }, isFirst ? clock(step.time) : offset(time - began)),
      h("span", { class: `lanes ${hue(step.lane)}`, "--to": lane }, drawing),
      words(step),
    );
    const classes = ["step", isFirst && "first", step.object === focus && "kin"].filter(Boolean).join(" ");
    return h("div", { key, class: classes }, row, isOpen && changes(step));
  });
  const head = h("div", { key: "head", class: "head" }, h("span", {}), h("span", { class: "lanes" }, titles));
  return [
    ...gaps,
    h("div", { key: "steps", class: "steps", "--lanes": names.length, "data-group": true }, head, rows),
    ...remarks,
  ];
}

/** @param {Step} step */
function changes({ object, changes = [] }) {
  const value = (/** @type {unknown} */ it) =>
    it == null ? "unset" : typeof it === "string" ? it : JSON.stringify(it);
  const lines = changes.map(({ path, from, to }) => `\n  ${path}: ${value(from)} → ${value(to)}`);
  return h("pre", { class: "changes" }, object + lines.join(""));
}
