// What a person has written in one thread and the server does not have yet. It outlasts a reload.

import { randomId } from "../dom.js";
import { Attachment } from "./attachments.js";

const blank = () => ({ text: "", files: [] });

export const isBlank = ({ text, files }) => !text.trim() && !files.length;

export const contentOf = ({ text, files, replaces }) => JSON.stringify([text, files, replaces]);

/** A message has an `attempt` from when it is sent until it is known whether it has arrived. */
export const isInDoubt = (message) => message.attempt?.content === contentOf(message);

export class Draft {
  own = blank();
  edit = null; // an earlier message with the id that it `replaces`, which hides `own` meanwhile
  outgoing = null; // the message that is being sent
  aside = []; // messages in doubt, which would be sent twice if they were joined to what was written since
  problem = null;
  #kept = [];

  constructor(name) {
    this.name = name;
    const restored = (key, value) => (key === "files" ? value.map(Attachment.restored) : value);
    Object.assign(this, name && JSON.parse(sessionStorage.getItem(name), restored));
    this.#kept = this.files;
    if (this.outgoing) this.giveBack();
  }

  /** What the box shows. */
  get written() {
    return this.edit ?? this.own;
  }

  get messages() {
    return [this.own, this.edit, this.outgoing, ...this.aside].filter(Boolean);
  }

  get files() {
    return this.messages.flatMap(({ files }) => files);
  }

  remove(message) {
    if (message === this.own) this.own = blank();
    if (message === this.edit) this.edit = null;
    this.aside = this.aside.filter((each) => each !== message);
  }

  /** A message that is sent again keeps its attempt, so that the server knows it. */
  take(message) {
    this.remove((this.outgoing = message));
    if (!isInDoubt(message)) message.attempt = { content: contentOf(message), id: randomId() };
  }

  /** For a message that has not gone out. What has been written since stays. */
  giveBack() {
    const { outgoing: message, own } = this;
    this.outgoing = null;
    if (message.replaces && !this.edit) this.edit = message;
    else if (!message.replaces && isBlank(own)) this.own = message;
    else if (message.attempt) this.aside.push(message);
    else {
      const text = [message.text, own.text].filter(Boolean).join("\n");
      this.own = { text, files: [...message.files, ...own.files] };
    }
  }

  discard() {
    Object.assign(this, { own: blank(), edit: null, aside: [], problem: null });
    this.save();
  }

  save() {
    const { own, edit, outgoing, aside, files } = this;
    for (const file of this.#kept) if (!files.includes(file)) file.forget();
    for (const file of (this.#kept = files)) file.keep();
    if (!this.name) return;
    sessionStorage.removeItem(this.name);
    try {
      if (own.text || own.files.length || this.messages.length > 1)
        sessionStorage.setItem(this.name, JSON.stringify({ own, edit, outgoing, aside }));
    } catch {
      this.problem ??= new Error("The browser has no room for this draft, so a reload would lose it.");
    }
  }
}
