// One turn's totals and timeline. The server has worked out every figure.

import { isOpen, statusOf } from "../api.js";
import { byId, count, dollars, fill, h, seconds } from "../dom.js";
import { Exact } from "./exact.js";
import { labelOf } from "./labels.js";

const REDRAW_MS = 250;
const SHORTEST_WAIT = 0.005;
const NO_TOTALS = {};
const STATUS = { asking: "needs approval" };

function tokens({ prompt_tokens: input, completion_tokens: output, prompt_tokens_details: more }) {
  const hits = more?.cached_tokens ? ` (${count(more.cached_tokens)} cached)` : "";
  return `${count(input)} in${hits}, ${count(output)} out`;
}

function figures(totals, isRunning) {
  const { tokens_in: input = 0, tokens_cached: hits = 0, tokens_out: output = 0 } = totals;
  const unknown = isRunning ? "none yet" : "not recorded";
  return {
    Time: totals.seconds == null ? unknown : `${isRunning ? "over " : ""}${seconds(totals.seconds)}`,
    "Model calls": count(totals.model_calls ?? 0),
    Cost: totals.cost == null ? "unknown" : dollars(totals.cost),
    "Tokens in": count(input),
    "Cache hits": hits ? `${count(hits)} (${Math.round((100 * hits) / input)}%)` : "0",
    "Tokens out": count(output),
  };
}

function remarkOn(totals, isRunning) {
  if (totals.seconds == null)
    return !isRunning && "An earlier version has recorded this turn, and only its model calls have times.";
  return totals.waited > 0 && `Time leaves out ${seconds(totals.waited)} of only waiting for answers.`;
}

const setText = (element, text) => element.textContent !== text && (element.textContent = text);

export class Inspector {
  #rows = new Map(); // by a part's id
  #exact = new Exact(byId("exact"));
  #remark = h("p.muted");
  #hint = h("p.muted", {}, "Choose a row to see more of it. Waits of under 5 ms are left out.");

  constructor() {
    byId("close-inspector").onclick = () => this.close();
    byId("totals").after(this.#remark);
    byId("timeline").after(this.#hint);
    byId("timeline").onkeydown = (event) => this.#move(event);
    setInterval(() => this.turn && this.#draw(), REDRAW_MS);
  }

  open(agent, turn) {
    Object.assign(this, { agent, turn, opener: document.activeElement, totals: null, current: null });
    this.#choose(null);
    this.#rows.clear();
    fill(byId("timeline"));
    byId("inspector").hidden = false;
    this.#draw();
    byId("close-inspector").focus();
  }

  close() {
    if (!this.turn) return;
    byId("inspector").hidden = true;
    this.turn = null;
    this.#choose(null);
    (this.opener.isConnected ? this.opener : byId("message")).focus({ preventScroll: true });
  }

  #draw() {
    const [totals, isRunning] = [this.turn.details?.totals ?? NO_TOTALS, this.turn.status === "running"];
    if (totals !== this.totals || isRunning !== this.wasRunning) {
      Object.assign(this, { totals, wasRunning: isRunning });
      const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
      fill(byId("totals"), Object.entries(figures(totals, isRunning)).map(pair));
      fill(this.#remark, remarkOn(totals, isRunning));
      byId("timeline").style.setProperty("--whole", totals.seconds || 1);
    }
    const isBrief = (part) => part.kind === "wait" && part.details.seconds < SHORTEST_WAIT;
    const timed = this.turn.parts.filter((part) => part.details?.first_event);
    const start = timed.findIndex((part) => part.kind === "wait" && part.name === "screening") + 1;
    const parts = timed.toSpliced(start, 0, ...this.#preparing()).filter((part) => !isBrief(part));
    const ids = new Set(parts.map((part) => part.id));
    for (const [id, row] of this.#rows) if (!ids.has(id)) this.#remove(row);
    for (const part of parts) this.#drawRow(this.#rows.get(part.id) ?? this.#add(part));
    if (!this.current) this.#makeCurrent(this.#rows.values().next().value);
    if (this.chosen) this.#exact.show(this.agent, this.chosen.part);
  }

  /** The row for the time before the turn's first event. */
  #preparing() {
    if (!this.totals.preparing) return [];
    const [at, until, seconds] = this.totals.preparing;
    const details = { at, until, seconds, first_event: [this.turn.run_id, 1] };
    return [{ id: "", kind: "wait", name: "preparing", details }];
  }

  #add(part) {
    const { kind, name, tone } = labelOf(part);
    const row = { part, time: h("span.time"), facts: h("span.facts.muted"), span: h("span.span") };
    row.track = h("span.track", {}, row.span);
    row.button = h(
      "button.row",
      { tabIndex: -1, ariaExpanded: "false", onclick: () => this.#choose(this.chosen === row ? null : row) },
      h("span.name", { title: name }, h("span.kind", {}, kind), " ", name),
      row.time,
      row.facts,
      row.track,
    );
    row.item = h("li", {}, row.button, (row.inner = h("ol")));
    row.item.dataset.key = part.id;
    row.span.dataset.tone = tone;
    const outer = this.#rows.get(part.details.cell ?? part.started_by) ?? this.#rows.get(part.pane);
    (outer?.inner ?? byId("timeline")).append(row.item);
    this.#rows.set(part.id, row);
    return row;
  }

  #remove(row) {
    if (row === this.chosen) this.#choose(null);
    if (row === this.current) this.current = null;
    row.item.remove();
    this.#rows.delete(row.part.id);
  }

  #drawRow(row) {
    const { part, time, facts, track, span } = row;
    const status = part.asks ? "waiting" : statusOf(part);
    if (row.details === part.details && row.status === status) return;
    Object.assign(row, { details: part.details, status });
    const { at, until, usage, cost, first_event: first } = part.details;
    const isHere = first[0] === this.turn.run_id;
    const state = part.kind === "wait" && isOpen(part) ? "waiting" : (STATUS[status] ?? status);
    const taken = part.details.seconds != null && seconds(part.details.seconds);
    setText(time, [status !== "done" && state, taken].filter(Boolean).join(" · "));
    const said = [!isHere && "during another turn", usage && tokens(usage), cost && dollars(cost)];
    setText(facts, said.filter(Boolean).join(" · "));
    track.hidden = !isHere || at == null;
    span.dataset.status = status;
    span.style.setProperty("--at", at ?? 0);
    span.style.setProperty("--until", until ?? "var(--whole)");
  }

  /** The rows are one stop for Tab, and the arrow keys move among them. */
  #move(event) {
    const buttons = [...byId("timeline").querySelectorAll("button.row")];
    const place = buttons.indexOf(event.target);
    const next = { ArrowUp: place - 1, ArrowDown: place + 1, Home: 0, End: buttons.length - 1 }[event.key];
    if (place < 0 || next === undefined) return;
    event.preventDefault();
    if (!buttons[next]) return;
    this.#makeCurrent(this.#rows.get(buttons[next].parentElement.dataset.key));
    buttons[next].focus();
  }

  #makeCurrent(row) {
    if (this.current) this.current.button.tabIndex = -1;
    if ((this.current = row)) row.button.tabIndex = 0;
  }

  #choose(row) {
    if (this.chosen) this.chosen.button.ariaExpanded = "false";
    this.chosen = row;
    this.#exact.clear();
    (row?.button ?? this.#hint).after(this.#exact.element);
    if (!row) return;
    row.button.ariaExpanded = "true";
    row.button.scrollIntoView({ block: "nearest" });
    this.#makeCurrent(row);
    this.#exact.show(this.agent, row.part);
  }
}
