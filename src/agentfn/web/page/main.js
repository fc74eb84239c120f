// The page: which thread is open, and what joins its pieces.

import { connection, isOpen, request, storedToken } from "./api.js";
import { Composer } from "./composer/composer.js";
import { byId, fill, h, randomId, sleep } from "./dom.js";
import { Inspector } from "./inspector/inspector.js";
import { checkToken, giveToken, onLogin } from "./login.js";
import { Sidebar, placeOf } from "./side/sidebar.js";
import "./steady.js";
import { Conversation } from "./thread/conversation.js";
import { drawNotices } from "./thread/notices.js";
import { scrollToEnd } from "./thread/scrolling.js";

const POLL_MS = 2000;

let [agents, user, token] = [[]]; // those that the server has given for this token
let wasBusy = false;
let conversation = null;
let shownStatus;
let routed; // the address of the open thread

const inspector = new Inspector();
const composer = new Composer();
const sidebar = new Sidebar(remove);

const placeInAddress = () => new URLSearchParams(location.hash.slice(1));
const draftName = (agent, thread) => `agentfn draft ${location.pathname} ${user} ${placeOf(agent, thread)}`;

function showAddress({ agent, id, through }) {
  const hash = placeOf(agent, id) + (through ? `&turn=${encodeURIComponent(through)}` : "");
  if (hash !== location.hash) history.replaceState(null, "", hash);
  routed = location.hash;
}

// A new thread keeps its id until it has a turn, so that its draft can be found again.
const unsentName = (agent) => `agentfn new ${location.pathname} ${user} ${agent}`;
const unsentOf = (agent) => JSON.parse(sessionStorage.getItem(unsentName(agent))) ?? [];
const setUnsent = (agent, ids) => sessionStorage.setItem(unsentName(agent), JSON.stringify(ids));

function newThreadId(agent) {
  const ids = unsentOf(agent);
  const id = ids.find((each) => !composer.isSending(draftName(agent, each))) ?? randomId();
  if (!ids.includes(id)) setUnsent(agent, [...ids, id]);
  return id;
}

const say = (title, text) => fill(byId("placeholder"), title && [h("h2", {}, title), h("p", {}, text)]);

function startThread(agent = conversation?.agent ?? placeInAddress().get("agent")) {
  location.hash = agent ? placeOf(agent, agents.length ? newThreadId(agent) : "") : "";
  sidebar.slide(false);
  byId("message").focus();
}

function open(agent, id, through) {
  const opened = new Conversation(agent, id, through, {
    changed() {
      if (opened.hasTurns && unsentOf(agent).includes(id))
        setUnsent(
          agent,
          unsentOf(agent).filter((each) => each !== id),
        );
      if (opened === conversation) drawState();
    },
    complain: (error) => error?.name !== "AbortError" && composer.complain(draftName(agent, id), error),
    edit: (part) => composer.edit(part),
    inspect: (turn) => inspector.open(agent, turn),
    dropped: (turn) => inspector.turn === turn && inspector.close(),
  });
  composer.turnTo(draftName(agent, id), (message, attempt) => opened.send(message, attempt));
  return opened;
}

async function route() {
  const place = placeInAddress();
  if (place.has("token")) {
    giveToken(location.hash);
    if (conversation) showAddress(conversation);
    else history.replaceState(null, "", location.pathname);
    return poll();
  }
  if (!agents.length) return;
  const agent = agents.find(({ name }) => name === place.get("agent")) ?? agents[0];
  byId("agents").value = byId("title").textContent = agent.name;
  byId("model").textContent = agent.model;
  conversation?.close();
  inspector.close();
  fill(byId("turns"));
  say("Loading…", "");
  conversation = open(agent.name, place.get("thread") || newThreadId(agent.name), place.get("turn"));
  showAddress(conversation);
  drawState();
  scrollToEnd();
  await catchUp();
}

async function catchUp() {
  const current = conversation;
  try {
    await current.catchUp(async () => {
      await sidebar.refresh(current.agent, current.id);
      const listed = sidebar.threads.find(({ id }) => id === current.id);
      return { listed, mayBeOlder: !listed && !byId("older").hidden };
    });
    current.trouble = null;
  } catch (error) {
    current.trouble = error;
    if (current === conversation && !current.isLoaded)
      say("This thread cannot be loaded", `${error.message} The page keeps trying.`);
  }
  if (current === conversation) drawState();
}

function drawState() {
  const { agent, latest, activity } = conversation;
  const [status, isRunning] = [latest?.status, latest?.status === "running"];
  if (conversation.isLoaded)
    say(!status && `Talk to ${agent}`, "Write a message below. You can paste or drop files.");
  if (byId("activity").textContent !== activity) byId("activity").textContent = activity;
  byId("stop").hidden = !isRunning && status !== "paused";
  composer.steers = isRunning;
  byId("message").placeholder = isRunning ? "Steer the running turn…" : `Message ${agent}…`;
  const waits = status === "paused" || latest?.parts.some((part) => part.asks && isOpen(part));
  document.title = `${waits ? "Waiting for you · " : ""}${agent} · agentfn`;
  drawNotices(conversation);
  const isBusy = isRunning || conversation.listedStatus === "running";
  composer.settle((id) => conversation.has(id), wasBusy && !isBusy);
  wasBusy = isBusy;
  if (location.hash === routed) showAddress(conversation); // or else another thread is about to open
  if (status !== shownStatus) sidebar.refresh(agent, conversation.id).catch(() => {});
  shownStatus = status;
}

async function remove({ id }) {
  const { agent, host } = conversation;
  try {
    await request([agent, "threads", id], { method: "DELETE" });
    composer.discard(draftName(agent, id));
    if (id === conversation.id) startThread();
    await catchUp();
  } catch (error) {
    host.complain(error);
  }
}

async function poll() {
  try {
    await checkToken();
    if (agents.length && token === storedToken()) return await catchUp();
    const asked = storedToken();
    ({ agents, user, max_request_bytes: composer.maxBytes } = await request(["-", "agents"]));
    token = asked;
    fill(
      byId("agents"),
      agents.map(({ name }) => h("option", {}, name)),
    ).hidden = agents.length < 2;
    byId("message").focus();
    await route();
  } catch (error) {
    if (!agents.length) say("Not connected", error.message);
  }
}

onLogin(poll);
connection.addEventListener("change", () => conversation?.drawSoon());
byId("new-thread").onclick = () => startThread();
byId("agents").onchange = ({ target }) => startThread(target.value);
byId("stop").onclick = () => {
  byId("message").focus();
  conversation.stop().catch(conversation.host.complain);
};
document.addEventListener("visibilitychange", poll);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing || event.repeat || document.querySelector("dialog[open]"))
    return;
  if (event.altKey && event.code === "KeyN") {
    event.preventDefault();
    startThread();
  } else if (event.key === "Escape" && !event.target.closest(".question")) {
    if (inspector.turn) inspector.close();
    else if (!sidebar.slide(false) && !composer.cancelEdit() && shownStatus === "running")
      byId("stop").click();
  }
});

await (location.hash.includes("token=") ? route() : poll());
for (;;) {
  await sleep(POLL_MS);
  await poll();
}
