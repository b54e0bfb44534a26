// The page's copy of the board, and the indexes that the views read.

/** @typedef {"good" | "busy" | "bad" | "leaving" | "quiet"} Tone */
/**
 * @typedef {object} Card
 * @property {string} id `KIND/NAMESPACE/NAME`
 * @property {string} kind
 * @property {string} namespace
 * @property {string} name
 * @property {string} uid
 * @property {string | null} owner
 * @property {Tone} tone
 * @property {string} status
 * @property {string} [zone]
 * @property {string | null} [node]
 * @property {number} [restarts]
 * @property {number} [started]
 * @property {string[]} [containers]
 */
/** @typedef {"serving" | "unhealthy" | "restarting" | "killed" | "paused" | "partitioned" | "stopped"} Health */
/** @typedef {{ id: string, name: string, health: Health, restarts: number, lastExit: string | null }} Component */
/**
 * @typedef {object} Status
 * @property {boolean} connected
 * @property {number} epoch
 * @property {"all" | "processes" | "none"} control
 * @property {string} namespace
 * @property {string} folderFlag
 * @property {string[]} hidden
 */

export const cluster = {
  /** @type {Status | undefined} */
  status: undefined,
  /** @type {Map<string, Card>} */
  cards: new Map(),
  /** @type {Map<string, Card>} */
  byUid: new Map(),
  /** By name. @type {Map<string, Component>} */
  components: new Map(),
};

/** How many owners are followed. References may form a ring. */
export const DEEPEST = 6;
const COMPONENT = "component:";
const collator = new Intl.Collator("en", { numeric: true });

/** @type {Card[] | undefined} */
let sorted;

/** @param {[string, object | null][]} delta @param {boolean} isWhole */
export function applyDelta(delta, isWhole) {
  if (isWhole) for (const map of [cluster.cards, cluster.byUid, cluster.components]) map.clear();
  for (const [id, fields] of delta) {
    if (id === "cluster") {
      cluster.status = /** @type {Status} */ (fields);
    } else if (id.startsWith(COMPONENT)) {
      if (fields) cluster.components.set(id.slice(COMPONENT.length), /** @type {Component} */ ({ ...fields, id }));
      else cluster.components.delete(id.slice(COMPONENT.length));
    } else {
      putCard(id, fields && /** @type {Card} */ ({ ...fields, id }));
    }
  }
  sorted = undefined;
}

/** @param {string} id @param {Card | null} card */
function putCard(id, card) {
  cluster.byUid.delete(cluster.cards.get(id)?.uid ?? "");
  if (card) {
    cluster.cards.set(id, card);
    cluster.byUid.set(card.uid, card);
  } else {
    cluster.cards.delete(id);
  }
}

/** By namespace and name, with `web-10` after `web-9`. */
export function allCards() {
  sorted ??= [...cluster.cards.values()].sort((a, b) => compare(a.namespace, b.namespace) || compare(a.name, b.name));
  return sorted;
}

/** @param {string} a @param {string} b */
export function compare(a, b) {
  return a === b ? 0 : collator.compare(a, b);
}

/** A node owns its static pods, but they are drawn on it instead. @param {Card} card */
export function ownerOf(card) {
  const owner = cluster.byUid.get(card.owner ?? "");
  return owner?.kind === "Node" ? undefined : owner;
}

/** The card and its owners, the topmost last. @param {Card} card */
export function lineage(card) {
  const line = [card];
  for (let up = ownerOf(card); up && line.length < DEEPEST && !line.includes(up); up = ownerOf(up)) line.push(up);
  return line;
}

/** The id of what kubectl calls `object`, which need not have a card. @param {string} object @param {string} namespace */
export function idOf(object, namespace) {
  const [kind = "", name = ""] = object.split(/\/(.*)/s);
  const id = `${kind}/${kind === "node" ? "" : namespace}/${name}`;
  if (cluster.cards.has(id)) return id;
  const custom = allCards().find(
    (it) => it.name === name && it.namespace === namespace && it.id.startsWith(`${kind}.`),
  );
  return custom?.id ?? id;
}

/** @param {string} id */
export function partsOf(id) {
  const [kind = "", namespace = "", ...name] = id.split("/");
  return { kind, namespace, name: name.join("/"), object: `${kind.split(".")[0]}/${name.join("/")}` };
}

/** @template T, K @param {T[]} items @param {(item: T) => K} keyOf */
export function grouped(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
