// The rows of the list of threads. The list is one stop for Tab, and arrow keys move within it.

import { byId, fill, h, showProblem } from "../dom.js";
import { itemAfter, problemLine, write } from "./panel.js";

export const placeOf = (agent, thread, turn) =>
  `#${new URLSearchParams({ agent, thread, ...(turn && { turn }) })}`;

export const titleOf = (thread) => thread.title || "Untitled";

/** Any other opens the link elsewhere. */
export const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey);

class Row {
  #title = h("span", { dir: "auto" });
  #badge = h("span.badge");
  #editor = null;

  constructor(agent, id, actions) {
    this.actions = actions;
    const about = { href: placeOf(agent, id), tabIndex: -1, ariaKeyShortcuts: "F2 Delete" };
    this.link = h("a", about, this.#title, this.#badge);
    this.link.addEventListener("click", (event) => isPlainClick(event) && actions.opened());
    this.buttons = [
      h("button.quiet", { tabIndex: -1, title: "Rename (F2)", onclick: () => this.rename() }, "✎"),
      h("button.quiet", { tabIndex: -1, title: "Delete (Del)", onclick: () => this.remove() }, "×"),
    ];
    this.element = h("li", {}, this.link, this.buttons);
    this.element.dataset.key = id;
  }

  show(thread, isCurrent) {
    const title = titleOf((this.thread = thread));
    write(this.#title, title);
    write(this.#badge, thread.status === "idle" ? "" : thread.status);
    this.#badge.hidden = thread.status === "idle";
    this.#badge.dataset.status = thread.status === "paused" ? "waiting" : "running";
    Object.assign(this.link, { title, ariaCurrent: isCurrent ? "page" : null });
    [this.buttons[0].ariaLabel, this.buttons[1].ariaLabel] = [`Rename ${title}`, `Delete ${title}`];
  }

  remove() {
    const { thread } = this;
    if (confirm(`Delete “${titleOf(thread)}” and its memory for good?`)) this.actions.remove(thread);
  }

  /** Enter or leaving the field saves, and Escape does not. A name that is refused stays to be mended. */
  rename() {
    const [before, problem] = [this.thread.title, problemLine()];
    const input = h("input", { value: before, ariaLabel: "Thread's name", dir: "auto" });
    const end = () => {
      input.onblur = null;
      this.element.classList.remove("renaming");
      if (document.activeElement === input) this.link.focus();
      this.#editor.remove();
    };
    const save = async () => {
      if (input.readOnly) return;
      if ([before, ""].includes(input.value.trim())) return end();
      input.readOnly = true;
      await this.actions.rename(this.thread, input.value).then(end, (error) => showProblem(problem, error));
      input.readOnly = false;
    };
    input.onblur = () => document.hasFocus() && save();
    input.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      if (event.key === "Enter") save();
      else end();
    };
    this.element.append((this.#editor = h("div.editor", {}, input, problem)));
    input.focus();
    input.select();
    this.element.classList.add("renaming");
  }
}

export class ThreadList {
  #element = byId("threads");
  #rows = new Map();
  #current;

  /** `actions` has `opened()`, `rename(thread, title)` and `remove(thread)`. */
  constructor(actions) {
    this.actions = actions;
    this.#element.onkeydown = (event) => this.#onKey(event);
    this.#element.addEventListener("focusin", () => this.#placeStop());
    this.#element.addEventListener("focusout", ({ relatedTarget }) => this.#placeStop(relatedTarget));
  }

  clear() {
    this.#rows = new Map();
    fill(this.#element);
  }

  /** It gives whether there is a thread to focus. */
  focus() {
    const link = this.#element.querySelector("a[tabindex='0']");
    link?.focus();
    return Boolean(link);
  }

  show(agent, threads, current) {
    const [before, focused] = [[...this.#rows.values()], this.#rowWith(document.activeElement)];
    const rowOf = ({ id }) => [id, this.#rows.get(id) ?? new Row(agent, id, this.actions)];
    [this.#rows, this.#current] = [new Map(threads.map(rowOf)), current];
    for (const thread of threads) this.#rows.get(thread.id).show(thread, thread.id === current);
    const rows = [...this.#rows.values()];
    if (!rows.length) fill(this.#element, h("li.muted", {}, "No threads yet."));
    else this.#arrange(rows, focused);
    this.#placeStop();
    if (focused && !rows.includes(focused))
      (rows[Math.min(before.indexOf(focused), rows.length - 1)]?.link ?? byId("new-thread")).focus();
  }

  /** A row that moves loses the focus, so the others move around the one that has it. */
  #arrange(rows, focused) {
    const wanted = new Set(rows.map(({ element }) => element));
    for (const element of [...this.#element.children]) if (!wanted.has(element)) element.remove();
    let next = this.#element.firstChild;
    for (const element of wanted) {
      if (element === next || element === focused?.element) next = element.nextSibling;
      else this.#element.insertBefore(element, next);
    }
  }

  #rowWith(element) {
    return this.#rows.get(element?.closest("#threads > li")?.dataset.key);
  }

  #placeStop(focused = document.activeElement) {
    const [first] = this.#rows.values();
    const stop = this.#rowWith(focused) ?? this.#rows.get(this.#current) ?? first;
    for (const row of this.#rows.values()) row.link.tabIndex = row === stop ? 0 : -1;
  }

  #onKey(event) {
    const row = this.#rowWith(event.target);
    if (!row || event.target.matches("input") || event.altKey) return;
    const [controls, step] = [[row.link, ...row.buttons], { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
    const next = itemAfter(event, [...this.#rows.values()], row);
    if (next) next.link.focus();
    else if (step) controls[controls.indexOf(event.target) + step]?.focus();
    else if (event.key === "F2") row.rename();
    else if (["Delete", "Backspace"].includes(event.key)) row.remove();
    else if (event.key === "Escape") this.actions.opened();
    else return;
    event.preventDefault();
  }
}
