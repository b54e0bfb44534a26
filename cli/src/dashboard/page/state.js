// What the user has chosen, and the answers that the views are following.

import { cluster, lineage } from "./cluster.js";
import { ask } from "./socket.js";

export const state = {
  /** @type {import("./socket.js").Link} */
  link: "opening",
  /** Counts the sockets that have opened. */
  sockets: 0,
  /** A card's or a component's id. */
  selected: "",
  /** The selected card as it was last seen, which outlives the object. @type {import("./cluster.js").Card | undefined} */
  lastSeen: undefined,
  /** The last object selected, and its topmost owner. A component has no timeline, so it leaves these alone. */
  traced: { object: "", root: "" },
  traceOnlyObject: false,
  traceTallies: false,
  tab: "Why",
  container: "",
  previousLog: false,
  namespace: "",
  search: "",
  /** The step whose changes are shown. */
  openStep: "",
  /** The outcome of the last button. @type {{ text: string, failed: boolean } | undefined} */
  outcome: undefined,
};

let draw = () => {};
let isDue = false;

/** @param {() => void} painter */
export function drawWith(painter) {
  draw = painter;
}

/** Draws the page once before the next frame, however often it is called. @param {Partial<typeof state>} changes */
export function change(changes = {}) {
  Object.assign(state, changes);
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    followSelection();
    draw();
    dropUnusedFeeds();
  });
}

/** @param {string} id */
export function select(id) {
  if (id === state.selected) return;
  if (id && !id.startsWith("component:")) state.traced = { object: id, root: id };
  change({ selected: id, lastSeen: undefined, outcome: undefined, container: "", previousLog: false });
  followSelection();
}

function followSelection() {
  const card = cluster.cards.get(state.selected);
  if (!card) return;
  state.lastSeen = card;
  const root = lineage(card).at(-1) ?? card;
  // An owner that has been deleted still has the story.
  if (root !== card) state.traced.root = root.id;
}

/** @template T @typedef {{ data?: T, error?: string }} Feed */
/** @type {Map<string, Feed<unknown> & { question: string, version: string, isUsed: boolean, cancel: () => void }>} */
const feeds = new Map();

/**
 * The latest answer to a question, which is followed for as long as each drawing asks for it. It is asked again when
 * `version` changes or the apiserver returns, and the old answer stays until a new one comes.
 * @template T
 * @template [Piece=T]
 * @param {{ topic: string, [name: string]: unknown }} question
 * @param {{ version?: string, merge?: (sofar: T | undefined, piece: Piece, isFirst: boolean) => T }} how
 * @returns {Feed<T>}
 */
export function feed(question, { version = "", merge } = {}) {
  const wanted = {
    question: JSON.stringify(question),
    version: `${state.sockets} ${cluster.status?.epoch} ${version}`,
  };
  const old = feeds.get(question.topic);
  if (old?.question === wanted.question && old.version === wanted.version) {
    old.isUsed = true;
    return /** @type {Feed<T>} */ (old);
  }
  old?.cancel();
  let isFirst = true;
  /** @type {Feed<T> & typeof wanted & { isUsed: boolean, cancel: () => void }} */
  const fresh = {
    ...wanted,
    data: old?.question === wanted.question ? /** @type {T} */ (old.data) : undefined,
    isUsed: true,
    cancel: ask(question, ({ data, error }) => {
      fresh.error = error;
      if (!error) {
        fresh.data = merge ? merge(fresh.data, /** @type {Piece} */ (data), isFirst) : /** @type {T} */ (data);
        isFirst = false;
      }
      change();
    }),
  };
  feeds.set(question.topic, fresh);
  return fresh;
}

function dropUnusedFeeds() {
  for (const [topic, each] of feeds) {
    if (!each.isUsed) {
      each.cancel();
      feeds.delete(topic);
    }
    each.isUsed = false;
  }
}
