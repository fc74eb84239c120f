// Tables that keep every cell. markdown-it cuts a row to its header's length, and at any `|` in code.

import { lineAt, wrapRule } from "./blocks.js";
import { matchAt } from "./literals.js";
import { formulaAt } from "./tex.js";

const CODE_OR_CHARACTER = /`[^`]+`|\\\||[^]/y;

function cellsOf(row) {
  const cells = [""];
  for (let position = 0; position < row.length;) {
    const formula = formulaAt(row, position)?.source;
    const piece = formula ?? matchAt(CODE_OR_CHARACTER, row, position)[0];
    if (piece === "|") cells.push("");
    else cells[cells.length - 1] += formula ?? piece.replaceAll("\\|", "|");
    position += piece.length;
  }
  return cells.slice(cells[0] ? 0 : 1, cells.at(-1) ? undefined : -1).map((cell) => cell.trim());
}

/** Fills in a row again, if a `|` in it does not just part two of the header's columns. */
function mendRow(state, row, tokens) {
  const texts = tokens.filter(({ type }) => type === "inline");
  if (!row.includes("\\|") && row.replace(/^\||\|$/g, "").split("|").length <= texts.length) return;
  const cells = cellsOf(row);
  for (const [column, text] of texts.entries()) text.content = cells[column] ?? "";
  for (const content of cells.slice(texts.length)) {
    const text = Object.assign(new state.Token("inline", "", 0), { content, children: [] });
    tokens.push(new state.Token("td_open", "td", 1), text, new state.Token("td_close", "td", -1));
  }
}

function table(rule, state, start, end, isSilent) {
  const first = state.tokens.length;
  if (!rule(state, start, end, isSilent)) return false;
  let row = null;
  for (const token of state.tokens.splice(first)) {
    // The page's policy forbids the style attribute, by which a table's columns are aligned.
    const style = token.attrGet("style");
    if (style) token.attrs = [["class", style.replace("text-align:", "align-")]];
    if (token.type === "tr_open") row = [];
    if (token.type === "tr_close") {
      mendRow(state, lineAt(state, row[0].map[0]), row);
      for (const each of row) state.tokens.push(each);
      row = null;
    }
    (row ?? state.tokens).push(token);
  }
  return true;
}

/** `<br>` is the only way to break a line in a cell. Anywhere else, or alone, it is being talked about. */
function breakLines({ tokens }) {
  for (const [index, { tag, nesting }] of tokens.entries()) {
    if (nesting < 1 || (tag !== "td" && tag !== "th") || /^<[^<>]*>$/.test(tokens[index + 1].content))
      continue;
    for (const text of tokens[index + 1].children) {
      if (text.type === "text") text.content = text.content.replace(/<br ?\/?> */gi, "\n");
    }
  }
}

export function tables(parser) {
  wrapRule(parser, "table", ["paragraph", "reference"], table);
  parser.core.ruler.after("inline", "breaks", breakLines);
}
