// The buttons that break things. Where one cannot work, its place says why, or gives the command that does.

import { cluster, ownerOf } from "./cluster.js";
import { command } from "./details.js";
import { h } from "./dom.js";
import { isStopped } from "./nodes.js";
import { ask } from "./socket.js";
import { change, state } from "./state.js";
import { hint } from "./tiles.js";

/** @typedef {import("./cluster.js").Card} Card */

/** The selection whose button is at work, so that a double click acts once. */
let busy = "";

/** @param {string} label @param {object} action @param {string} effect @param {string} [question] Asked first. */
function button(label, action, effect, question) {
  const { selected } = state;
  const onclick = (/** @type {Event} */ event) => {
    if (busy === selected || /** @type {MouseEvent} */ (event).detail > 1 || (question && !confirm(question))) return;
    busy = selected;
    change({ outcome: undefined });
    const done = ask({ topic: "act", ...action }, ({ data, error }) => {
      done();
      busy = "";
      // A failure matters even to a user who has moved on.
      change(error || state.selected === selected ? { outcome: { text: error ?? `${data}.`, failed: !!error } } : {});
    });
  };
  const properties = {
    id: "act",
    class: label.startsWith("Start") ? "action gentle" : "action",
    "aria-disabled": busy === selected,
    onclick,
  };
  return actions(h("button", properties, label), hint(effect));
}

/** @param {import("./dom.js").Child[]} parts */
function actions(...parts) {
  return h("div", { key: "actions", class: "actions" }, parts);
}

export function outcome() {
  const properties = { id: "outcome", role: "status", class: state.outcome?.failed ? "problem" : null };
  return h("p", properties, state.outcome?.text);
}

/** @param {Card} pod */
export function podActions(pod) {
  const { namespace, name, uid } = pod;
  const effect = ownerOf(pod) ? "Then watch its owner in the timeline." : "It has no owner to replace it.";
  // Some other cluster may be one that matters.
  const question = cluster.status?.control === "none" ? `Delete the pod ${name} in ${namespace}?` : undefined;
  return button("Delete pod", { verb: "deletePod", namespace, name, uid }, effect, question);
}

/** @param {import("./cluster.js").Component} component */
export function componentActions({ name, health }) {
  if (health !== "stopped")
    return button("Kill for 15 s", { verb: "kill", name }, "See what waits for it, and what does not.");
  if (cluster.status?.control !== "processes") return actions(hint("Its node or the whole cluster is stopped."));
  return actions(
    hint("Its container is down. To start it:"),
    command(`docker compose start ${name.split("/").at(-1)}`),
  );
}

/** @param {Card} node */
export function nodeActions({ name }) {
  const stopped = isStopped(name);
  if (!cluster.components.has(`kubelet/${name}`)) {
    return actions(hint("It cannot be stopped from here, since it is not a node that Coracle runs on this machine."));
  }
  if (cluster.status?.control === "processes") {
    const reason = `The dashboard has no access to Docker. To ${stopped ? "start the node" : "cut the node's power"}, run:`;
    return actions(hint(reason), command(`docker compose ${stopped ? "start" : "kill"} ${name}`));
  }
  const wait = "Its pods are replaced after about six minutes, or seconds with fast timing.";
  return stopped
    ? button("Start node", { verb: "startNode", name }, wait)
    : button("Stop node", { verb: "stopNode", name }, `A power cut. ${wait}`);
}
