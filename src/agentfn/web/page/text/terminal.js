// A program's output as a terminal would show it, with its colours and the lines that it writes over.

import Anser from "../vendor/anser.js";
import { h, visible } from "../dom.js";

const ROWS = 40; // that the cursor can go back to; those above are drawn for good
const COLUMNS = 2000;
const PIECE_ROWS = 100;
const NEAR_END = 8;
const COLOURS = ["", "red", "green", "yellow", "blue", "magenta", "cyan", ""];
const TOKENS =
  /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[^\x07\x08\n\r\x1b]+|[^]/g;
const UNFINISHED = /\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,2000}\x1b?|[ -/])?$/;
const UNSEEN = /[\0-\x08\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** The nearest of the theme's colours, since those can be read on its background. Greys have none. */
function nameOf(colour) {
  const channels = colour?.split(",").map(Number) ?? [0];
  const [low, high] = [Math.min(...channels), Math.max(...channels)];
  return high - low < 40
    ? ""
    : COLOURS[channels.reduce((sum, each, n) => sum + (each > (low + high) / 2) * 2 ** n, 0)];
}

function classesOf({ fg, bg, decorations }) {
  const names = [nameOf(fg), nameOf(bg) && `on-${nameOf(bg)}`, ...decorations];
  return names
    .filter(Boolean)
    .map((name) => `ansi-${name}`)
    .join(" ");
}

const newLine = () => ({ characters: [], styles: [], end: "\n" });

function draw(lines) {
  const element = h("div");
  let [text, style] = ["", ""];
  const flush = () => {
    const shown = text.replace(UNSEEN, visible);
    if (text) element.append(style ? h("span", { className: style }, shown) : shown);
    text = "";
  };
  for (const { characters, styles, end } of lines) {
    for (let column = 0; column < characters.length; column++) {
      if ((styles[column] ?? "") !== style) [, style] = [flush(), styles[column] ?? ""];
      text += characters[column] ?? " ";
    }
    text += end;
  }
  flush();
  return element;
}

// An element can be scrolled only once it is laid out.
const whenLaidOut = new ResizeObserver((entries) => {
  for (const { target } of entries.filter(({ contentRect }) => contentRect.height)) {
    whenLaidOut.unobserve(target);
    target.scrollTop = target.scrollHeight;
  }
});

export class Terminal {
  #lines = [newLine()];
  #row = 0;
  #column = 0;
  #colours = new Anser();
  #style = "";
  #read = 0;
  #screen = null;

  constructor(selector) {
    this.element = h(selector, { tabIndex: 0 });
    whenLaidOut.observe(this.element);
  }

  /** `text` begins with what it was given before. The view follows its end until the reader scrolls up. */
  show(text) {
    const more = text.slice(this.#read).replace(UNFINISHED, "");
    if (!more) return this;
    const { element } = this;
    const isAtEnd = element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END;
    this.#read += more.length;
    for (const [token, parameters, command] of more.matchAll(TOKENS)) this.#obey(token, parameters, command);
    const screen = draw(this.#lines.at(-1).characters.length ? this.#lines : this.#lines.slice(0, -1));
    this.#screen?.remove();
    element.append((this.#screen = screen));
    if (isAtEnd) element.scrollTop = element.scrollHeight;
    return this;
  }

  #obey(token, parameters, command) {
    const [number, line] = [parseInt(parameters) || 0, this.#lines[this.#row]];
    const steps = Math.min(number || 1, COLUMNS);
    if (token === "\n") this.#moveTo(this.#row + 1, 0);
    else if (token === "\r") this.#column = 0;
    else if (token === "\b") this.#moveTo(this.#row, this.#column - 1);
    else if (command === "m") this.#style = classesOf(this.#colours.ansiToJson(token).at(-1));
    else if (command === "A" || command === "F")
      this.#moveTo(this.#row - steps, command === "A" ? this.#column : 0);
    else if (command === "B") this.#moveTo(Math.min(this.#row + steps, this.#lines.length - 1), this.#column);
    else if (command === "C" || command === "D")
      this.#moveTo(this.#row, this.#column + (command === "C" ? steps : -steps));
    else if (command === "G") this.#moveTo(this.#row, steps - 1);
    else if (command === "K" && number === 1) line.characters.fill(" ", 0, this.#column + 1);
    else if (command === "K") line.characters.splice(number ? 0 : this.#column);
    else if (command === "J" && !number)
      [line.characters.splice(this.#column), this.#lines.splice(this.#row + 1)];
    else if (!"\x07\x1b".includes(token[0])) this.#write(token);
  }

  #write(text) {
    for (const character of text) {
      if (this.#column >= COLUMNS) {
        this.#lines[this.#row].end = "";
        this.#moveTo(this.#row + 1, 0);
      }
      const { characters, styles } = this.#lines[this.#row];
      [characters[this.#column], styles[this.#column++]] = [character, this.#style];
    }
  }

  #moveTo(row, column) {
    [this.#row, this.#column] = [Math.max(row, 0), Math.min(Math.max(column, 0), COLUMNS)];
    if (this.#row < this.#lines.length) return;
    // A browser lays out a changed block anew, so old lines go into blocks of their own.
    const isLong = !this.#lines.at(-1).end;
    if (this.#lines.push(newLine()) > ROWS + (isLong ? 0 : PIECE_ROWS)) {
      const count = this.#lines.length - (isLong ? 1 : ROWS);
      this.element.insertBefore(draw(this.#lines.splice(0, count)), this.#screen);
      this.#row -= count;
    }
  }
}
