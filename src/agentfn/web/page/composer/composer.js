// The box in which a message is written, with its files.

import { Offline, connection } from "../api.js";
import { byId, fileItem, fill, h, refill, showProblem } from "../dom.js";
import { Attachment } from "./attachments.js";
import { Draft, contentOf, isBlank, isInDoubt } from "./draft.js";

const IN_DOUBT = "This message may not have arrived. If it is not above, send it again: it counts only once.";
const BYTES_AROUND = 2000; // the names and ids in a request

const megabytes = (bytes) => `${Number((bytes / 2 ** 20).toPrecision(3))} MiB`;
const sizeOf = (files) => files.reduce((sum, file) => sum + file.size, 0);

/** As the server takes a message. */
export const messageOf = ({ text = "", files = [] }) => ({
  text,
  files: files.map(({ url, name }) => ({ url, name })),
});

export class Composer {
  maxBytes = Infinity;
  #box = byId("message");
  #status = h("div.muted", { id: "sending", ariaLive: "polite" });
  #draft = new Draft(null);
  #drafts = new Map();
  #drawnFiles;
  #drawnStatus;
  #steers = false;
  #send = () => Promise.reject(new Error("The page has not reached the server yet."));

  constructor() {
    const form = byId("composer");
    byId("editing").before(this.#status);
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    this.#box.dir = "auto";
    this.#box.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (!event.repeat) this.#submit(); // the key may still be down from answering a call
    };
    this.#box.oninput = () => {
      const draft = this.#draft;
      draft.written.text = this.#box.value;
      if (isBlank(draft.written)) draft.written.attempt = null;
      this.#changed();
    };
    this.#draft.own.text = this.#box.value;
    byId("attach").onclick = () => byId("picker").click();
    byId("picker").onchange = ({ target }) => {
      this.#attach([...target.files]);
      target.value = "";
    };
    byId("cancel-edit").onclick = () => this.cancelEdit();
    const take = (event, { files, types }) => {
      if (!files.length) return;
      if (event.type === "drop" || !types.includes("text/plain")) event.preventDefault();
      this.#attach([...files]);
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
    connection.addEventListener("change", () => {
      for (const draft of this.#drafts.values())
        if (!connection.isLost && draft.problem?.isPassing) draft.problem = null;
      this.#draw();
    });
  }

  #draftOf(name) {
    if (!this.#drafts.has(name)) {
      const draft = new Draft(name);
      this.#drafts.set(name, draft);
      this.#watch(draft, draft.files);
    }
    return this.#drafts.get(name);
  }

  /** Shows a thread's draft. `send(message, attempt)` may note in `attempt` how it has sent the message. */
  turnTo(name, send) {
    const [early, draft] = [this.#draft, this.#draftOf(name)];
    // What was written while the page was loading goes to the first thread that it opens.
    if (!early.name) {
      draft.written.text += early.own.text;
      draft.written.files.push(...early.own.files);
      this.#watch(draft, early.own.files);
    }
    [this.#draft, this.#send] = [draft, send];
    this.#changed();
  }

  discard(name) {
    this.#draftOf(name).discard();
    this.#draw();
  }

  /** With null, the thread's problem is over. */
  complain(name, error) {
    this.#draftOf(name).problem = error;
    this.#draw();
  }

  isSending(name) {
    return Boolean(this.#draftOf(name).outgoing);
  }

  /** Takes out the messages in doubt that the open thread `has`, and a refusal that was about its turn. */
  settle(has, hasTurnEnded) {
    const draft = this.#draft;
    const arrived = [draft.own, ...draft.aside].filter(
      (each) => each.attempt && isInDoubt(each) && has(each.attempt.id),
    );
    const isOver = hasTurnEnded && draft.problem?.status === 409;
    for (const message of arrived) draft.remove(message);
    if (isOver) draft.problem = null;
    if (isOver || arrived.length) this.#changed();
  }

  #mayDropEdit() {
    const { edit } = this.#draft;
    return !edit || edit.original === contentOf(edit) || confirm("Give up the edit that you have begun?");
  }

  edit({ id, text = "", files = [] }) {
    if (this.#draft.edit?.replaces !== id && this.#mayDropEdit()) {
      const edit = { text, files: files.map(Attachment.sent), replaces: id };
      this.#draft.edit = { ...edit, original: contentOf(edit) };
      this.#watch(this.#draft, edit.files);
      this.#changed();
    }
    this.#box.focus();
  }

  /** False if no message was being edited. */
  cancelEdit() {
    if (!this.#draft.edit) return false;
    if (this.#mayDropEdit()) this.#draft.edit = null;
    this.#changed();
    this.#box.focus();
    return true;
  }

  set steers(isRunning) {
    if (this.#steers === isRunning) return;
    this.#steers = isRunning;
    this.#draw();
  }

  async #submit(outgoing = this.#draft.written) {
    const [draft, send] = [this.#draft, this.#send];
    draft.written.text = this.#box.value; // a browser's extension may have set it without an event
    if (draft.outgoing || isBlank(outgoing)) return;
    const isAgain = isInDoubt(outgoing);
    draft.problem = null;
    draft.take(outgoing);
    this.#changed();
    const { attempt, replaces } = outgoing;
    const files = [...outgoing.files];
    try {
      for (const file of files) if (!(await file.ready)) throw new Error(file.failure);
      const size = sizeOf(files) + 0.75 * new Blob([JSON.stringify(outgoing.text)]).size;
      if (size > this.#room) throw new Error(this.#tooLarge("The message", size));
      await send(messageOf(outgoing), {
        ...attempt,
        replaces,
        steered: (runId) => ((attempt.runId = runId), draft.save()),
      });
      draft.outgoing = null;
    } catch (error) {
      if (error instanceof Offline || error.status >= 500) draft.problem = error;
      else {
        const reason = error.message.replace(
          /^files\[(\d+)\]\.url/,
          (_, place) => files[place].name || "A file",
        );
        draft.problem = Object.assign(new Error(`Not sent: ${reason}`), { status: error.status });
        if (!(isAgain && error.status)) outgoing.attempt = null;
      }
      draft.giveBack();
    }
    this.#changed(draft);
  }

  /** The bytes that a message's files can have. They are sent as base64, which is a third longer. */
  get #room() {
    return 0.75 * (this.maxBytes - BYTES_AROUND);
  }

  #tooLarge = (what, size) =>
    `${what} has ${megabytes(size)}, and the server takes ${megabytes(this.#room)} in one message. ` +
    "Send a smaller file or a part of it, or raise the server's max_request_bytes.";

  #attach(picked) {
    const [draft, refusals] = [this.#draft, []];
    const { files } = draft.written;
    for (const file of picked) {
      const size = file.size + sizeOf(files);
      const what = file.size > this.#room ? ["It", file.size] : ["With it, the message", size];
      if (size > this.#room) refusals.push(`${file.name} was not attached. ${this.#tooLarge(...what)}`);
      else this.#watch(draft, [(files[files.length] = Attachment.picked(file))]);
    }
    draft.problem = refusals.length ? new Error(refusals.join("\n")) : null;
    this.#changed();
  }

  /** Shows each file once it has been read, or says that it cannot be. */
  #watch(draft, files) {
    for (const file of files) {
      file.ready.then((isRead) => {
        if (!isRead) {
          draft.problem = new Error(file.failure);
          this.#remove(draft, file);
        }
        this.#draw();
      });
    }
  }

  #remove(draft, file) {
    for (const each of draft.messages) each.files = each.files.filter((other) => other !== file);
    this.#changed(draft);
  }

  #changed(draft = this.#draft) {
    draft.save();
    this.#draw();
  }

  #asideLine = (message) => {
    const gist = message.text.slice(0, 60) || message.files.map(({ name }) => name).join(", ");
    const button = (label, onclick) => h("button.link", { type: "button", onclick }, label);
    const again = button("Send it again", () => this.#submit(message));
    const discard = button("Discard it", () => (this.#draft.remove(message), this.#changed()));
    return h("p", {}, `“${gist}” may not have arrived. `, again, " ", discard);
  };

  #draw() {
    const { written, edit, outgoing, aside, problem } = this.#draft;
    const box = this.#box;
    if (box.value !== written.text) box.value = written.text;
    box.style.height = "auto";
    box.style.height = `${box.scrollHeight}px`;
    const item = (file) => {
      const label = file.name || file.media_type;
      const onclick = () => ((this.#draft.problem = null), this.#remove(this.#draft, file));
      const button = h("button.quiet", { type: "button", ariaLabel: `Remove ${label}`, onclick }, "×");
      const shown = file.url
        ? fileItem(file, button)
        : h("li", {}, h("span.chip", {}, `Reading ${label}…`), button);
      shown.dataset.key = file.key;
      return shown;
    };
    const files = written.files.map(({ key, url }) => [key, Boolean(url)]).join();
    if (files !== this.#drawnFiles) refill(byId("attachments"), written.files.map(item));
    this.#drawnFiles = files;
    const count = outgoing?.files.length;
    const sending = `Sending your message${count ? ` with ${count} file${count > 1 ? "s" : ""}` : ""}…`;
    const line = outgoing ? sending : written.attempt && isInDoubt(written) && IN_DOUBT;
    const status = JSON.stringify([line, aside.map(({ attempt }) => attempt.id)]);
    if (status !== this.#drawnStatus)
      refill(this.#status, aside.map(this.#asideLine), line && h("p", {}, line));
    this.#drawnStatus = status;
    byId("composer").ariaBusy = outgoing ? "true" : null;
    byId("editing").hidden = !edit;
    byId("send").textContent = outgoing ? "Sending…" : edit ? "Replace" : this.#steers ? "Steer" : "Send";
    showProblem(byId("problem"), problem);
  }
}
