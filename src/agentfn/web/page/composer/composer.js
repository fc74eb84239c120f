// The box in which a message is written, with its files.

import { byId, fileItem, fill, h, randomId } from "../dom.js";

const asFile = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ url: reader.result, name: file.name, media_type: file.type });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read.`));
    reader.readAsDataURL(file);
  });

/** As the server takes a message. */
export const messageOf = ({ text = "", files = [] }) => ({
  text,
  files: files.map(({ url, name }) => ({ url, name })),
});

export class Composer {
  #box = byId("message");
  #files = [];
  #editing = null;
  #steers = false;
  #draftFiles = new Map();
  #unconfirmed = null; // the latest message that may or may not have arrived

  /** `send` gets the message, the id of the one that it replaces if there is one, and an id for the request. */
  constructor(send) {
    const form = byId("composer");
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit(send);
    };
    this.#box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    };
    this.#box.oninput = () => this.#keep();
    byId("attach").onclick = () => byId("picker").click();
    byId("picker").onchange = ({ target }) => this.#attach(target.files).then(() => (target.value = ""));
    byId("cancel-edit").onclick = () => this.cancelEdit();
    const take = (event, { files, types }) => {
      if (!files.length) return;
      if (event.type === "drop" || !types.includes("text/plain")) event.preventDefault();
      this.#attach(files);
    };
    document.addEventListener("paste", (event) => take(event, event.clipboardData));
    document.addEventListener("drop", (event) => take(event, event.dataTransfer));
    for (const type of ["dragover", "dragleave", "drop"]) {
      document.addEventListener(type, (event) => {
        const hasFiles = event.dataTransfer.types.includes("Files");
        form.classList.toggle("dropping", hasFiles && type === "dragover");
        if (hasFiles) event.preventDefault();
      });
    }
  }

  /** Each thread has a draft of its own, whose text outlasts a reload. */
  turnTo(place) {
    if (place === this.place) return;
    // What was written while the page was loading goes to the first thread that it opens.
    const [earlyText, earlyFiles] = this.place ? ["", []] : [this.#box.value, this.#files];
    this.place = place;
    this.#showDraft();
    this.#set(this.#box.value + earlyText, [...this.#files, ...earlyFiles], null);
    this.complain("");
  }

  edit(part) {
    this.#set(part.text ?? "", [...(part.files ?? [])], part.id);
    this.#box.focus();
  }

  /** False if no message was being edited. */
  cancelEdit() {
    if (!this.#editing) return false;
    this.#showDraft();
    return true;
  }

  #showDraft() {
    this.#set(sessionStorage.getItem(this.place) ?? "", this.#draftFiles.get(this.place) ?? [], null);
  }

  set steers(isRunning) {
    this.#steers = isRunning;
    this.#drawButton();
  }

  #drawButton() {
    byId("send").textContent = this.#editing ? "Replace" : this.#steers ? "Steer" : "Send";
  }

  complain(text) {
    Object.assign(byId("problem"), { hidden: !text, textContent: text });
  }

  async #submit(send) {
    const [text, files, editing, place] = [this.#box.value, this.#files, this.#editing, this.place];
    const form = byId("composer");
    if (form.ariaBusy || !(text.trim() || files.length)) return;
    form.ariaBusy = "true";
    this.complain("");
    if (!this.cancelEdit()) this.#set("", [], null);
    const message = messageOf({ text, files });
    const sameness = JSON.stringify([place, editing, message]);
    if (this.#unconfirmed?.sameness !== sameness) this.#unconfirmed = { sameness, requestId: randomId() };
    try {
      await send(message, editing, this.#unconfirmed.requestId);
      this.#unconfirmed = null;
    } catch (error) {
      if (place !== this.place) {
        sessionStorage.setItem(place, text);
        this.#draftFiles.set(place, files);
      } else if (editing) this.#set(text, files, editing);
      else this.#set(text + this.#box.value, [...files, ...this.#files], null);
      this.complain(
        `Not sent: ${error.message.replace(/^files\[(\d+)\]\.url/, (_, place) => files[place].name)}`,
      );
    }
    form.ariaBusy = null;
  }

  async #attach(files) {
    try {
      const read = await Promise.all([...files].map(asFile));
      this.#set(this.#box.value, [...this.#files, ...read], this.#editing);
    } catch (error) {
      this.complain(error.message);
    }
  }

  #set(text, files, editing) {
    [this.#box.value, this.#files, this.#editing] = [text, files, editing];
    const remove = (file) => () =>
      this.#set(
        this.#box.value,
        files.filter((each) => each !== file),
        editing,
      );
    const button = (file) =>
      h("button.quiet", { type: "button", ariaLabel: `Remove ${file.name}`, onclick: remove(file) }, "×");
    fill(
      byId("attachments"),
      files.map((file) => fileItem(file, button(file))),
    );
    byId("editing").hidden = !editing;
    this.#drawButton();
    this.#keep();
  }

  #keep() {
    if (!this.#editing) {
      sessionStorage.setItem(this.place, this.#box.value);
      this.#draftFiles.set(this.place, this.#files);
    }
    this.#box.style.height = "auto";
    this.#box.style.height = `${this.#box.scrollHeight}px`;
  }
}
