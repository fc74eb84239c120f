// A dialog over the page, and what the dialogs share.

import { h, showProblem } from "../dom.js";

export const when = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

/** Setting the same text again would drop the reader's selection, and have a screen reader repeat it. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export const problemLine = () => h("p.problem", { role: "alert", hidden: true });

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
    const close = h("button.quiet", { title: "Esc", onclick: () => this.close() }, "Close");
    const bar = h("div.bar", {}, h("h2", {}, title), close);
    this.dialog = h("dialog.panel", { ariaLabel: title }, bar, this.problem, this.body);
    this.dialog.onclose = () => this.isOpen || this.dialog.remove();
    this.dialog.onmousedown = (event) => {
      if (event.target !== this.dialog) return; // it is not on the backdrop
      event.preventDefault();
      if (event.detail < 2) this.close(); // a double click's first click may have opened it
    };
  }

  get isOpen() {
    return this.dialog.open;
  }

  open(agent) {
    if (this.isOpen) return;
    this.agent = agent;
    showProblem(this.problem, null);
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
      const error = await this.load().catch((failure) => failure);
      if (this.problem.textContent !== (error?.message ?? "")) showProblem(this.problem, error);
      this.#isLoading = false;
    }
  }
}
