// What the scenes of both clients share. `node CLIENT.js URL SCENE` plays one, for test_web_clients.py.

import { createInterface } from "node:readline";

export const [url, scene, variant] = process.argv.slice(2);
export const headers = { Authorization: "Bearer ann" };
export const PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

/** Has the test do something to the server, or say what it knows. */
export async function stage(order) {
  console.log(order);
  return JSON.parse((await lines.next()).value);
}

export const stored = async (format) =>
  (await (await fetch(`${url}/threads/t?format=${format}`, { headers })).json()).messages;

export const post = (path, body = {}, login = headers) =>
  fetch(`${url}/${path}`, {
    method: "POST",
    headers: { ...login, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });

export const latestRun = async () =>
  (await (await fetch(`${url}/threads`, { headers })).json()).threads[0].last_run;

/** A manager answers the oldest call. It returns once the turn that follows has ended, or else has begun. */
export async function decide(verdict, waits = true) {
  const [meg, before] = [{ Authorization: "Bearer meg" }, await latestRun()];
  const { approvals } = await (await fetch(`${url}/approvals`, { headers: meg })).json();
  await post(`approvals/${approvals[0].id}`, verdict, meg);
  while ((await latestRun()) === before);
  if (waits) await (await fetch(`${url}/runs/${await latestRun()}/events`, { headers })).text();
}

/** What React keeps for the AI SDK's chat. */
export class State {
  status = "ready";
  messages = [];
  pushMessage = (message) => (this.messages = [...this.messages, structuredClone(message)]);
  popMessage = () => (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index, message) => (this.messages = this.messages.with(index, structuredClone(message)));
  snapshot = (value) => structuredClone(value);
}

export async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 5));
}

export async function play(scenes) {
  await scenes[scene]();
  process.exit(0);
}
