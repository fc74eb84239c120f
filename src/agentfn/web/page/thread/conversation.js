// The open thread: its turns, and the following of the one that is running.

import { Offline, Refusal, changesOf, isOpen, request, statusOf } from "../api.js";
import { asText, byId, copyButton, count, dollars, h, refill } from "../dom.js";
import { VIEWS } from "./parts.js";

const TURNS_AT_ONCE = 15;
const ENDINGS = { aborted: "Stopped.", paused: "Paused until you answer. A new message refuses what waits." };

const unlessMissing = (error) => (error.status === 404 ? null : Promise.reject(error));
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Conversation {
  turns = [];
  #entries = new Map(); // by a part's id: the part, its turn and its view
  #stale = new Set();
  #closed = new AbortController();
  #followed = new Set();
  #drawn = null; // until the older turns are

  /** `host` has `changed()`, `complain(text)` and `edit(part)`, and `retry`, `inspect` and `dropped` for a turn. */
  constructor(agent, id, host) {
    Object.assign(this, { agent, id, host });
  }

  get latest() {
    return this.turns.at(-1);
  }

  close() {
    this.#closed.abort();
  }

  /** Brings the turns in line with the server's. Those that have not changed stay as they are drawn. */
  async load(isStored) {
    const signal = this.#closed.signal;
    const stored =
      isStored && (await request([this.agent, "threads", this.id], { signal }).catch(unlessMissing));
    const turns = stored?.turns ?? [];
    await this.#drawn;
    signal.throwIfAborted();
    const isSame = (turn, other) =>
      turn?.run_id === other.run_id &&
      !other.isDropped &&
      turn.status === other.status &&
      (turn.status === "running" || turn.seq === other.seq);
    let same = 0;
    while (same < this.turns.length && isSame(turns[same], this.turns[same])) same++;
    for (const turn of this.turns.splice(same)) this.#drop(turn);
    const [before, added] = [this.latest, turns.slice(same)];
    this.turns.push(...added);
    if (before) this.#drawEnding(before);
    // The latest come first, so that a long thread can be used while the rest is drawn.
    const drawn = (end) =>
      added.slice(Math.max(end - TURNS_AT_ONCE, 0), end).map((turn) => this.#drawTurn(turn));
    byId("turns").append(...drawn(added.length));
    if (this.latest) this.#follow(this.latest);
    this.#drawn = (async () => {
      for (
        let end = added.length - TURNS_AT_ONCE;
        end > 0 && (await sleep(0), !signal.aborted);
        end -= TURNS_AT_ONCE
      ) {
        added[end].element.before(...drawn(end));
      }
    })();
  }

  #drop(turn) {
    turn.isDropped = true;
    turn.element.remove();
    for (const part of turn.parts) this.#entries.delete(part.id);
    this.host.dropped(turn);
  }

  /** Shows a turn that this page has started, which follows the run `previous`. */
  async append(runId, previous) {
    if (previous !== (this.latest?.run_id ?? null) || ["running", "paused"].includes(this.latest?.status)) {
      return this.load(true);
    }
    const turn = await request([this.agent, "runs", runId], { signal: this.#closed.signal });
    const before = this.latest;
    if (before?.run_id === runId) return;
    this.turns.push(turn);
    if (before) this.#drawEnding(before);
    byId("turns").append(this.#drawTurn(turn));
    this.#follow(turn);
  }

  /** False if the turn has ended meanwhile. */
  async steer(message) {
    const turn = this.latest;
    const taken = () => turn.parts.filter((part) => part.kind === "user").length + (turn.queued?.length ?? 0);
    const before = taken();
    const { sent } = await request([this.agent, "runs", turn.run_id, "send"], { body: message });
    if (sent && taken() === before) (turn.queued ??= []).push(message.text);
    this.#drawEnding(turn);
    if (!sent && (await request([this.agent, "runs", turn.run_id])).status === "paused") {
      throw new Error("the turn has just paused. Answer it, or send again to refuse what waits.");
    }
    return sent;
  }

  stop() {
    return request([this.agent, "threads", this.id, "abort"], { body: {} }).then(() => this.#goOn());
  }

  /** What the latest turn is doing, in words. */
  get activity() {
    const status = this.latest?.status;
    if (status !== "running")
      return status ? (ENDINGS[status] ?? `The turn has ${status === "failed" ? "failed" : "ended"}.`) : "";
    const part = this.latest.parts.findLast((each) => isOpen(each) && each.kind !== "agent");
    if (part?.kind === "tool") return `${statusOf(part) === "writing" ? "Calling" : "Running"} ${part.name}…`;
    const words = {
      step: "Waiting for the model…",
      text: "Writing…",
      value: "Writing…",
      reasoning: "Reasoning…",
      note: part?.text,
    };
    return words[part?.kind] ?? (this.latest.seq ? "Working…" : "Waiting for the turn to start…");
  }

  #goOn() {
    if (this.latest.status === "paused") this.latest.status = "running";
    this.#drawEnding(this.latest);
    this.#follow(this.latest);
    this.host.changed();
  }

  #actions = {
    canEdit: (part) => this.#entries.get(part.id).turn.parts[0] === part,
    edit: (part) => this.host.edit(part),
    answer: async (id, answer) => {
      const body = { answers: { [id]: answer } };
      const { answered } = await request([this.agent, "runs", this.latest.run_id, "answer"], { body });
      this.host.complain(
        answered.length ? "" : "That call had been answered elsewhere, and the first answer counts.",
      );
      this.#goOn();
      byId("message").focus();
    },
  };

  #drawTurn(turn) {
    Object.assign(turn, { body: h("div.parts"), ending: h("footer") });
    for (const part of turn.parts) this.#add(turn, part);
    this.#drawEnding(turn);
    return (turn.element = h("article.turn", {}, turn.body, turn.ending));
  }

  #add(turn, part) {
    const entry = { part, turn };
    this.#entries.set(part.id, entry);
    entry.view = VIEWS[part.kind]?.(part, this.#actions);
    if (!entry.view) return;
    const viewOf = (id) => this.#entries.get(id)?.view;
    (viewOf(part.started_by)?.panes ?? viewOf(part.pane)?.children ?? turn.body).append(entry.view.element);
    entry.view.draw();
  }

  #drawEnding(turn) {
    const { usage, cost, error = turn.error } = turn.details ?? {};
    const [isRunning, isLatest] = [turn.status === "running", turn === this.latest];
    const replies = () => turn.parts.filter((part) => ["text", "value"].includes(part.kind) && !part.pane);
    const button = (label, onclick) => h("button.quiet", { onclick }, label);
    const queued = (text) =>
      h(
        "div.user.queued",
        {},
        h("span.muted", {}, "Queued"),
        h("div.bubble", {}, h("p", {}, text || "A file")),
      );
    const paid = [usage && `${count(usage.total_tokens)} tokens`, cost && dollars(cost)].filter(Boolean);
    const isUsers = turn.parts[0]?.name !== "news";
    const tools = [
      button("Inspect", () => this.host.inspect(turn)),
      !isRunning &&
        replies().length &&
        copyButton(() =>
          replies()
            .map((part) => (part.kind === "value" ? asText(part.value) : part.text))
            .join("\n\n"),
        ),
      !isRunning && isLatest && isUsers && button("Try again", () => this.host.retry(turn)),
      !isRunning && h("span.muted", {}, paid.join(" · ")),
    ];
    refill(
      turn.ending,
      isRunning && (turn.queued ?? []).map(queued),
      isRunning && h("p.pulse.note", { ariaHidden: "true" }, turn === this.latest && this.activity),
      turn.status === "failed" && h("p.problem", {}, h("strong", {}, "The turn has failed. "), error),
      ENDINGS[turn.status] && h("p.note", {}, ENDINGS[turn.status]),
      h("div.tools", {}, tools),
    );
  }

  async #follow(turn) {
    if (turn.status !== "running") return;
    // An answer may come just as the stream reports the pause, so that stream is then opened again.
    if (this.#followed.has(turn)) return void (turn.mustReopen = true);
    this.#followed.add(turn);
    while (turn.status === "running" && !turn.isDropped && !this.#closed.signal.aborted) {
      // A browser has only six connections to a host, so a tab that is out of sight holds no stream.
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      const signal = AbortSignal.any([this.#closed.signal, hidden.signal]);
      turn.mustReopen = false;
      try {
        for await (const { id, changes } of document.hidden
          ? []
          : changesOf(this.agent, turn.run_id, turn.seq, signal)) {
          if (turn.isDropped) break;
          for (const change of changes) this.#apply(turn, change);
          turn.seq = id;
          this.#drawSoon();
        }
      } catch (error) {
        if ([404, 410].includes(error.status)) turn.isDropped = true; // the next poll loads what is left of it
        if (!(error instanceof Offline || error instanceof Refusal || signal.aborted)) throw error;
      } finally {
        hidden.abort();
      }
      if (turn.mustReopen) turn.status = "running";
      else if (turn.status === "running") await sleep(document.hidden ? 300 : 1000);
    }
    this.#followed.delete(turn);
  }

  #apply(turn, change) {
    const entry = this.#entries.get(change.id);
    if (change.type === "add" && !this.#entries.has(change.part.id)) {
      const home = this.#entries.get(change.part.pane ?? change.part.started_by)?.turn ?? turn;
      home.parts.push(change.part);
      this.#add(home, change.part);
      if (change.part.kind === "user" && turn.queued?.shift() !== undefined) this.#drawEnding(turn);
    } else if (change.type === "append" && "argument" in change) {
      const draft = (entry.part.draft = Object.assign(Object.create(null), entry.part.draft));
      draft[change.argument] = (draft[change.argument] ?? "") + change.text;
    } else if (change.type === "append") {
      entry.part.text = (entry.part.text ?? "") + change.text;
    } else if (change.type === "set") {
      Object.assign(entry.part, change.fields);
    } else if (change.type === "remove") {
      for (const id of change.ids) {
        const { part, view, turn: home } = this.#entries.get(id);
        view.element.remove();
        home.parts = home.parts.filter((each) => each !== part);
        this.#entries.delete(id);
      }
    } else if (change.type === "end") {
      Object.assign(turn, change);
      this.#drawEnding(turn);
    }
    if (entry?.view) this.#stale.add(entry.view);
  }

  #drawSoon() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      for (const view of this.#stale) view.draw();
      this.#stale.clear();
      const pulse = this.latest.ending.querySelector(".pulse");
      if (pulse && pulse.textContent !== this.activity) pulse.textContent = this.activity;
      if (!this.#closed.signal.aborted) this.host.changed();
    });
  }
}
