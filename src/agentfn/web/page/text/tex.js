// Finds formulas. Prices and a shell's variables have dollars too, and they stay text.

import { lineAt } from "./blocks.js";
import { matchAt } from "./literals.js";

// No pattern reads past the next opening mark, so that marks which never close cost linear time.
const PARENTHESES = /(?<!\\|\bs\/)\\\(((?:[^\\`]|\\[^()])+)\\\)/y;
const BRACKETS = /(?<!\\)\\\[((?:[^\\`]|\\[^[\]])+)\\\]/y;
const TWO_DOLLARS = /(?<![$\\])\$\$((?:[^\\$`]|\\[^])+)\$\$(?![$\d])/y;
const ONE_DOLLAR = /(?<![\w$\\])\$((?:[^\\$`\n]|\\.)+)\$(?=(?:th|s)\b|[^\w${]|$)/y;
const LOOKS_LIKE_TEX =
  /\\[a-zA-Z]|[=^+<>]|\b[a-zA-Z][_(]|\d[a-z]? [-*/] \w|\b[a-z] [-*/] \w|^\s*([a-zA-Z]|[\d.]+)\s+$|^[a-zA-Z]$/;
const NO_FORMULA = new RegExp(
  [
    /(?<![\\^_])[-+*/:,=(["_]$/, // the second dollar begins something, as in $HOME/$(date)
    /^[/,;:)\]"'?@#]/, // the first ends something, or is a variable such as $?
    /^\d[^\\]*([ ,][a-z]{2,} |[\p{sc=Han}，。])/u, // $5 or 6$
    /^\{\w{2,}\}|^\|\^/, // ${name}, and the middle of ^(a)$|^(b)$
  ]
    .map(({ source }) => source)
    .join("|"),
  "u",
);

function isBetweenDollars({ 1: tex, index, input }) {
  const [isSpaceFirst, isSpaceLast] = [/^\s/.test(tex), /\s$/.test(tex)];
  if (tex[0] === "(" && input[index + tex.length + 2] === "(") return false; // $(CC)$(FLAGS)
  if (!isSpaceFirst && !isSpaceLast) return !NO_FORMULA.test(tex);
  const isPrice = /\d $/.test(input.slice(Math.max(index - 2, 0), index));
  const hasWords = /(^|\s)[a-z]{2,} /i.test(tex) && !tex.includes("\\");
  return isSpaceFirst && isSpaceLast && !isPrice && !hasWords && LOOKS_LIKE_TEX.test(tex);
}

/** Within a line, `\[1\]` is a pair of escaped brackets. */
function isBetweenBrackets({ 0: source, 1: tex, index, input }) {
  const isAlone = [index - 1, index + source.length].every((beside) => (input[beside] ?? "\n") === "\n");
  return isAlone || /^\s/.test(tex) || LOOKS_LIKE_TEX.test(tex);
}

const KINDS = [
  { pattern: PARENTHESES, isDisplay: false, accepts: () => true },
  { pattern: BRACKETS, isDisplay: true, accepts: isBetweenBrackets },
  {
    pattern: TWO_DOLLARS,
    isDisplay: true,
    accepts: (found) => LOOKS_LIKE_TEX.test(found[1]) || isBetweenDollars(found),
  },
  { pattern: ONE_DOLLAR, isDisplay: false, accepts: isBetweenDollars },
];

/** The formula that begins at this position of a paragraph or a cell, if one does. */
export function formulaAt(text, position) {
  if (text[position] !== "$" && text[position] !== "\\") return null;
  for (const { pattern, isDisplay, accepts } of KINDS) {
    const found = matchAt(pattern, text, position);
    if (found?.[1].trim() && accepts(found)) return { source: found[0], tex: found[1], isDisplay };
  }
  return null;
}

function inline(state, isSilent) {
  const formula = formulaAt(state.src, state.pos);
  if (!formula || state.pos + formula.source.length > state.posMax) return false;
  if (!isSilent) state.push("formula", "", 0).meta = formula;
  state.pos += formula.source.length;
  return true;
}

/** Whether the `$$` on this line ends a formula that began within a line of the same paragraph. */
function closesInline(state, line) {
  while (--line >= state.line) {
    const pieces = lineAt(state, line).split("$$");
    if (pieces.length > 1) return pieces.length % 2 === 0 && pieces[0] !== "";
  }
  return false;
}

/** A formula on lines of its own. These may be empty or begin with `-`, and so cannot be a paragraph's. */
function block(state, start, end, isSilent) {
  const opening = state.src.substr(state.bMarks[start] + state.tShift[start], 2);
  const closing = { $$: "$$", "\\[": "\\]" }[opening];
  if (!closing || state.sCount[start] - state.blkIndent >= 4) return false;
  if (isSilent && opening === "$$" && closesInline(state, start)) return false;
  const lines = [lineAt(state, start).slice(2)];
  if (lines[0] && !LOOKS_LIKE_TEX.test(lines[0].split(closing)[0])) return false;
  let next = start + 1;
  for (; !lines.at(-1).includes(closing) && next < end; next++) {
    const text = lineAt(state, next);
    if (/^(\\\[|```)/.test(text) || (text && state.sCount[next] < Math.min(state.blkIndent, 1))) return false;
    lines.push(text);
  }
  const rest = lines.join("\n");
  const length = rest.indexOf(closing);
  const isGrowing = length < 0 && !state.env.isWhole && state.bMarks[next] >= state.src.length;
  if (!isGrowing && (length < 0 || length + 2 < rest.length || !rest.slice(0, length).trim())) return false;
  if (isSilent) return true;
  const meta = { source: opening + rest, tex: isGrowing ? null : rest.slice(0, length), isDisplay: true };
  Object.assign(state.push("formula", "", 0), { meta, map: [start, (state.line = next)] });
  return true;
}

export function tex(parser) {
  parser.inline.ruler.after("text", "formula", inline);
  parser.block.ruler.after("code", "formula", block, { alt: ["paragraph", "blockquote", "list"] });
  parser.renderer.rules.formula = (tokens, index) => {
    const { source, tex, isDisplay } = tokens[index].meta;
    const { escapeHtml } = parser.utils;
    const data = tex ? ` data-tex="${escapeHtml(tex)}"` : "";
    return `<span class="formula${isDisplay ? " display" : ""}"${data}>${escapeHtml(source)}</span>`;
  };
}
