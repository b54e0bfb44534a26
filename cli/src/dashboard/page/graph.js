// The ownership graph: each owner to the left of what it owns.

import { cluster, DEEPEST, grouped, lineage, ownerOf } from "./cluster.js";
import { counted, h } from "./dom.js";
import { state } from "./state.js";
import { hint, panel, tile } from "./tiles.js";

/** @typedef {import("./cluster.js").Card} Card */
/** @typedef {import("./dom.js").View} View */

/** More pods of one owner than this are drawn without their names. */
const MOST_NAMED = 8;
/** The nodes show every pod, so an owner need not. */
const MOST_DOTS = 60;
const MOST_TREES = 200;
/** These own nothing that is drawn, and share a row. */
const ACCESSORIES = new Set(["Service", "HorizontalPodAutoscaler", "PersistentVolumeClaim"]);

/** @param {Card[]} cards */
export function graph(cards) {
  const withOwners = [...new Set(cards.flatMap(lineage))];
  const dependents = grouped(withOwners, (card) => ownerOf(card)?.uid);
  // A Deployment keeps an empty ReplicaSet for each earlier revision.
  const isHistory = (/** @type {Card} */ card) =>
    card.status === "0 replicas" && ownerOf(card) && !dependents.has(card.uid) && card.id !== state.selected;
  const undrawn = new Set(withOwners.filter((card) => !isHistory(card)));

  /** @param {Card} card @param {number} depth @returns {View} */
  const tree = (card, depth) => {
    undrawn.delete(card);
    const owned = depth < DEEPEST ? (dependents.get(card.uid) ?? []).filter((each) => undrawn.has(each)) : [];
    const limbs = owned.length > 0 && h("div", { class: "limbs" }, branches(owned, depth + 1));
    // Three levels fit side by side, so the owners above those go on top.
    const isHigh = owned.some((each) => dependents.get(each.uid)?.some((lower) => dependents.has(lower.uid)));
    return h("div", { key: card.id, class: isHigh ? "branch high" : "branch" }, tile(card, "box"), limbs);
  };

  /** @param {Card[]} siblings @param {number} depth */
  const branches = (siblings, depth) => {
    const shapes = grouped(siblings, (card) =>
      dependents.has(card.uid) ? "tree" : card.kind === "Pod" ? "pod" : ACCESSORIES.has(card.kind) ? "other" : "tree",
    );
    const [pods, others] = [shapes.get("pod") ?? [], shapes.get("other") ?? []];
    for (const leaf of [...pods, ...others]) undrawn.delete(leaf);
    const trees = (shapes.get("tree") ?? []).flatMap((card) => (undrawn.has(card) ? tree(card, depth) : []));
    const more = trees.length - MOST_TREES;
    return [
      ...trees.slice(0, MOST_TREES),
      more > 0 && h("div", { key: "more", class: "branch" }, hint(`${more} more. The filter finds them.`)),
      ...(depth > 1 ? ownedPods(pods) : [row("pods", pods)]),
      row("others", others),
    ];
  };

  const spaces = [...grouped(withOwners, (card) => card.namespace)].map(([namespace, members]) => {
    const roots = branches(
      members.filter((card) => undrawn.has(card) && !ownerOf(card)),
      1,
    );
    return { namespace, members, roots };
  });
  const views = spaces.map(({ namespace, members, roots }) => {
    // Whatever is left has a ring of owners, or too many.
    const rest = members.flatMap((card) => (undrawn.has(card) ? tree(card, 1) : []));
    const title = h("h3", {}, namespace ? `Namespace ${namespace}` : "Cluster-wide");
    return (rest.length > 0 || roots.some(Boolean)) && h("div", { key: namespace, class: "space" }, title, rest, roots);
  });
  const body = h("div", { class: "body", "data-group": true }, views, remarks(cards));
  return panel("workloads", "Workloads", [hint("Each owns what is to its right"), summary(cards)], body);
}

/** @param {Card[]} pods */
function ownedPods(pods) {
  if (pods.length > MOST_NAMED) return [h("div", { key: "dots", class: "branch" }, row("pods", pods))];
  return pods.map((pod) => h("div", { key: pod.id, class: "branch leaf" }, tile(pod, "pill")));
}

/** @param {string} key @param {Card[]} cards */
function row(key, cards) {
  const shape = key === "pods" && cards.length > MOST_NAMED ? "dot" : "pill";
  const shown = shape === "dot" ? notable(cards) : cards;
  const tiles = shown.map((card) => tile(card, shape));
  const more = cards.length - shown.length;
  const rest = more > 0 && h("span", { class: "caption" }, `and ${more.toLocaleString("en")} more`);
  return cards.length > 0 && h("div", { key, class: `${shape}s` }, tiles, rest);
}

/** The selected pod and the unwell ones are the last to be left out. The order is kept. @param {Card[]} pods */
function notable(pods) {
  const rank = (/** @type {Card} */ pod) =>
    ["bad", "busy", "leaving", "good", "quiet"].indexOf(pod.id === state.selected ? "" : pod.tone);
  const kept = new Set([...pods].sort((a, b) => rank(a) - rank(b)).slice(0, MOST_DOTS));
  return pods.filter((pod) => kept.has(pod));
}

/** @param {Card[]} cards */
function summary(cards) {
  const pods = cards.filter((card) => card.kind === "Pod" && card.tone !== "quiet");
  const ready = pods.filter((pod) => pod.tone === "good").length.toLocaleString("en");
  return h("span", { class: "summary" }, `${ready} of ${counted(pods.length, "pod")} ready`);
}

/** @param {Card[]} cards */
function remarks(cards) {
  const hidden = cluster.status?.hidden ?? [];
  const isBare = cards.every((card) => card.kind === "Service");
  const example = h("code", {}, "kubectl create deployment web --image nginx --replicas 3");
  return [
    cards.length === 0 && state.search && hint("Nothing matches. Enter opens any object by its KIND/NAME."),
    isBare && !state.search && hint("Nothing is running yet. Try ", example),
    hidden.length > 0 && hint(`Not shown, since you cannot list them: ${hidden.join(", ")}.`),
  ];
}
