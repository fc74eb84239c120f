// The sidebar: it keeps the list of threads and the panels current, and has the choice of a theme.

import { request, storedToken } from "../api.js";
import { byId } from "../dom.js";
import { Memory, Usage } from "./account.js";
import { Approvals } from "./approvals.js";
import { Search } from "./search.js";
import { ThreadList } from "./threads.js";

export { placeOf } from "./threads.js";

const THEMES = ["auto", "light", "dark"];
const NARROW = matchMedia("(width <= 760px)");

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
  #token;
  #list;
  #panels = {
    approvals: new Approvals(),
    memory: new Memory(),
    usage: new Usage(),
    search: new Search(() => this.#leave()),
  };

  /** `remove(thread)` deletes one. */
  constructor(remove) {
    const { memory, usage, search } = this.#panels;
    const rename = (thread, title) => this.#rename(thread, title);
    this.#list = new ThreadList({ remove, rename, opened: () => this.#leave() });
    setTheme(localStorage.getItem("agentfn theme") ?? "auto");
    byId("open-sidebar").onclick = () => this.slide(true);
    byId("close-sidebar").onclick = () => this.slide(false);
    NARROW.onchange = () => this.slide(false);
    byId("older").onclick = () => (this.#pages++, this.refresh(this.agent, this.current).catch(() => {}));
    byId("open-memory").onclick = () => this.agent && memory.open(this.agent);
    byId("open-usage").onclick = () => this.agent && usage.open(this.agent);
    byId("open-search").onclick = () => this.agent && search.open(this.agent, this.threads);
    if (/Mac|iP/.test(navigator.platform)) byId("open-search").querySelector("kbd").textContent = "⌘K";
    byId("skip-to-message").onclick = () => (this.slide(false), byId("message").focus());
    byId("skip-to-threads").onclick = () => {
      this.slide(NARROW.matches);
      if (!this.#list.focus()) byId("new-thread").focus();
    };
    addEventListener("keydown", (event) => {
      // On a keyboard without Latin letters, the key is known by its place.
      const isK = /^[a-z]$/i.test(event.key) ? /k/i.test(event.key) : event.code === "KeyK";
      if (!isK || !(event.ctrlKey || event.metaKey) || event.shiftKey || event.altKey) return;
      event.preventDefault();
      if (search.isOpen || !document.querySelector("dialog[open]")) byId("open-search").click();
    });
  }

  /** On a narrow screen it covers the conversation. It gives whether anything has changed. */
  slide(isOpen) {
    if (document.body.classList.contains("sidebar-open") === isOpen) return false;
    document.body.classList.toggle("sidebar-open", isOpen);
    byId("main").inert = isOpen;
    byId(isOpen ? "new-thread" : "open-sidebar").focus();
    return true;
  }

  /** On a phone, focus in the message box would cover the conversation with a keyboard. */
  #leave() {
    if (NARROW.matches) this.slide(false);
    else byId("message").focus();
  }

  async #rename(thread, title) {
    await request([this.agent, "threads", thread.id, "title"], { body: { title } });
    await this.refresh(this.agent, this.current).catch(() => {});
  }

  async refresh(agent, current) {
    const token = storedToken();
    if (agent !== this.agent || token !== this.#token) this.#startOver(token);
    Object.assign(this, { agent, current });
    const number = ++this.#refreshes;
    if (!document.hidden) {
      this.#panels.approvals.count();
      for (const panel of Object.values(this.#panels)) panel.refresh();
    }
    let [threads, hasMore] = [[], true];
    for (let page = 0; page < this.#pages && hasMore; page++) {
      const listed = await request([agent, "threads"], {
        query: page ? `?before=${threads.at(-1).updated}` : "",
      });
      [threads, hasMore] = [[...threads, ...listed.threads], listed.has_more];
    }
    const state = JSON.stringify([this.current, threads, hasMore]);
    if (number < this.#shown) return; // a later request has overtaken this one
    this.#shown = number;
    if (state === this.drawn) return;
    Object.assign(this, { threads, drawn: state });
    this.#list.show(agent, threads, this.current);
    const wasAtOlder = document.activeElement === byId("older");
    byId("older").hidden = !hasMore;
    if (wasAtOlder && !hasMore) byId("threads").lastChild.querySelector("a")?.focus({ preventScroll: true });
  }

  /** For another agent or, if the token has changed, perhaps for another user. */
  #startOver(token) {
    [this.threads, this.drawn, this.#pages, this.#shown] = [[], null, 1, this.#refreshes + 1];
    this.#list.clear();
    for (const panel of Object.values(this.#panels)) {
      panel.close();
      if (token !== this.#token) panel.reset?.();
    }
    this.#token = token;
  }
}
