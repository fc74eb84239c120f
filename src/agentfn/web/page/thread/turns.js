// The turns on the screen, and the changes that a run's stream makes to them.

import { byId, h, refill, sleep } from "../dom.js";
import { activityOf, drawEnding } from "./ending.js";
import { VIEWS } from "./parts.js";

const TURNS_AT_ONCE = 15;

export class Turns {
  all = [];
  drawn = null; // a promise, until the older turns are
  #entries = new Map(); // by a part's id: the part, its turn and its view
  #stale = new Set();

  /** `actions` has `edit(part)`, `answer(id, value)`, `showBranch(runId, from)`, and those of an ending. */
  constructor(actions) {
    this.actions = { ...actions, canEdit: (part) => this.#entries.get(part.id).turn.parts[0] === part };
  }

  /** Keeps this many turns, and draws those that are added after them. Gives the others. */
  replace(kept, added, signal) {
    const dropped = this.all.splice(kept);
    for (const turn of dropped) {
      turn.isDropped = true;
      turn.element.remove();
      for (const part of turn.parts) this.#entries.delete(part.id);
    }
    const before = this.all.at(-1);
    this.all.push(...added);
    if (before) this.drawEnding(before);
    // The latest come first, so that a long thread can be used while the rest is drawn.
    const drawn = (end) => added.slice(Math.max(end - TURNS_AT_ONCE, 0), end).map((turn) => this.#draw(turn));
    byId("turns").append(...drawn(added.length));
    this.drawn = (async () => {
      for (let end = added.length - TURNS_AT_ONCE; end > 0; end -= TURNS_AT_ONCE) {
        await sleep(0);
        if (signal.aborted) return;
        added[end].element.before(...drawn(end));
      }
    })();
    return dropped;
  }

  drawEnding(turn) {
    drawEnding(turn, turn === this.all.at(-1), this.actions);
  }

  /** The switch between the turns that go on from one point. */
  drawBranches(turn, branches) {
    turn.branches = branches;
    if (!branches) return;
    if (!turn.switch) {
      turn.switch = h("div.branches", { role: "group", ariaLabel: "Branches" });
      turn.switch.dataset.key = branches[0];
      turn.body.prepend(turn.switch); // above what differs, so it stays in place
    }
    const place = branches.indexOf(turn.run_id);
    const button = (ariaLabel, sign, runId) =>
      h(
        "button.quiet",
        { ariaLabel, disabled: !runId, onclick: () => this.actions.showBranch(runId, turn) },
        sign,
      );
    refill(
      turn.switch,
      button("Previous branch", "‹", branches[place - 1]),
      h("span.muted", {}, `${place + 1} / ${branches.length}`),
      button("Next branch", "›", branches[place + 1]),
    );
  }

  #draw(turn) {
    Object.assign(turn, { body: h("div.parts"), ending: h("footer") });
    for (const part of turn.parts) this.#add(turn, part);
    this.drawStale();
    this.drawBranches(turn, turn.branches);
    this.drawEnding(turn);
    turn.element = h("article.turn", {}, turn.body, turn.ending);
    turn.element.dataset.key = turn.run_id;
    return turn.element;
  }

  #viewOf = (id) => this.#entries.get(id)?.view;

  #add(turn, part) {
    const entry = { part, turn };
    this.#entries.set(part.id, entry);
    entry.view = VIEWS[part.kind]?.(part, this.actions);
    if (!entry.view) return this.#changed(entry);
    entry.view.element.dataset.key = part.id;
    (this.#viewOf(part.started_by)?.panes ?? this.#viewOf(part.pane)?.children ?? turn.body).append(
      entry.view.element,
    );
    this.#changed(entry);
  }

  #changed({ part, view }) {
    const owner = this.#entries.get(part.started_by);
    if (owner) {
      const holds = (owner.part.holds ??= new Set());
      if (part.status === (part.kind === "wait" ? "running" : "paused")) holds.add(part);
      else holds.delete(part);
      if (owner.view) this.#stale.add(owner.view);
    }
    if (!view) return;
    this.#stale.add(view);
    const inner = this.#viewOf(part.details?.cell)?.inner; // a call names its cell once it has started
    if (!inner) return;
    if (!inner.parts.has(part)) inner.list.append(view.element);
    inner.parts.add(part);
    this.#stale.add(inner);
  }

  apply(turn, change) {
    const entry = this.#entries.get(change.id);
    if (change.type === "add" && !this.#entries.has(change.part.id)) {
      const home = this.#entries.get(change.part.pane ?? change.part.started_by)?.turn ?? turn;
      home.parts.push(change.part);
      this.#add(home, change.part);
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
        view?.element.remove();
        home.parts.splice(home.parts.lastIndexOf(part), 1);
        this.#changed({ part: Object.assign(part, { status: "removed" }) });
        this.#entries.delete(id);
      }
    } else if (change.type === "totals") {
      turn.details = { ...turn.details, totals: change.totals };
    } else if (change.type === "end" || change.type === "queued") {
      Object.assign(turn, change);
      this.drawEnding(turn);
    }
    if (entry && change.type !== "custom") this.#changed(entry);
  }

  drawStale() {
    for (const view of this.#stale) view.draw();
    this.#stale.clear();
    const latest = this.all.at(-1);
    const pulse = latest?.ending?.querySelector(".pulse");
    if (pulse && pulse.textContent !== activityOf(latest)) pulse.textContent = activityOf(latest);
  }
}
