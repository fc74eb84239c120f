// A dialog over the page, and what the dialogs share.

import { h } from "../dom.js";

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Setting the same text again would drop the reader's selection, and have a screen reader repeat it. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function report(problem, error) {
  problem.hidden = !error;
  write(problem, error?.message ?? "");
}

export const problemLine = () => h("p.problem", { role: "alert", hidden: true });

/** The second click of a double click may land on something that has only just come under the pointer. */
export const onFirstClick = (act) => (event) => event.detail < 2 && act();

/** The item to which an arrow key, Home or End leads, if it is one of those. */
export function itemAfter({ key }, items, item) {
  const place = items.indexOf(item);
  const next = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: items.length - 1 }[key];
  return next === undefined ? undefined : (items[next] ?? item);
}

/** It is in the document only while it is open. A subclass has `load`, which brings it up to date. */
export class Panel {
  problem = problemLine();
  body = h("div.body");
  #isLoading = false;
  #isDue = false;

  constructor(title) {
    const close = h("button.quiet", { title: "Esc", onclick: onFirstClick(() => this.close()) }, "Close");
    const bar = h("div.bar", {}, h("h2", {}, title), close);
    this.dialog = h("dialog.panel", { ariaLabel: title }, bar, this.problem, this.body);
    this.dialog.onclose = () => this.isOpen || this.dialog.remove();
    this.dialog.onmousedown = (event) => {
      if (event.target !== this.dialog) return; // it is not on the backdrop
      event.preventDefault();
      if (event.detail < 2) this.close();
    };
  }

  get isOpen() {
    return this.dialog.open;
  }

  open(agent) {
    if (this.isOpen) return;
    this.agent = agent;
    report(this.problem, null);
    document.body.prepend(this.dialog);
    this.dialog.showModal();
    this.refresh();
  }

  close() {
    this.dialog.close();
  }

  /** One load runs at a time, so an earlier answer never replaces a later one. */
  async refresh() {
    this.#isDue = true;
    while (this.#isDue && this.isOpen && !this.#isLoading) {
      [this.#isDue, this.#isLoading] = [false, true];
      report(this.problem, await this.load().then(() => null, (error) => error));
      this.#isLoading = false;
    }
  }
}
