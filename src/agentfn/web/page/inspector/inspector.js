// One turn's timeline, and the exact request and result of each thing on it.

import { isOpen, request, statusOf } from "../api.js";
import { asText, byId, copyButton, count, dollars, fill, h, longText, seconds } from "../dom.js";

const REDRAW_MS = 250;
const SHORTEST_PAUSE = 1;
const KINDS = { step: "Model", tool: "Tool", agent: "Agent", note: "Summary" };

const cached = (usage) => usage?.prompt_tokens_details?.cached_tokens ?? 0;
const kindOf = (part) => (part.is_fork ? "Fork" : KINDS[part.kind]);

function tokens(usage) {
  const hits = cached(usage) ? ` (${count(cached(usage))} cached)` : "";
  return `${count(usage.prompt_tokens)} in${hits}, ${count(usage.completion_tokens)} out`;
}

function section(title, data) {
  const heading = h(
    "h3",
    {},
    title,
    copyButton(() => asText(data)),
  );
  const messages = data?.messages ?? data?.choices?.map((choice) => choice.message);
  if (!Array.isArray(messages) || !messages.every((message) => message?.role))
    return [heading, longText(asText(data))];
  const fold = (summary, text, open) => {
    const folded = h("details", { open }, h("summary", {}, summary));
    folded.ontoggle = () => folded.children.length < 2 && folded.append(longText(text));
    return folded;
  };
  const rows = messages.map(({ role, content, tool_calls: calls }, place) => {
    const called = (calls ?? []).map(({ function: call }) => `${call.name}(${call.arguments})`);
    const text = [content && asText(content), ...called].filter(Boolean).join("\n");
    return fold(`${role}: ${text.slice(0, 100)}`, text, place === messages.length - 1);
  });
  return [heading, ...rows, fold(`The whole ${title.toLowerCase()}, as JSON`, asText(data), false)];
}

/** What a part was asked, and what it gave. */
function exactly(part, first, last) {
  if (part.kind === "step") {
    const asked = {
      model: first.model_name,
      messages: first.messages,
      tools: first.tools,
      ...first.llm_kwargs,
    };
    return [asked, last && (last.response ?? last.error)];
  }
  if (part.kind === "tool")
    return [first.arguments ?? first.data, last && ("result" in last ? last.result : last.data)];
  if (part.kind === "agent")
    return [first.initial_messages, last && (last.extra.error ?? last.final_response)];
  return [first.data, last?.data];
}

/** Gives the seconds from the turn's start to a time. A pause would dwarf all else, so it does not count. */
function clockOf(parts, now) {
  const work = parts.filter((part) => part.kind !== "agent").map((part) => part.details);
  work.sort((one, other) => one.began - other.began);
  const pauses = [];
  let reached = work[0]?.began;
  for (const { began, ended = now } of work) {
    if (began - reached > SHORTEST_PAUSE) pauses.push([reached, began]);
    reached = Math.max(reached, ended);
  }
  const paused = (time) =>
    pauses.reduce((sum, [from, to]) => sum + Math.max(Math.min(time, to) - from, 0), 0);
  return (time) => Math.max(time - work[0]?.began - paused(time), 0) || 0;
}

export class Inspector {
  #rows = new Map();

  constructor() {
    byId("close-inspector").onclick = () => this.close();
    setInterval(
      () => this.turn && (this.turn.status === "running" || this.wasRunning) && this.#draw(),
      REDRAW_MS,
    );
  }

  open(agent, turn) {
    Object.assign(this, { agent, turn, chosen: null, opener: document.activeElement });
    this.#rows.clear();
    fill(byId("timeline"));
    fill(byId("exact"), h("p.muted", {}, "Choose a row to see its exact request and result."));
    byId("inspector").hidden = false;
    this.#draw();
    byId("close-inspector").focus();
  }

  close() {
    if (!this.turn) return;
    byId("inspector").hidden = true;
    this.turn = null;
    (this.opener.isConnected ? this.opener : byId("message")).focus();
  }

  #draw() {
    this.wasRunning = this.turn.status === "running";
    const timed = this.turn.parts.filter((part) => part.details?.began);
    const latest = Math.max(...timed.map(({ details }) => details.ended ?? details.began));
    const now = this.wasRunning ? Math.max(Date.now() / 1000, latest) : latest;
    const clock = clockOf(timed, now);
    for (const part of timed) this.#drawRow(part, clock, now);

    const calls = timed
      .filter((part) => part.kind !== "agent" && part.details.usage)
      .map((part) => part.details);
    const sum = (figure) => calls.reduce((total, each) => total + Number(figure(each)), 0);
    const input = sum(({ usage }) => usage.prompt_tokens);
    const hits = sum(({ usage }) => cached(usage));
    const totals = {
      Time: timed.length ? seconds(clock(now)) : "none yet",
      "Model calls": count(timed.filter((part) => part.kind === "step").length),
      Cost: calls.length && calls.every(({ cost }) => cost) ? dollars(sum(({ cost }) => cost)) : "unknown",
      "Tokens in": count(input),
      "Cache hits": input ? `${count(hits)} (${Math.round((100 * hits) / input)}%)` : "0",
      "Tokens out": count(sum(({ usage }) => usage.completion_tokens)),
    };
    const pair = ([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
    fill(byId("totals"), Object.entries(totals).map(pair));
  }

  #drawRow(part, clock, now) {
    if (!this.#rows.has(part)) {
      const [facts, span] = [h("span.muted"), h("span.span")];
      const name = h("span.name", {}, h("span.kind", {}, kindOf(part)), part.details.model ?? part.name);
      const button = h(
        "button",
        { onclick: () => this.#choose(part) },
        name,
        facts,
        h("span.track", {}, span),
      );
      const pane = [...this.#rows].find(([each]) => each.id === part.pane)?.[1];
      const item = h("li", {}, button, h("ol"));
      (pane?.item.lastChild ?? byId("timeline")).append(item);
      span.dataset.kind = part.kind;
      this.#rows.set(part, { item, button, facts, span });
    }
    const { facts, span } = this.#rows.get(part);
    const { usage, cost } = part.details;
    const [began, ended] = [part.details.began, part.details.ended ?? now].map(clock);
    const [status, whole] = [statusOf(part), clock(now) || 1];
    const said = [
      status !== "done" && status,
      seconds(ended - began),
      usage && tokens(usage),
      cost && dollars(cost),
    ];
    facts.textContent = said.filter(Boolean).join(" · ");
    span.dataset.status = status;
    span.style.marginLeft = `min(${(100 * began) / whole}%, 100% - 3px)`;
    span.style.width = `${(100 * (ended - began)) / whole}%`;
  }

  async #choose(part) {
    this.chosen = part;
    for (const [each, { button }] of this.#rows) button.ariaCurrent = each === part ? "true" : null;
    const event = (place) => place && request([this.agent, "runs", place[0], "events", place[1]]);
    let shown;
    try {
      const [first, last] = await Promise.all([part.details.first_event, part.details.last_event].map(event));
      const [asked, result] = exactly(part, first, last);
      const without = h(
        "p.muted",
        {},
        isOpen(part) ? "It has no result yet." : "It was stopped without a result.",
      );
      shown = [section("Request", asked), last ? section("Result", result) : without];
    } catch (error) {
      shown = [h("p.problem", {}, error.message)];
    }
    if (this.chosen !== part) return;
    fill(byId("exact"), ...shown);
    byId("exact").firstChild.scrollIntoView({ block: "nearest" });
  }
}
