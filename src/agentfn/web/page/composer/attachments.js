// The files of a draft. Their data is too big for sessionStorage, so IndexedDB keeps it.

import { randomId } from "../dom.js";

const KEPT_MS = 7 * 86_400_000; // a tab that is closed leaves its files behind

const settled = (request) =>
  new Promise((resolve, reject) => {
    request.addEventListener("success", () => resolve(request.result));
    request.addEventListener("error", () => reject(request.error));
  });

const opening = indexedDB.open("agentfn drafts");
opening.onupgradeneeded = () => opening.result.createObjectStore("files");
const database = settled(opening);
const stored = async (ask) =>
  settled(ask((await database).transaction("files", "readwrite").objectStore("files")));

// If a write fails, the file is missing after a reload, and the draft then says so.
const write = (change) => void stored(change).catch(() => {});

write((files) => files.delete(IDBKeyRange.upperBound([Date.now() - KEPT_MS])));

const dataUrlOf = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

export class Attachment {
  /** It is in its draft at once. `ready` gives true when it has its `url`, or false if it cannot have one. */
  constructor(about, reading, failure) {
    Object.assign(this, { key: [Date.now(), randomId()] }, about, { failure });
    this.ready = reading.then(
      (url) => Boolean((this.url = url)),
      () => false,
    );
  }

  static picked(file) {
    const about = { name: file.name, media_type: file.type, size: file.size };
    return new Attachment(
      about,
      dataUrlOf(file),
      `${file.name} cannot be read. If it is a folder, attach its files.`,
    );
  }

  /** From a message that is being edited. */
  static sent({ url, name, media_type: type }) {
    return new Attachment({ name, media_type: type, size: 0.75 * url.length }, Promise.resolve(url));
  }

  static restored(about) {
    const failure = `${about.name || "A file"} could not be kept in this draft. Attach it again.`;
    return Object.assign(
      new Attachment(
        about,
        stored((files) => files.get(about.key)),
        failure,
      ),
      { isKept: true },
    );
  }

  async keep() {
    if (this.isKept) return;
    this.isKept = true;
    if ((await this.ready) && this.isKept) write((files) => files.put(this.url, this.key));
  }

  forget() {
    this.isKept = false;
    write((files) => files.delete(this.key));
  }

  toJSON() {
    return { key: this.key, name: this.name, media_type: this.media_type, size: this.size };
  }
}
