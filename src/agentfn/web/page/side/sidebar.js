// The list of threads, and the choice of a theme.

import { request } from "../api.js";
import { byId, fill, h, refill } from "../dom.js";

const THEMES = ["auto", "light", "dark"];

export const placeOf = (agent, thread) => `#${new URLSearchParams({ agent, thread })}`;

function setTheme(theme) {
  localStorage.setItem("agentfn theme", theme);
  document.documentElement.dataset.theme = theme;
  byId("theme").textContent = `Theme: ${theme}`;
  byId("theme").onclick = () => setTheme(THEMES[(THEMES.indexOf(theme) + 1) % THEMES.length]);
}

export class Sidebar {
  threads = [];
  #pages = 1;
  #refreshes = 0;
  #shown = 0;

  /** `remove(thread)` deletes one. */
  constructor(remove) {
    this.remove = remove;
    setTheme(localStorage.getItem("agentfn theme") ?? "auto");
    byId("open-sidebar").onclick = () => this.slide(true);
    byId("close-sidebar").onclick = () => this.slide(false);
    byId("threads").addEventListener("click", ({ target }) => target.closest("a") && this.slide(false));
    matchMedia("(width <= 760px)").onchange = () => this.slide(false);
    byId("older").onclick = () => (this.#pages++, this.refresh(this.agent, this.current));
  }

  /** On a narrow screen it covers the conversation. It gives whether anything has changed. */
  slide(isOpen) {
    if (document.body.classList.contains("sidebar-open") === isOpen) return false;
    document.body.classList.toggle("sidebar-open", isOpen);
    byId("main").inert = isOpen;
    byId(isOpen ? "new-thread" : "open-sidebar").focus();
    return true;
  }

  async refresh(agent, current) {
    if (agent !== this.agent) {
      [this.threads, this.drawn, this.#pages] = [[], null, 1];
      fill(byId("threads"));
    }
    Object.assign(this, { agent, current });
    const number = ++this.#refreshes;
    let [threads, hasMore] = [[], true];
    for (let page = 0; page < this.#pages && hasMore; page++) {
      const listed = await request([agent, "threads"], {
        query: page ? `?before=${threads.at(-1).updated}` : "",
      });
      [threads, hasMore] = [[...threads, ...listed.threads], listed.has_more];
    }
    const state = JSON.stringify([agent, this.current, threads]);
    if (agent !== this.agent || number < this.#shown) return; // a later answer has overtaken this one
    this.#shown = number;
    if (state === this.drawn) return;
    Object.assign(this, { threads, drawn: state });
    refill(byId("threads"), threads.length ? threads.map(this.#item) : h("li.muted", {}, "No threads yet."));
    byId("older").hidden = !hasMore;
  }

  #item = (thread) => {
    const title = thread.title || "Untitled";
    const badge = thread.status !== "idle" && h("span.badge", {}, thread.status);
    if (badge) badge.dataset.status = thread.status === "paused" ? "waiting" : "running";
    const about = {
      href: placeOf(this.agent, thread.id),
      title,
      ariaCurrent: thread.id === this.current ? "page" : null,
    };
    const onclick = () => confirm(`Delete “${title}” and its memory for good?`) && this.remove(thread);
    const remove = h("button.quiet", { ariaLabel: `Delete ${title}`, onclick }, "×");
    return h("li", {}, h("a", about, h("span", {}, title), badge), remove);
  };
}
