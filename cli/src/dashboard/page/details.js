// The tabs that show an object as it is: its YAML, its events and its log.

import { h } from "./dom.js";
import { feed, state } from "./state.js";
import { hint, toggle } from "./tiles.js";

/** @typedef {import("./dom.js").Child} Child */
/**
 * @typedef {object} EventRow
 * @property {string} uid
 * @property {string} time
 * @property {boolean} warning
 * @property {string | null} reason
 * @property {string | null} message
 * @property {number} count
 * @property {string | null} source
 */

const MOST_LOG_CHARACTERS = 100_000;

/** The answer, under the reason why it may be out of date. @template T
 * @param {import("./state.js").Feed<T>} answer @param {(data: T) => Child[]} show @returns {Child[]} */
export function answered({ data, error }, show) {
  if (data === undefined) return [error ? problem(error) : hint("Asking…")];
  return [error && problem(error), ...show(data)];
}

/** @param {string} message */
export function problem(message) {
  return h("p", { key: "problem", class: "problem" }, message);
}

/** @param {string} text */
export function command(text) {
  const onclick = (/** @type {Event} */ event) => {
    const selectIt = () =>
      getSelection()?.selectAllChildren(/** @type {Element} */ (event.target).previousSibling ?? document);
    selectIt();
    // Where the clipboard is refused, the selection is there to copy by hand.
    navigator.clipboard.writeText(text).catch(selectIt);
  };
  return h("div", { class: "command" }, h("code", {}, text), h("button", { onclick }, "Copy"));
}

/** @param {string} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en-GB");
}

/** @param {string} id */
export function yaml(id) {
  /** @type {import("./state.js").Feed<string | null>} */
  const answer = feed({ topic: "yaml", id });
  return answered(answer, (text) => [text === null ? hint("It does not exist.") : h("pre", { class: "yaml" }, text)]);
}

/** @param {string} id */
export function events(id) {
  /** @type {import("./state.js").Feed<EventRow[]>} */
  const answer = feed({ topic: "events", id });
  return answered(answer, (rows) => (rows.length > 0 ? rows.map(event) : [hint("No recent events.")]));
}

/** @param {EventRow} row */
function event({ uid, time, warning, reason, message, count, source }) {
  const origin = [source, count > 1 && `${count} times`, clock(time)].filter(Boolean).join(" · ");
  const title = [h("strong", {}, warning && "Warning: ", reason), h("span", { class: "caption" }, origin)];
  return h("div", { key: uid, class: warning ? "event warning" : "event" }, h("div", {}, title), h("p", {}, message));
}

/** @param {string | undefined} sofar @param {string} piece @param {boolean} isFirst */
function appendLog(sofar, piece, isFirst) {
  return ((isFirst ? "" : sofar) + piece.replaceAll("\r\n", "\n")).slice(-MOST_LOG_CHARACTERS);
}

/** @param {import("./cluster.js").Card} pod */
export function logs(pod) {
  const { containers = [] } = pod;
  const container = containers.includes(state.container) ? state.container : (containers[0] ?? "");
  const previous = state.previousLog && Boolean(pod.restarts);
  const version = `${pod.uid} ${pod.restarts} ${pod.started} ${pod.status}`;
  const answer = feed({ topic: "logs", id: pod.id, container, previous }, { version, merge: appendLog });
  const choices = [
    ...(containers.length > 1 ? containers.map((name) => toggle(name, name === container, { container: name })) : []),
    Boolean(pod.restarts) && toggle("Before the last restart", previous, { previousLog: !previous }),
  ];
  return [
    h("div", { key: "choices", class: "choices" }, choices),
    ...answered(answer, (text) => [text ? h("pre", { class: "log" }, text) : hint("It has printed nothing.")]),
  ];
}
