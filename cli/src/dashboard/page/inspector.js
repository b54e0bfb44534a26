// The panel for whatever is selected.

import { componentActions, nodeActions, outcome, podActions } from "./actions.js";
import { cluster, ownerOf, partsOf } from "./cluster.js";
import { events, logs, yaml } from "./details.js";
import { h } from "./dom.js";
import { standing } from "./nodes.js";
import { change, state } from "./state.js";
import { HEALTH, hint, link, mark } from "./tiles.js";
import { why } from "./why.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, string>} */
const JOBS = {
  apiserver: "Stores every object. All the other components read and write through it.",
  "controller-manager": "Compares what is with what should be, and creates or deletes pods to close the gap.",
  scheduler: "Chooses a node for each new pod.",
  kubelet: "Starts and watches the containers of its node's pods.",
  proxy: "Carries its node's traffic for Services, and answers DNS.",
};

export function inspector() {
  const component = [...cluster.components.values()].find((each) => each.id === state.selected);
  const isObject = state.selected && !state.selected.startsWith("component:");
  const nothing = h("div", { class: "about" }, hint("Select a workload, a pod, a node or a component."));
  const parts = component ? ofComponent(component) : isObject ? ofObject(state.selected) : [nothing];
  return h("section", { id: "inspector", class: "panel", tabindex: -1, "aria-label": "Selection" }, parts);
}

/** @param {string} kind @param {string} name @param {[string, Child | Child[]][]} facts @param {Child[]} rest */
function about(kind, name, facts, ...rest) {
  const rows = facts.filter(([, value]) => value).flatMap(([term, value]) => [h("dt", {}, term), h("dd", {}, value)]);
  const title = [h("span", { class: "kind" }, kind), h("h2", {}, name)];
  return h("div", { class: "about" }, title, h("dl", {}, rows), rest, outcome());
}

/** @param {import("./cluster.js").Component} component */
function ofComponent(component) {
  const [tone, word] = HEALTH[component.health];
  /** @type {[string, Child | Child[]][]} */
  const facts = [
    ["Job", JOBS[component.name.split("/")[0] ?? ""]],
    ["Health", [mark(tone), word]],
    ["Restarts", String(component.restarts)],
    ["Last exit", component.lastExit && `It ${component.lastExit}`],
    ["Its log", h("code", {}, logCommand(component.name))],
  ];
  return [about("Component", component.name, facts, componentActions(component))];
}

/** @param {string} name */
function logCommand(name) {
  if (cluster.status?.control === "processes") return `docker compose logs ${name.split("/").at(-1)}`;
  return `coracle logs ${name}${cluster.status?.folderFlag}`;
}

/** @param {string} id */
function ofObject(id) {
  const { kind, namespace, name } = partsOf(id);
  const [card, seen] = [cluster.cards.get(id), state.lastSeen];
  const owner = seen && ownerOf(seen);
  const now = card?.kind === "Node" ? standing(card) : card;
  /** @type {[string, Child | Child[]][]} */
  const facts = [
    ["Status", now ? now.status && [mark(now.tone), now.status] : seen && [mark("leaving"), "Gone"]],
    ["Namespace", seen?.namespace ?? namespace],
    ["Owner", owner && link(owner.id, partsOf(owner.id).object)],
    ["Node", seen?.node && link(`node//${seen.node}`, seen.node)],
    ["Zone", seen?.zone],
    ["Restarts", card?.restarts?.toString()],
  ];
  const actions = card?.kind === "Pod" ? podActions(card) : card?.kind === "Node" && nodeActions(card);

  /** @type {Record<string, () => Child[]>} */
  const tabs = { Why: () => why(id), YAML: () => yaml(id), Events: () => events(id) };
  if (card?.kind === "Pod") tabs.Logs = () => logs(card);
  const current = state.tab in tabs ? state.tab : "Why";
  const buttons = Object.keys(tabs).map((tab) => {
    const roles = { role: "tab", "aria-selected": tab === current, "aria-controls": "tab" };
    return h("button", { key: tab, "data-item": tab, tabindex: -1, ...roles, onclick: () => change({ tab }) }, tab);
  });
  const isGone = seen && !card && current === "Why";
  const contents = isGone ? [hint("It no longer exists. The timeline has what happened.")] : tabs[current]?.();
  const roles = { role: "tabpanel", "aria-label": current, tabindex: 0, "data-follow": current === "Logs" };
  return [
    about(seen?.kind ?? kind, name, facts, actions),
    h("div", { key: "tabs", class: "tabs", role: "tablist", "data-group": true }, buttons),
    h("div", { key: `${id} ${current}`, id: "tab", class: "body", ...roles }, contents),
  ];
}
