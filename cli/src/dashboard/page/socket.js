// The one connection to the dashboard's server, which is opened again whenever it is lost.

/** @typedef {"opening" | "open" | "lost" | "refused"} Link */
/** @typedef {{ data?: unknown, error?: string }} Answer */

const WRONG_TOKEN = 4401;
const LONGEST_RETRY_MS = 3000;

/** @type {Map<number, (answer: Answer) => void>} */
const listeners = new Map();
/** @type {WebSocket | undefined} */
let socket;
let lastTicket = 0;

/** It leaves the address bar, where it would be copied and shown, and lasts as long as the tab. */
function token() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("token") ?? "";
}

/** @param {(link: Link) => void} report */
export function connect(report, delay = 100) {
  const secret = token();
  const opened = new WebSocket(`ws://${location.host}/socket`);
  let wait = delay;
  socket = opened;
  opened.onopen = () => {
    opened.send(secret);
    wait = 100;
    report("open");
  };
  opened.onmessage = (event) => {
    const answer = JSON.parse(event.data);
    listeners.get(answer.ticket)?.(answer);
  };
  opened.onclose = (event) => {
    for (const listener of listeners.values()) listener({ error: "The dashboard's server has gone." });
    listeners.clear();
    report(event.code === WRONG_TOKEN ? "refused" : "lost");
    if (event.code !== WRONG_TOKEN) setTimeout(() => connect(report, Math.min(2 * wait, LONGEST_RETRY_MS)), wait);
  };
}

/**
 * Returns how to stop hearing the answers.
 * @param {object} question @param {(answer: Answer) => void} listener
 */
export function ask(question, listener) {
  const ticket = ++lastTicket;
  if (socket?.readyState === WebSocket.OPEN) {
    listeners.set(ticket, listener);
    socket.send(JSON.stringify({ ticket, ask: question }));
  } else {
    queueMicrotask(() => listener({ error: "The dashboard's server cannot be reached." }));
  }
  return () => {
    if (listeners.delete(ticket) && socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ ticket }));
  };
}
