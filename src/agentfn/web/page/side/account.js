// What the agent remembers of the user, and what the user has spent.

import { request } from "../api.js";
import { count, dollars, fill, h, showProblem, visible } from "../dom.js";
import { Panel, problemLine, when, write } from "./panel.js";

const PERIODS = { month: "This month", day: "Today", hour: "This hour" };

export class Memory extends Panel {
  #rows;
  #note = h("p.empty", { role: "status" });

  constructor() {
    super("Memory");
  }

  open(agent) {
    this.#rows = { byId: new Map(), list: h("ul.memories") };
    const about = `What ${agent} remembers of you in all of your threads. Forgetting changes no thread.`;
    write(this.#note, "Loading…");
    fill(this.body, h("p.muted", {}, about), this.#rows.list, this.#note);
    super.open(agent);
  }

  async load() {
    const rows = this.#rows;
    const { experiences } = await request([this.agent, "experiences"]);
    if (rows !== this.#rows) return;
    const kept = new Set(experiences.map(({ id }) => id));
    for (const [id, row] of rows.byId) if (!kept.has(id)) row.strike();
    for (const each of experiences.filter(({ id }) => !rows.byId.has(id))) {
      rows.byId.set(each.id, this.#row(each));
      rows.list.append(rows.byId.get(each.id).element);
    }
    write(this.#note, rows.byId.size ? "" : `${this.agent} remembers nothing of you.`);
  }

  /** A forgotten one stays, struck out, until the panel closes. So no other moves under the pointer. */
  #row({ id, text }) {
    const [path, problem] = [[this.agent, "experiences", id], problemLine()];
    const state = h("span.muted", { role: "status", tabIndex: -1 });
    const button = h("button", { ariaLabel: `Forget: ${text.slice(0, 80)}` }, "Forget");
    const element = h("li", {}, h("p.fact", {}, visible(text)), h("div.answer", {}, button, state), problem);
    element.dataset.key = id;
    function strike() {
      write(state, "Forgotten");
      if (document.activeElement === button) state.focus({ preventScroll: true });
      element.dataset.outcome = "forgotten";
      showProblem(problem, null);
    }
    const failed = (error) => (error.status === 404 ? strike() : showProblem(problem, error));
    const isSure = () => confirm(`Forget “${text.slice(0, 200)}” for good?`);
    button.onclick = () => isSure() && request(path, { method: "DELETE" }).then(strike, failed);
    return { element, strike };
  }
}

const numberIn = (value) => Number(value.rawJSON ?? value);
// It is rounded down, so that a quota with some room left does not look used up.
const CENTS = { style: "currency", currency: "USD", roundingMode: "trunc" };
const money = (cost) => (cost > 0 && cost < 1 ? dollars(cost) : cost.toLocaleString("en", CENTS));

function gauge(name, format, spent, limit, atLeast = "") {
  const [value, max] = [numberIn(spent), limit == null ? null : numberIn(limit)];
  const of = max !== null && h("span.muted", {}, ` of ${format(max)}`);
  const bar = of && h("progress", { max: max || 1, value: max ? value : 1, ariaLabel: name });
  const amount = h("dd", {}, h("strong", {}, atLeast + format(value)), of, bar);
  return h(of && value >= max ? "div.spent" : "div", {}, h("dt", {}, name), amount);
}

export class Usage extends Panel {
  #drawn;

  constructor() {
    super("Usage");
  }

  open(agent) {
    this.#drawn = null;
    fill(this.body, h("p.empty", {}, "Loading…"));
    super.open(agent);
  }

  async load() {
    const { agent } = this;
    const spent = await request([agent, "spending"]);
    if (agent !== this.agent || JSON.stringify(spent) === this.#drawn) return;
    this.#drawn = JSON.stringify(spent);
    const { quota, unpriced_calls: unpriced } = spent;
    const renewal = `${when(spent.renews)}, your time`;
    const none = spent.has_workers
      ? `This server knows of no quota for ${agent}, but its workers may set one.`
      : `You have no quota with ${agent}.`;
    const standing = quota?.is_used_up
      ? h("p.problem", {}, `Your quota is used up. It renews on ${renewal}.`)
      : h("p", {}, quota ? `Your quota renews on ${renewal}.` : none);
    const calls = `${count(unpriced)} model ${unpriced === 1 ? "call" : "calls"}`;
    const tokens = gauge("Tokens", count, spent.tokens, quota?.tokens);
    const cost = gauge("Cost", money, spent.cost, quota?.cost, unpriced ? "at least " : "");
    fill(
      this.body,
      h("h3", {}, `${PERIODS[spent.per]} (UTC)`),
      h("dl.gauges", {}, tokens, cost),
      unpriced && h("p", {}, `The cost leaves out ${calls} with no known price.`),
      standing,
      h("p.muted", {}, "This counts your model calls with all agents that share this one's store."),
    );
  }
}
