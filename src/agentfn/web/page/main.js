// The page: which thread is open, and what joins its pieces.

import { request, setToken } from "./api.js";
import { Composer, messageOf } from "./composer.js";
import { Conversation } from "./conversation.js";
import { byId, fill, h } from "./dom.js";
import { Inspector } from "./inspector.js";
import { Sidebar, placeOf } from "./sidebar.js";

const POLL_MS = 2000;
const NEAR_END = 40;

let agents = [];
let conversation = null;
let isLoaded = false;
let writes = 0; // while this page starts a turn, what a poll finds may be out of date
let staysAtEnd = true;
let shownStatus;

const inspector = new Inspector();
const composer = new Composer(send);
const sidebar = new Sidebar(remove);
const scroller = byId("scroller");
const complain = (error) => error.name !== "AbortError" && composer.complain(error.message);

const host = {
  changed: drawState,
  edit: (part) => composer.edit(part),
  retry: (part) => send(messageOf(part), part.id).catch(complain),
  inspect: (turn) => inspector.open(conversation.agent, turn),
};

const newThreadId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
const say = (title, text) => fill(byId("placeholder"), title && [h("h2", {}, title), h("p", {}, text)]);

function startThread(agent = conversation.agent) {
  location.hash = placeOf(agent, newThreadId());
  sidebar.slide(false);
  byId("message").focus();
}

async function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  if (place.has("token")) {
    setToken(place.get("token"));
    history.replaceState(null, "", conversation ? placeOf(conversation.agent, conversation.id) : location.pathname);
    return poll();
  }
  if (!agents.length) return;
  const agent = agents.find(({ name }) => name === place.get("agent")) ?? agents[0];
  const thread = place.get("thread") || newThreadId();
  history.replaceState(null, "", placeOf(agent.name, thread));
  byId("agents").value = byId("title").textContent = agent.name;
  byId("model").textContent = agent.model;
  composer.turnTo(`agentfn draft ${location.pathname}${location.hash}`);
  fill(byId("turns"));
  say("Loading…", "");
  await open(agent.name, thread);
}

async function open(agent, thread) {
  conversation?.close();
  inspector.close();
  const opened = (conversation = new Conversation(agent, thread, host));
  [isLoaded, staysAtEnd] = [false, true];
  try {
    await sidebar.refresh(agent, thread);
    const mayBeStored = sidebar.threads.some(({ id }) => id === thread) || !byId("older").hidden;
    await opened.load(mayBeStored).catch((error) => (error.status === 404 ? opened.load(false) : Promise.reject(error)));
    isLoaded = true;
  } catch (error) {
    if (opened === conversation) say("This thread cannot be loaded", `${error.message} The page keeps trying.`);
  }
  if (opened === conversation) drawState();
  opened.hasSettled = true;
}

function drawState() {
  const status = conversation.latest?.status;
  const isRunning = status === "running";
  if (isLoaded) say(!status && `Talk to ${conversation.agent}`, "Write a message below. You can paste or drop files.");
  if (byId("activity").textContent !== conversation.activity) byId("activity").textContent = conversation.activity;
  byId("stop").hidden = !isRunning && status !== "paused";
  byId("send").textContent = isRunning ? "Steer" : "Send";
  byId("message").placeholder = isRunning ? "Steer the running turn…" : `Message ${conversation.agent}…`;
  document.title = `${status === "paused" ? "Waiting for you · " : ""}${conversation.agent} · agentfn`;
  if (status !== shownStatus) sidebar.refresh(conversation.agent, conversation.id).catch(() => {});
  shownStatus = status;
}

async function send(message, replaces) {
  if (!conversation) throw new Error("The page has not reached the server yet.");
  const current = conversation;
  staysAtEnd = true;
  if (current.latest?.status === "running" && !replaces && (await current.steer(message))) return;
  writes++;
  try {
    if (current.latest?.status === "running" && replaces) await current.stop();
    const goesOn = isLoaded && !replaces && !["running", "paused"].includes(current.latest?.status);
    const body = { ...message, thread: current.id, message_id: replaces };
    const { run_id: runId } = await request([current.agent, "runs"], { body });
    // The message is stored now, so what fails from here on is for the next poll to make up.
    if (current !== conversation) return;
    await (goesOn ? current.append(runId).then(drawState, () => {}) : open(current.agent, current.id));
  } finally {
    writes--;
  }
}

async function remove(thread) {
  try {
    await request([conversation.agent, "threads", thread.id], { method: "DELETE" });
    if (thread.id === conversation.id) startThread();
    else await sidebar.refresh(conversation.agent, conversation.id);
  } catch (error) {
    complain(error);
  }
}

/** Notices that the server is back, and what other windows and clients have done to the open thread. */
async function poll() {
  try {
    if (!agents.length) {
      ({ agents } = await request(["-", "agents"]));
      fill(byId("agents"), agents.map(({ name }) => h("option", {}, name))).hidden = agents.length < 2;
      byId("message").focus();
      return await route();
    }
    const [current, { run_id: runId, status } = {}] = [conversation, conversation.latest ?? {}];
    await sidebar.refresh(current.agent, current.id);
    if (writes || current !== conversation || !current.hasSettled || runId !== current.latest?.run_id) return;
    const listed = sidebar.threads.find(({ id }) => id === current.id);
    const isWoken = status === "paused" && current.latest.status === "paused" && listed?.status !== "paused";
    const isGone = runId && !listed && byId("older").hidden;
    if (!isLoaded || isGone || (listed && (listed.last_run !== runId || isWoken))) await open(current.agent, current.id);
  } catch (error) {
    if (!agents.length) say("Not connected", error.message);
  }
}

function scrollToEnd() {
  staysAtEnd = true;
  scroller.scrollTop = scroller.scrollHeight;
}

let lastTop = 0;
scroller.onscroll = () => {
  const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END;
  if (isAtEnd || scroller.scrollTop < lastTop) staysAtEnd = isAtEnd;
  lastTop = scroller.scrollTop;
  byId("to-end").hidden = staysAtEnd;
};
const growth = new ResizeObserver(() => staysAtEnd && scrollToEnd());
for (const element of [byId("turns"), scroller]) growth.observe(element);

byId("to-end").onclick = scrollToEnd;
byId("new-thread").onclick = () => startThread();
byId("agents").onchange = ({ target }) => startThread(target.value);
byId("stop").onclick = () => conversation.stop().catch(complain);
byId("login").onsubmit = () => (setToken(byId("token").value), poll());
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.altKey && event.code === "KeyN") {
    event.preventDefault();
    startThread();
  } else if (event.key === "Escape" && !event.isComposing && !byId("login").open) {
    if (inspector.turn) inspector.close();
    else if (!sidebar.slide(false) && !composer.cancelEdit() && shownStatus === "running") byId("stop").click();
  }
});

await (location.hash.includes("token=") ? route() : poll());
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  if (!document.hidden) await poll();
}
