// What a person has written in one thread and the server does not have yet. It outlasts a reload.

import { randomId } from "../dom.js";
import { Attachment } from "./attachments.js";

const blank = () => ({ text: "", files: [] });

export const isBlank = ({ text, files }) => !text.trim() && !files.length;

export class Draft {
  own = blank();
  edit = null; // an earlier message with the id that it `replaces`, which hides `own` meanwhile
  outgoing = null; // the one of those that is being sent
  attempt = null; // how the latest message was sent, until it is known whether it has arrived
  problem = null;
  #kept = [];

  constructor(name) {
    this.name = name;
    const restored = (key, value) => (key === "files" ? value.map(Attachment.restored) : value);
    Object.assign(this, name && JSON.parse(sessionStorage.getItem(name), restored));
    this.#kept = this.#files;
    if (this.outgoing) this.giveBack();
  }

  /** What the box shows. */
  get written() {
    return this.edit ?? this.own;
  }

  get #files() {
    return [this.own, this.edit, this.outgoing].flatMap((each) => each?.files ?? []);
  }

  /** Empties the box. A message that is sent again goes as it did before, so that the server knows it. */
  take() {
    this.outgoing = this.written;
    if (this.edit) this.edit = null;
    else this.own = blank();
    const { text, files, replaces } = this.outgoing;
    const message = JSON.stringify([text, files, replaces]);
    if (this.attempt?.message !== message) this.attempt = { message, id: randomId() };
    this.attempt.replaces = replaces;
  }

  /** Puts a message that has not gone out before whatever has been written since. */
  giveBack() {
    const { text, files, replaces } = this.outgoing;
    if (replaces && !this.edit) this.edit = this.outgoing;
    else
      this.own = {
        text: [text, this.own.text].filter(Boolean).join("\n"),
        files: [...files, ...this.own.files],
      };
    this.outgoing = null;
  }

  discard() {
    Object.assign(this, { own: blank(), edit: null, attempt: null, problem: null });
    this.save();
  }

  save() {
    const { own, edit, outgoing, attempt } = this;
    const files = this.#files;
    for (const file of this.#kept) if (!files.includes(file)) file.forget();
    for (const file of (this.#kept = files)) file.keep();
    if (!this.name) return;
    sessionStorage.removeItem(this.name);
    try {
      if (own.text || own.files.length || edit || outgoing)
        sessionStorage.setItem(this.name, JSON.stringify({ own, edit, outgoing, attempt }));
    } catch {
      this.problem ??= new Error("The browser has no room for this draft, so a reload would lose it.");
    }
  }
}
