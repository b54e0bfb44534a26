// Where the pods are: on nodes, in zones.

import { allCards, cluster, compare, grouped, lineage } from "./cluster.js";
import { counted, h } from "./dom.js";
import { state } from "./state.js";
import { chip, hint, mark, panel, selectable, tile } from "./tiles.js";

/** @typedef {import("./cluster.js").Card} Card */

/** Once any node has more pods than this, none shows their names, so that the nodes can be compared. */
const MOST_NAMED = 10;

/** The API hears of a power cut only when the heartbeats have been missed. @param {string} node */
export function isStopped(node) {
  return cluster.components.get(`kubelet/${node}`)?.health === "stopped";
}

/** @param {Card[]} cards */
export function nodes(cards) {
  const pods = cards.filter((card) => card.kind === "Pod");
  const placed = grouped(pods, (pod) => pod.node ?? "");
  const shape = [...placed.values()].some((group) => group.length > MOST_NAMED) ? "dot" : "pill";
  /** @param {string} node */
  const podsOn = (node) => {
    const isKin = (/** @type {Card} */ pod) => shape === "pill" && lineage(pod).some((it) => it.id === state.selected);
    const tiles = (placed.get(node) ?? []).map((pod) => tile(pod, shape, isKin(pod)));
    return h("div", { class: `${shape}s` }, tiles.length > 0 ? tiles : hint("No pods"));
  };

  const known = allCards().filter((card) => card.kind === "Node");
  const zones = [...grouped(known, (node) => node.zone ?? "")].sort(([a], [b]) => compare(a, b));
  const views = zones.map(([zone, members]) => {
    const machines = members.map((node) => machine(node, podsOn(node.name)));
    return h("div", { key: zone, class: "zone" }, h("h3", {}, zone ? `Zone ${zone}` : "No zone"), machines);
  });
  const elsewhere = [...placed.keys()]
    .filter((node) => !cluster.cards.has(`node//${node}`))
    .sort((a, b) => compare(b, a));
  const strays = elsewhere.map((node) => {
    const title = h("h3", {}, node ? `On ${node}` : "Waiting for a node");
    return h(
      "div",
      { key: `/${node}`, class: node ? "zone" : "zone waiting" },
      title,
      h("div", { class: "machine unknown" }, podsOn(node)),
    );
  });

  const ready = known.filter((node) => node.tone !== "bad").length;
  const summary =
    known.length > 0 && h("span", { class: "summary" }, `${ready} of ${counted(known.length, "node")} ready`);
  const body = h(
    "div",
    { class: "body", "data-group": true },
    views,
    strays,
    known.length + pods.length === 0 && hint("No nodes to show."),
  );
  return panel("nodes", "Nodes", [summary], body, legend());
}

/** @param {Card} node @returns {{ tone: import("./cluster.js").Tone, status: string }} */
export function standing(node) {
  if (!isStopped(node.name)) return node;
  return { tone: "bad", status: node.tone === "bad" ? "Powered off" : "Powered off, not noticed yet" };
}

/** @param {Card} node @param {import("./dom.js").View} pods */
function machine(node, pods) {
  const stopped = isStopped(node.name);
  const { tone, status } = standing(node);
  const title = h(
    "button",
    { ...selectable(node.id), class: `title ${tone}`, "aria-label": `Node ${node.name}, ${status}` },
    mark(tone),
    h("strong", {}, node.name),
    h("span", { class: "status" }, status),
  );
  const own = ["kubelet", "proxy"].map((name) => cluster.components.get(`${name}/${node.name}`));
  const top = h("div", { class: "top" }, title, !stopped && own.map((component) => component && chip(component)));
  return h("div", { key: node.id, class: tone === "bad" ? "machine off" : "machine" }, top, pods);
}

function legend() {
  /** @type {[import("./cluster.js").Tone, string][]} */
  const meanings = [
    ["good", "Ready"],
    ["busy", "Not yet"],
    ["bad", "Failing"],
    ["leaving", "Terminating"],
  ];
  const entries = meanings.map(([tone, word]) => h("span", {}, mark(tone), word));
  return h("div", { class: "legend" }, entries, h("span", {}, "↻ Restarts"));
}
