// The files of a draft. Their data is too big for sessionStorage, so IndexedDB keeps it.

import { randomId } from "../dom.js";

const KEPT_MS = 7 * 86_400_000; // a tab that is closed leaves its files behind

const database = new Promise((resolve, reject) => {
  const opening = indexedDB.open("agentfn drafts");
  opening.onupgradeneeded = () => opening.result.createObjectStore("files");
  opening.onsuccess = () => resolve(opening.result);
  opening.onerror = () => reject(opening.error);
});

async function stored(ask) {
  const transaction = (await database).transaction("files", "readwrite");
  const request = ask(transaction.objectStore("files"));
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

/** What a failed deletion leaves behind goes with the files of closed tabs. */
const remove = (keys) => void stored((files) => files.delete(keys)).catch(() => {});

remove(IDBKeyRange.upperBound([Date.now() - KEPT_MS]));

// A reload would lose the files that are still being stored, or that the browser has had no room for.
const unstored = new Set();
addEventListener("beforeunload", (event) => unstored.size && event.preventDefault());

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
    unstored.add(this);
    if (!((await this.ready) && this.isKept)) return;
    stored((files) => files.put(this.url, this.key)).then(
      () => unstored.delete(this),
      () => {},
    );
  }

  forget() {
    this.isKept = false;
    unstored.delete(this);
    remove(this.key);
  }

  toJSON() {
    return { key: this.key, name: this.name, media_type: this.media_type, size: this.size };
  }
}
