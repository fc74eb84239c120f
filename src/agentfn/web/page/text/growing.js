// Plain text that grows. It is kept in pieces, because a browser lays out a changed block anew.

import { h } from "../dom.js";

const PIECE = 2000;

export class GrowingText {
  constructor(selector) {
    this.element = h(selector);
    this.length = 0;
  }

  /** `text` begins with what it was given before. */
  show(text, clean = String) {
    for (let rest = text.slice(this.length); rest;) {
      if (!this.piece) this.element.append((this.piece = h("div")));
      // A full piece ends with its line or, if that is far off, with a word.
      const filled = this.piece.textContent.length;
      const room = Math.max(PIECE - filled, 0);
      let cut = rest.slice(room, room + PIECE).indexOf("\n");
      if (cut < 0 && filled + rest.length > 2 * PIECE) cut = rest.slice(room).search(/[\s。，]/);
      const taken = cut < 0 ? rest : rest.slice(0, room + cut + 1);
      this.piece.append(clean(taken));
      rest = rest.slice(taken.length);
      if (cut >= 0) this.piece = null;
    }
    this.length = text.length;
  }
}
