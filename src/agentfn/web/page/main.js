// The page: which thread is open, and what joins its pieces.

import { request, tryToken } from "./api.js";
import { Composer, messageOf } from "./composer/composer.js";
import { Conversation } from "./thread/conversation.js";
import { byId, fill, h, randomId } from "./dom.js";
import { Inspector } from "./inspector/inspector.js";
import { Sidebar, placeOf } from "./side/sidebar.js";

const POLL_MS = 2000;
const NEAR_END = 40;

let agents = [];
let conversation = null;
let isLoaded = false;
let writes = 0; // while this page starts a turn, what a poll finds may be out of date
let staysAtEnd = true;
let shownStatus;
let newToken = null; // from a link, until the server has been asked

const inspector = new Inspector();
const composer = new Composer(send);
const sidebar = new Sidebar(remove);
const scroller = byId("scroller");
const complain = (error) => error.name !== "AbortError" && composer.complain(error.message);

const host = {
  changed: drawState,
  edit: (part) => composer.edit(part),
  complain: (text) => composer.complain(text),
  inspect: (turn) => inspector.open(conversation.agent, turn),
  dropped: (turn) => inspector.turn === turn && inspector.close(),
  retry({ parts: [first, ...others] }) {
    const isSteered = others.some((part) => part.kind === "user");
    if (writes || (isSteered && !confirm("Try again, without the messages that have steered this turn?")))
      return;
    byId("message").focus();
    send(messageOf(first), first.id, randomId()).catch(complain);
  },
};

// A new thread keeps its id until it has a turn, so that its draft can be found again.
const unsentOf = (agent) => `agentfn new ${location.pathname}${agent}`;
const newThreadId = (agent) => (sessionStorage[unsentOf(agent)] ??= randomId());

const say = (title, text) => fill(byId("placeholder"), title && [h("h2", {}, title), h("p", {}, text)]);

const placeInAddress = () => new URLSearchParams(location.hash.slice(1));

function startThread(agent = conversation?.agent ?? placeInAddress().get("agent")) {
  location.hash = agent ? placeOf(agent, newThreadId(agent)) : "";
  sidebar.slide(false);
  byId("message").focus();
}

async function route() {
  const place = placeInAddress();
  if (place.has("token")) {
    newToken = place.get("token");
    history.replaceState(
      null,
      "",
      conversation ? placeOf(conversation.agent, conversation.id) : location.pathname,
    );
    return poll();
  }
  if (!agents.length) return;
  const agent = agents.find(({ name }) => name === place.get("agent")) ?? agents[0];
  const thread = place.get("thread") || newThreadId(agent.name);
  const hash = placeOf(agent.name, thread);
  if (hash !== location.hash) history.replaceState(null, "", hash);
  byId("agents").value = byId("title").textContent = agent.name;
  byId("model").textContent = agent.model;
  composer.turnTo(`agentfn draft ${location.pathname}${hash}`);
  fill(byId("turns"));
  say("Loading…", "");
  conversation?.close();
  inspector.close();
  conversation = new Conversation(agent.name, thread, host);
  [isLoaded, staysAtEnd] = [false, true];
  await catchUp();
}

/** Loads the open thread, if the list shows that other windows or clients have changed it. */
async function catchUp() {
  const current = conversation;
  const stateOf = ({ run_id: runId, seq, status } = {}) =>
    [runId, status === "running" ? status : seq].join();
  const known = stateOf(current.latest);
  try {
    await sidebar.refresh(current.agent, current.id);
    if (writes || current !== conversation || known !== stateOf(current.latest)) return;
    const listed = sidebar.threads.find(({ id }) => id === current.id);
    const mayBeOlder = !listed && !byId("older").hidden;
    const isFollowed = current.latest?.status === "running" && !current.latest.isDropped && !document.hidden;
    // The list has no `seq` for a run that has been pruned.
    const isCurrent = listed
      ? listed.last_run === current.latest?.run_id &&
        (isFollowed || [null, current.latest.seq].includes(listed.seq))
      : mayBeOlder || !current.latest;
    const isBusyUnseen = document.hidden && listed?.status === "running";
    if (!isLoaded || !(isCurrent || isBusyUnseen)) await current.load(listed || mayBeOlder);
    isLoaded = true;
  } catch (error) {
    if (current === conversation && !isLoaded)
      say("This thread cannot be loaded", `${error.message} The page keeps trying.`);
  }
  if (current === conversation) drawState();
}

function drawState() {
  const status = conversation.latest?.status;
  const isRunning = status === "running";
  const unsent = unsentOf(conversation.agent);
  if (status && sessionStorage[unsent] === conversation.id) sessionStorage.removeItem(unsent);
  if (isLoaded)
    say(!status && `Talk to ${conversation.agent}`, "Write a message below. You can paste or drop files.");
  if (byId("activity").textContent !== conversation.activity)
    byId("activity").textContent = conversation.activity;
  byId("stop").hidden = !isRunning && status !== "paused";
  composer.steers = isRunning;
  byId("message").placeholder = isRunning ? "Steer the running turn…" : `Message ${conversation.agent}…`;
  document.title = `${status === "paused" ? "Waiting for you · " : ""}${conversation.agent} · agentfn`;
  if (status !== shownStatus) sidebar.refresh(conversation.agent, conversation.id).catch(() => {});
  shownStatus = status;
}

async function send(message, replaces, requestId) {
  if (!conversation) throw new Error("The page has not reached the server yet.");
  const current = conversation;
  staysAtEnd = true;
  if (current.latest?.status === "running" && !replaces && (await current.steer(message))) return;
  writes++;
  try {
    if (current.latest?.status === "running" && replaces) await current.stop();
    const body = { ...message, thread: current.id, message_id: replaces ?? requestId, request_id: requestId };
    const { run_id: runId, previous_run: previous } = await request([current.agent, "runs"], { body });
    // The message is stored now, so what fails from here on is for the next poll to make up.
    if (sessionStorage[unsentOf(current.agent)] === current.id)
      sessionStorage.removeItem(unsentOf(current.agent));
    if (current === conversation) await current.append(runId, previous).then(drawState, () => {});
  } finally {
    writes--;
  }
}

async function remove(thread) {
  try {
    await request([conversation.agent, "threads", thread.id], { method: "DELETE" });
    if (thread.id === conversation.id) startThread();
    await catchUp();
  } catch (error) {
    complain(error);
  }
}

async function poll() {
  try {
    if (newToken) await tryToken(newToken);
    newToken = null;
    if (agents.length) return await catchUp();
    ({ agents } = await request(["-", "agents"]));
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
byId("stop").onclick = () => {
  byId("message").focus();
  conversation.stop().catch(complain);
};
byId("login").onsubmit = (event) => {
  event.preventDefault();
  newToken = byId("token").value;
  poll();
};
document.addEventListener("visibilitychange", poll);
addEventListener("hashchange", route);
addEventListener("keydown", (event) => {
  if (event.altKey && event.code === "KeyN") {
    event.preventDefault();
    startThread();
  } else if (event.key === "Escape" && !event.isComposing && !byId("login").open) {
    if (inspector.turn) inspector.close();
    else if (!sidebar.slide(false) && !composer.cancelEdit() && shownStatus === "running")
      byId("stop").click();
  }
});

await (location.hash.includes("token=") ? route() : poll());
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  await poll();
}
