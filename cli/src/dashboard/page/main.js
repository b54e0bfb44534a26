// Starts the page, and draws all of it whenever anything has changed.

import { allCards, applyDelta, cluster, lineage } from "./cluster.js";
import { h, patch } from "./dom.js";
import { keepingFocus, listenToKeys } from "./focus.js";
import { graph } from "./graph.js";
import { banner, header, trouble } from "./header.js";
import { inspector } from "./inspector.js";
import { nodes } from "./nodes.js";
import { ask, connect } from "./socket.js";
import { change, drawWith, select, state } from "./state.js";
import { timeline } from "./timeline.js";

/** How near its end, in pixels, a log or a timeline counts as being there. */
const AT_THE_END = 24;
/** The others keep their latest line in view. @type {WeakSet<Element>} */
const scrolledBack = new WeakSet();

/** The cards that the namespace and the search leave. One that matches brings its dependents along. */
function visibleCards() {
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (/** @type {import("./cluster.js").Card} */ card) =>
    `${card.kind}/${card.name} ${card.namespace} ${card.status} ${card.node ?? ""}`.toLowerCase();
  return allCards().filter((card) => {
    if (card.kind === "Node" || (state.namespace && card.namespace !== state.namespace)) return false;
    return words.every((word) => lineage(card).some((each) => text(each).includes(word)));
  });
}

function page() {
  if (state.link === "refused") {
    return [
      h(
        "main",
        { id: "locked" },
        h("img", { src: "icon.svg", alt: "", width: 48 }),
        h("h1", {}, "This page needs its token"),
        h("p", {}, "Open the whole address that ", h("code", {}, "coracle dashboard"), " printed."),
        h("p", {}, "Under Compose it is in ", h("code", {}, "dashboard.url"), ", in the checkout."),
      ),
    ];
  }
  if (!cluster.status) return [header(), banner()];
  const cards = visibleCards();
  const panels = [graph(cards), nodes(cards), inspector(), timeline()];
  return [header(), banner(), h("main", { id: "panels", class: trouble() ? "stale" : null }, panels)];
}

function draw() {
  keepingFocus(() => patch(document.getElementById("page") ?? document.body, page()));
  for (const log of document.querySelectorAll("[data-follow]")) {
    const isBeingRead = scrolledBack.has(log) || log.querySelector(':focus-visible, [aria-expanded="true"]');
    if (!isBeingRead) log.scrollTop = log.scrollHeight;
  }
}

/** @param {Event} event */
function noteScrolling({ target: log }) {
  if (!(log instanceof Element)) return;
  if (log.scrollHeight - log.scrollTop - log.clientHeight > AT_THE_END) scrolledBack.add(log);
  else scrolledBack.delete(log);
}

/** So that a newcomer sees every panel at work. A pod may be heard of before its owners. */
function selectFirstWorkload() {
  const pods = allCards().filter((card) => card.kind === "Pod" && !lineage(card).at(-1)?.owner);
  const pod = pods.find((card) => card.namespace === "default") ?? pods[0];
  if (pod) select(lineage(pod).at(-1)?.id ?? pod.id);
}

function followBoard() {
  let isWhole = true;
  ask({ topic: "board" }, ({ data }) => {
    if (!data) return;
    applyDelta(/** @type {[string, object | null][]} */ (data), isWhole);
    isWhole = false;
    if (!state.selected && !state.traced.object) selectFirstWorkload();
    change();
  });
}

drawWith(draw);
listenToKeys();
addEventListener("scroll", noteScrolling, { capture: true });
addEventListener("resize", () => change());
// An address with a new token differs only in its fragment, which by itself loads nothing.
addEventListener("hashchange", () => location.reload());
connect((link) => {
  change({ link, sockets: state.sockets + Number(link === "open") });
  if (link === "open") followBoard();
});
