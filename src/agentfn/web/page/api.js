// Talking to the server, and knowing whether it is there.

import { byId } from "./dom.js";

const TOKEN = `agentfn token ${location.pathname}`;
const SILENCE_MS = 25_000; // the server says something on a stream every ten seconds

/** The server leaves out the status of a part that is done. */
export const statusOf = (part) => part.status ?? "done";
export const isOpen = (part) => !["done", "failed", "refused", "stopped"].includes(statusOf(part));

export class Offline extends Error {
  message = "The server cannot be reached.";
}

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** A wrong token is not kept, so no link can take the right one away. */
export async function tryToken(token) {
  const headers = { Authorization: `Bearer ${token}` };
  if ((await fetch("-/agents", { headers }).catch(lost())).ok) localStorage.setItem(TOKEN, token);
}

// JavaScript would round a long number, such as an id in the arguments that a person approves.
const keepDigits = (_, value, { source } = {}) =>
  typeof value === "number" && /^-?\d{16,}$/.test(source) ? JSON.rawJSON(source) : value;
const parse = (text) => JSON.parse(text, /\d{16}/.test(text) ? keepDigits : undefined);

async function open(path, { body, headers, ...options } = {}) {
  const token = localStorage.getItem(TOKEN);
  const response = await fetch(path.map(encodeURIComponent).join("/") + (options.query ?? ""), {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
      ...headers,
    },
    ...options,
  }).catch(lost(options.signal));
  byId("offline").hidden = true;
  const login = byId("login");
  if (response.status === 401 && !login.open) login.showModal();
  if (response.ok && login.open) login.close();
  if (response.ok) return response;
  const reason = await response.json().catch(() => ({}));
  throw new Refusal(
    response.status,
    reason.error ?? `The server has answered with status ${response.status}.`,
  );
}

const lost = (signal) => (error) => {
  if (signal?.aborted) throw error;
  byId("offline").hidden = false;
  throw new Offline();
};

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
