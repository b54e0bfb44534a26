// The bar at the top, and the banner that says when the page is not live.

import { allCards, cluster, idOf } from "./cluster.js";
import { h } from "./dom.js";
import { change, select, state } from "./state.js";
import { chip, mark } from "./tiles.js";

const CONTROL_PLANE = ["apiserver", "controller-manager", "scheduler"];

/** Why the page is not live, as a heading and its sequel. */
export function trouble() {
  if (state.link === "lost")
    return ["The dashboard's server has gone.", "Run it again, and open the address that it gives."];
  const sequel = "This is the cluster as it was last seen. The page catches up by itself.";
  if (cluster.components.get("apiserver")?.health === "paused") return ["The apiserver is paused.", sequel];
  return cluster.status?.connected === false ? ["The apiserver is down.", sequel] : undefined;
}

export function banner() {
  const [heading, sequel] = trouble() ?? [];
  return h("div", { id: "banner", role: "alert" }, heading && h("p", {}, h("strong", {}, heading), ` ${sequel}`));
}

export function header() {
  const components = CONTROL_PLANE.map((name) => cluster.components.get(name)).map((it) => it && chip(it));
  const [tone, word] = /** @type {[import("./cluster.js").Tone, string]} */ (
    trouble() ? ["bad", "Not live"] : cluster.status ? ["good", "Live"] : ["busy", "Connecting"]
  );
  const unknown = cluster.status?.control === "none" && "Component health needs a Coracle cluster on this machine";
  return h(
    "header",
    {},
    h("h1", {}, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Coracle"),
    h("span", { id: "live" }, mark(tone), word),
    h(
      "div",
      { id: "control-plane", role: "group", "aria-label": "Control plane", "data-group": true },
      h("span", { class: "caption" }, unknown || "Control plane"),
      components,
    ),
    h("div", { id: "filters" }, namespaces(), search()),
  );
}

function namespaces() {
  if (cluster.status?.namespace) return h("span", { class: "caption" }, `Namespace ${cluster.status.namespace}`);
  const names = new Set([...allCards().map((card) => card.namespace), state.namespace]);
  names.delete("");
  const onchange = (/** @type {Event} */ event) =>
    change({ namespace: /** @type {HTMLSelectElement} */ (event.target).value });
  const options = [...names].map((name) => h("option", { key: name, value: name }, name));
  return h("select", { "aria-label": "Namespace", onchange }, h("option", { value: "" }, "All namespaces"), options);
}

function search() {
  const oninput = (/** @type {Event} */ event) =>
    change({ search: /** @type {HTMLInputElement} */ (event.target).value });
  const onsubmit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!/^\S+\/\S+$/.test(state.search.trim()))
      return document.querySelector("#workloads")?.querySelector("button")?.focus();
    const [kind = "", name] = state.search.trim().split(/\/(.*)/s);
    select(idOf(`${kind.toLowerCase()}/${name}`, state.namespace || cluster.status?.namespace || "default"));
    /** @type {HTMLFormElement} */ (event.target).reset();
    change({ search: "" });
    document.getElementById("inspector")?.focus();
  };
  const label = "Filter, or open KIND/NAME";
  const text = { placeholder: label, "aria-label": label, maxlength: 512, autocomplete: "off", spellcheck: "false" };
  return h("form", { role: "search", onsubmit }, h("input", { id: "search", type: "search", ...text, oninput }));
}
