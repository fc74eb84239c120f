// Other people's calls that this user may decide, for all agents.

import { request } from "../api.js";
import { asText, byId, fill, h, longText, showProblem, visible } from "../dom.js";
import { hold } from "../steady.js";
import { Panel, problemLine, when, write } from "./panel.js";

const agentNames = () => [...byId("agents").options].map(({ value }) => value);

function argumentsOf(call) {
  const rows = Object.entries(call.arguments).flatMap(([name, value]) => {
    const shown = longText(asText(value) || '""');
    shown.removeAttribute("tabindex"); // it is shown whole, so there is nothing to scroll
    return [h("dt", {}, visible(name)), h("dd", {}, shown)];
  });
  return rows.length ? h("dl", {}, rows) : h("p.muted", {}, "It has no arguments.");
}

/** It keeps its place once it is settled, so that no other call comes under the pointer. */
class Call {
  isSettled = false;
  #reason = h("input", { ariaLabel: "Reason (optional)", placeholder: "Reason (optional)" });
  #outcome = h("div.verdict", { role: "status", tabIndex: -1 });
  #problem = problemLine();

  constructor(agent, call, decided) {
    Object.assign(this, { path: [agent, "approvals", call.id], decided });
    const button = (kind, label, approved) => hold(h(kind, { onclick: () => this.#decide(approved) }, label));
    const buttons = [button("button", "Refuse", false), button("button.primary", "Approve", true)];
    const asker = visible(call.user_id ?? "a program");
    const ariaLabel = `${call.tool_name} for ${asker}, with ${asText(call.arguments).slice(0, 200)}`;
    this.controls = h("fieldset", { ariaLabel }, this.#reason, buttons);
    const time = h("time", { dateTime: call.asked_at }, when(call.asked_at));
    const role = ` · needs the role ${visible(call.role)}`;
    const about = h("p.muted", {}, "Asked by ", h("strong", {}, asker), " · ", time, role);
    const name = h("h4", {}, h("code", {}, call.tool_name));
    const answer = h("div.answer", {}, this.controls, this.#outcome);
    this.element = h("li", {}, name, about, argumentsOf(call), answer, this.#problem);
    this.element.dataset.key = call.id;
  }

  async #decide(approved) {
    this.#outcome.focus({ preventScroll: true });
    this.controls.disabled = true;
    try {
      const decision = await request(this.path, { body: { approved, reason: this.#reason.value } });
      this.#settle(decision, approved ? "You approved it" : "You refused it");
    } catch (error) {
      showProblem(this.#problem, error);
      if ([404, 409].includes(error.status)) await this.findOut(true).catch(() => {});
      this.controls.disabled = this.isSettled;
      if (!this.isSettled && document.activeElement === this.#outcome) this.#reason.focus();
    }
    this.decided();
  }

  /** Asks what has become of a call that no longer waits. */
  async findOut(hasAnswered = false) {
    const isDue = () => !this.isSettled && (hasAnswered || !this.controls.disabled);
    if (!isDue()) return;
    const { decision } = await request(this.path).catch((error) => {
      if (error.status !== 404) throw error;
      return {};
    });
    if (decision === null || !isDue()) return;
    const verb = decision?.approved ? "approved" : "refused";
    const words = decision
      ? `Already ${verb} by ${visible(decision.decided_by ?? "somebody else")}`
      : "It has been withdrawn, or is no longer yours to decide.";
    const typed = this.#reason.value !== decision?.reason && this.#reason.value;
    const lost = [hasAnswered && "Your answer did not count.", typed && `You had written: ${typed}`];
    this.#settle(decision, words, lost.filter(Boolean).join(" "));
  }

  #settle(decision, words, lost) {
    const hasFocus = this.controls.contains(document.activeElement);
    this.isSettled = this.controls.disabled = true;
    this.element.dataset.outcome = decision ? (decision.approved ? "approved" : "refused") : "withdrawn";
    const time = decision && h("span.muted", {}, ` · ${when(decision.decided_at)}`);
    const reason = decision?.reason && h("p", {}, `Reason: ${visible(decision.reason)}`);
    fill(this.#outcome, h("p", {}, h("strong", {}, words), time), reason, lost && h("p.muted", {}, lost));
    showProblem(this.#problem, null);
    if (hasFocus) this.#outcome.focus({ preventScroll: true });
  }
}

/** One agent's calls, the oldest first. */
class Queue {
  calls = new Map();
  #list = h("ol.calls");
  #wantsMore = false;
  #shownUntil = ""; // the id at which "Show more" stands

  constructor(agent, panel) {
    Object.assign(this, { agent, panel, parent: panel.sections });
    const onclick = () => ((this.#wantsMore = true), panel.refresh());
    this.more = h("button.more", { hidden: true, onclick }, "Show more");
    this.element = h("section", { hidden: true }, h("h3", {}, `Calls of ${agent}`), this.#list, this.more);
  }

  dropSettled() {
    for (const [id, call] of this.calls) if (call.isSettled && this.calls.delete(id)) call.element.remove();
    this.element.hidden = !this.calls.size;
  }

  async load() {
    const wantsMore = this.#wantsMore;
    const waiting = new Map();
    let [last, hasMore] = ["", true];
    while (hasMore && (!last || last < this.#shownUntil || (wantsMore && last === this.#shownUntil))) {
      const page = await request([this.agent, "approvals"], { query: last && `?after=${last}` });
      for (const call of page.approvals) waiting.set((last = call.id), call);
      hasMore = page.has_more;
    }
    if (wantsMore) this.#wantsMore = false;
    this.#shownUntil = last;
    const isAtMore = document.activeElement === this.more && wantsMore;
    const added = [...waiting.values()].filter(({ id }) => !this.calls.has(id));
    for (const call of added) {
      this.calls.set(call.id, new Call(this.agent, call, () => this.panel.count()));
      this.#list.append(this.calls.get(call.id).element);
    }
    if (isAtMore) this.calls.get(added[0]?.id)?.element.querySelector("input").focus({ preventScroll: true });
    // A section that appears goes last, where it moves no other.
    if (this.element.hidden && this.calls.size) this.parent.append(this.element);
    [this.element.hidden, this.more.hidden] = [!this.calls.size, !hasMore];
    for (const [id, call] of this.calls) if (!waiting.has(id)) await call.findOut();
  }
}

export class Approvals extends Panel {
  #queues = new Map();
  #note = h("p.empty", { role: "status" });
  #buttons = [byId("open-approvals"), byId("approvals-waiting")];
  #hasRoles = true;
  #counts = 0;
  #shown = 0;

  constructor() {
    super("Approvals");
    for (const button of this.#buttons) button.onclick = () => this.open();
    // Roles may have been given meanwhile.
    document.addEventListener("visibilitychange", () => (this.#hasRoles ||= !document.hidden));
  }

  /** For another user. */
  reset() {
    [this.#queues, this.#hasRoles, this.#shown] = [new Map(), true, ++this.#counts];
    for (const button of this.#buttons) button.hidden = true;
    fill(this.body, (this.sections = h("div")), this.#note);
  }

  open() {
    for (const queue of this.#queues.values()) queue.dropSettled();
    this.#say("Loading…");
    super.open();
  }

  #say(text) {
    write(this.#note, [...this.#queues.values()].some(({ calls }) => calls.size) ? "" : text);
  }

  async load() {
    for (const agent of agentNames()) {
      if (!this.#queues.has(agent)) this.#queues.set(agent, new Queue(agent, this));
      await this.#queues.get(agent).load().finally(() => this.#say(this.#note.textContent));
    }
    this.#say("No call waits for your decision.");
  }

  async count() {
    if (!this.#hasRoles) return;
    const number = ++this.#counts;
    const asked = agentNames().map((agent) => request([agent, "approvals", "count"]));
    const counts = await Promise.all(asked).catch(() => []); // the open panel reports a failure
    if (!counts.length || number < this.#shown) return;
    [this.#shown, this.#hasRoles] = [number, counts.some((each) => each.has_roles)];
    const total = counts.reduce((sum, { count }) => sum + count, 0);
    const shown = total ? `${total}${counts.some((each) => each.has_more) ? "+" : ""}` : "";
    for (const button of this.#buttons) write(button.querySelector(".count"), shown);
    [this.#buttons[0].hidden, this.#buttons[1].hidden] = [!this.#hasRoles, !total];
  }
}
