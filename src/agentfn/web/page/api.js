// Talking to the server, and knowing whether it is there.

import { byId, showProblem } from "./dom.js";

const TOKEN = `agentfn token ${location.pathname}`;
const SILENCE_MS = 25_000; // the server says something on a stream every ten seconds

/** The server leaves out the status of a part that is done. */
export const statusOf = (part) => part.status ?? "done";
export const isOpen = (part) => !["done", "failed", "refused", "stopped"].includes(statusOf(part));

export const isUnderWay = (turn) => ["running", "paused"].includes(turn?.status);

export const storedToken = () => localStorage.getItem(TOKEN);

export class Offline extends Error {
  message = "The server cannot be reached.";
  isPassing = true;
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** It sends "change" when `isLost` changes. */
export const connection = Object.assign(new EventTarget(), { isLost: false });

function setLost(isLost) {
  if (connection.isLost === isLost) return;
  connection.isLost = isLost;
  byId("offline").hidden = !isLost;
  if (!isLost)
    for (const problem of document.querySelectorAll(".problem.passing")) showProblem(problem, null);
  connection.dispatchEvent(new Event("change"));
}

const lost = (signal) => (error) => {
  if (signal?.aborted) throw error;
  setLost(true);
  throw new Offline();
};

/** A wrong token is not kept, so no link can take the right one away. */
export async function tryToken(token) {
  try {
    await open(["-", "agents"], { token });
  } catch (error) {
    if (error.status === 401) return false;
    throw error;
  }
  localStorage.setItem(TOKEN, token);
  return true;
}

// JavaScript would round a long number, such as an id in the arguments that a person approves.
const keepDigits = (_, value, { source } = {}) =>
  typeof value === "number" && /^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value;
const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);

async function open(path, { body, headers, query = "", signal, token: tried, ...options } = {}) {
  const token = tried ?? storedToken();
  const silence = new AbortController();
  const timer = !body && setTimeout(() => silence.abort(), SILENCE_MS); // an upload may take longer
  const response = await fetch(path.map(encodeURIComponent).join("/") + query, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
      ...headers,
    },
    signal: AbortSignal.any([silence.signal, signal].filter(Boolean)),
    ...options,
  }).catch(lost(signal));
  clearTimeout(timer);
  const { ok, status } = response;
  const reason = ok ? null : (await response.json().catch(() => null))?.error;
  if (!reason && [502, 503, 504].includes(status)) lost()(); // a proxy says that the server is down
  setLost(false);
  const login = byId("login");
  if (status === 401 && !tried && !login.open && token === storedToken()) login.showModal();
  if (ok && login.open) login.close();
  if (ok) return response;
  throw new Refusal(
    status,
    reason ? asSentence(`${reason}`) : `The server has answered with status ${status}.`,
  );
}

/** The server's errors begin in lower case, or with the name of a field. */
const asSentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.!?]$/, "$&.");

/** `path` is a list of segments. A request with a `body` is a POST. */
export async function request(path, options) {
  const response = await open(path, options);
  return response.status === 204 ? null : parse(await response.text().catch(lost(options?.signal)));
}

/** Gives `{id, changes}` for each message of a run's stream. */
export async function* changesOf(agent, runId, after, signal) {
  const response = await open([agent, "runs", runId, "events"], {
    headers: { "Last-Event-ID": after },
    signal,
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  for (;;) {
    const timer = setTimeout(() => reader.cancel(), SILENCE_MS);
    const { value, done } = await reader.read().catch(lost(signal));
    clearTimeout(timer);
    if (done) return;
    unread += value;
    if (!value.includes("\n")) continue;
    const messages = unread.split("\n\n");
    unread = messages.pop();
    for (const message of messages) {
      const found = /^(?:id: (\d+)\n)?data: (.*)$/s.exec(message);
      if (found) yield { id: Number(found[1] ?? after), changes: parse(found[2]) };
    }
  }
}
