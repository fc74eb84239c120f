// The search of the user's threads.

import { request } from "../api.js";
import { fill, h, showProblem } from "../dom.js";
import { Panel, itemAfter, write } from "./panel.js";
import { isPlainClick, placeOf, titleOf } from "./threads.js";

const TYPING_MS = 200;
const RECENT = 8;

export class Search extends Panel {
  #input = h("input", { type: "search", ariaLabel: "Search threads", placeholder: "Search your threads…" });
  #note = h("p.muted", { role: "status" });
  #list = h("ul.results");
  #asking = new AbortController();
  #answered = Promise.resolve();
  #timer;
  #wasCutOff = false;

  /** `opened()` is told when a result is chosen. */
  constructor(opened) {
    super("Search");
    this.problem.before(this.#input);
    fill(this.body, this.#note, this.#list);
    Object.assign(this.#input, { autofocus: true, enterKeyHint: "go" });
    this.#input.oninput = () => {
      this.#cancel();
      this.#timer = setTimeout(() => this.#ask(), TYPING_MS);
    };
    this.#list.onclick = (event) => {
      if (!event.target.closest("a") || !isPlainClick(event)) return;
      this.close();
      opened();
    };
    this.dialog.onkeydown = (event) => this.#onKey(event);
    this.dialog.addEventListener("close", () => this.isOpen || this.#cancel());
  }

  open(agent, recent) {
    if (this.isOpen) return this.#input.select();
    this.recent = recent.slice(0, RECENT);
    fill(this.#list);
    super.open(agent);
    this.#input.select();
    this.#ask();
  }

  /** For another user. */
  reset() {
    this.#input.value = "";
  }

  /** Only a search that has failed is made again. Results that were kept current would move. */
  refresh() {
    if (this.isOpen && this.#wasCutOff) this.#ask();
  }

  #cancel() {
    this.#asking.abort();
    this.#wasCutOff = false;
    this.#timer = clearTimeout(this.#timer);
  }

  #ask() {
    this.#cancel();
    const { signal } = (this.#asking = new AbortController());
    this.#answered = this.#search(this.#input.value, signal).catch((error) => {
      if (signal.aborted) return;
      this.#show([], "");
      showProblem(this.problem, error);
      this.#wasCutOff = Boolean(error.isPassing);
    });
  }

  async #search(text, signal) {
    if (!text.trim()) return this.#show(this.recent, `${this.recent.length ? "Recent" : "No"} threads`);
    if (!/[\p{L}\p{N}]/u.test(text)) return this.#show([], "Type a word or a number.");
    write(this.#note, "Searching…");
    const query = `?${new URLSearchParams({ q: text })}`;
    const found = await request([this.agent, "search"], { query, signal });
    const number = found.threads.length;
    const words = [
      number ? `${number} ${number === 1 ? "thread" : "threads"} found.` : `Nothing found for “${text}”.`,
      found.has_more && "These fit best, and there are more.",
      found.is_partial && "There is too much to read at once, so some turns were not searched.",
    ];
    if (!signal.aborted) this.#show(found.threads, words.filter(Boolean).join(" "));
  }

  #show(threads, note) {
    const rowsOf = (thread) =>
      (thread.matches?.length ? thread.matches : [{}]).map((match, place) => this.#row(thread, match, place));
    showProblem(this.problem, null);
    write(this.#note, note);
    if (this.#list.contains(document.activeElement)) this.#input.focus();
    fill(this.#list, threads.flatMap(rowsOf));
    this.body.scrollTop = 0;
  }

  #row(thread, { turn, role, excerpt }, place) {
    const day = new Date(thread.updated * 1000).toLocaleDateString([], { dateStyle: "medium" });
    const title = h("strong", { dir: "auto" }, titleOf(thread));
    const pieces = excerpt?.map((piece, number) => (number % 2 ? h("mark", {}, piece) : piece));
    const speaker = h("span.speaker", {}, `${role === "user" ? "You" : this.agent}: `);
    const link = h(
      "a",
      { href: placeOf(this.agent, thread.id, turn) },
      !place && h("span.heading", {}, title, " ", h("span.muted", {}, day)),
      excerpt && h("span.excerpt", {}, speaker, h("bdi", {}, pieces)),
    );
    return h("li", {}, link);
  }

  async #onKey(event) {
    const isTyping = event.target === this.#input;
    if (event.isComposing || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") {
      event.preventDefault(); // a search field would only empty itself
      this.close();
    } else if (event.key === "Enter" && isTyping) {
      if (this.#timer) this.#ask();
      const { signal } = this.#asking;
      await this.#answered;
      if (!signal.aborted) this.#list.querySelector("a")?.click();
    } else if (event.key.startsWith("Arrow") || !isTyping) {
      const next = itemAfter(event, [this.#input, ...this.#list.querySelectorAll("a")], event.target);
      if (next) event.preventDefault();
      (next ?? (/^(\S|Backspace)$/.test(event.key) ? this.#input : null))?.focus();
    }
  }
}
