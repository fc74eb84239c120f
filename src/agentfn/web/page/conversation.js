// The open thread: its turns, and the following of the one that is running.

import { Offline, Refusal, changesOf, request } from "./api.js";
import { byId, copyButton, count, dollars, fill, h } from "./dom.js";
import { VIEWS, isOpen, statusOf } from "./parts.js";

const TURNS_AT_ONCE = 15;
const ENDINGS = { aborted: "Stopped.", paused: "Paused until you answer. A new message refuses what waits." };

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export class Conversation {
  turns = [];
  #entries = new Map(); // by a part's id: the part, its turn and its view
  #stale = new Set();
  #closed = new AbortController();
  #followed = new Set();

  /** `host` has `changed()`, `edit(part)`, `retry(part)` and `inspect(turn)`. */
  constructor(agent, id, host) {
    Object.assign(this, { agent, id, host });
  }

  get latest() {
    return this.turns.at(-1);
  }

  close() {
    this.#closed.abort();
  }

  async load(isStored) {
    const signal = this.#closed.signal;
    const { turns } = isStored ? await request([this.agent, "threads", this.id], { signal }) : { turns: [] };
    signal.throwIfAborted();
    this.turns = turns;
    // The latest come first, so that a long thread can be used while the rest is drawn.
    const drawn = (end) => turns.slice(Math.max(end - TURNS_AT_ONCE, 0), end).map((turn) => this.#drawTurn(turn));
    fill(byId("turns"), drawn(turns.length));
    const older = turns.length - TURNS_AT_ONCE;
    if (this.latest) this.#follow(this.latest);
    (async () => {
      for (let end = older; end > 0 && (await sleep(0), !signal.aborted); end -= TURNS_AT_ONCE) {
        byId("turns").prepend(...drawn(end));
      }
    })();
  }

  /** Shows a turn that has just been started at the end of this thread. */
  async append(runId) {
    const turn = await request([this.agent, "runs", runId], { signal: this.#closed.signal });
    const before = this.latest;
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
    return sent;
  }

  stop() {
    return request([this.agent, "threads", this.id, "abort"], { body: {} }).then(() => this.#goOn());
  }

  /** What the running turn is doing, in words. */
  get activity() {
    if (this.latest?.status !== "running") return "";
    const part = this.latest.parts.findLast((each) => isOpen(each) && each.kind !== "agent");
    if (part?.kind === "tool") return `${statusOf(part) === "writing" ? "Calling" : "Running"} ${part.name}…`;
    const words = { step: "Waiting for the model…", text: "Writing…", reasoning: "Reasoning…", note: part?.text };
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
      await request([this.agent, "runs", this.latest.run_id, "answer"], { body: { answers: { [id]: answer } } });
      this.#goOn();
      byId("message").focus();
    },
  };

  #drawTurn(turn) {
    Object.assign(turn, { body: h("div.parts"), ending: h("footer") });
    for (const part of turn.parts) this.#add(turn, part);
    this.#drawEnding(turn);
    return h("article.turn", {}, turn.body, turn.ending);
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
    const replies = () => turn.parts.filter((part) => part.kind === "text" && !part.pane);
    const button = (label, onclick) => h("button.quiet", { onclick }, label);
    const queued = (text) =>
      h("div.user.queued", {}, h("span.muted", {}, "Queued"), h("div.bubble", {}, h("p", {}, text || "A file")));
    const paid = [usage && `${count(usage.total_tokens)} tokens`, cost && dollars(cost)].filter(Boolean);
    const tools = [
      button("Inspect", () => this.host.inspect(turn)),
      !isRunning && replies().length && copyButton(() => replies().map((part) => part.text).join("\n\n")),
      !isRunning && isLatest && button("Try again", () => this.host.retry(turn.parts[0])),
      !isRunning && h("span.muted", {}, paid.join(" · ")),
    ];
    fill(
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
    const signal = this.#closed.signal;
    while (turn.status === "running" && !signal.aborted) {
      turn.mustReopen = false;
      try {
        for await (const { id, changes } of changesOf(this.agent, turn.run_id, turn.seq, signal)) {
          for (const change of changes) this.#apply(turn, change);
          turn.seq = id;
          this.#drawSoon();
        }
      } catch (error) {
        if ([404, 410].includes(error.status)) break;
        if (!(error instanceof Offline || error instanceof Refusal || signal.aborted)) throw error;
      }
      if (turn.mustReopen) turn.status = "running";
      else if (turn.status === "running") await sleep(1000);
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
