// Which lines begin a list, a quote, a heading or a link's definition, and what a list's items show.

import MarkdownIt from "../vendor/markdown-it.js";

// markdown-it drops what is nested deeper than 100.
const DEEPEST = 40;
const INTERRUPTS = ["paragraph", "reference", "blockquote", "list"];
const SIGNED_NUMBER = /^[-+*] +[$€£¥(]?\.?\d/;
const COMPARISON = /^>(=|>>|>? *[-$€£¥]?\.?\d(?!\d*[.)] )|$)/;
const LONE_MARKER = /^([-+*]|\d+[.)])$/;
const TASK = /^\[([ xX])\][ \t]+/;

export const lineAt = (state, line) =>
  state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]).trimEnd();

/** Puts `rule` in the place of one of markdown-it's own, which it gets as its first argument. */
export function wrapRule(parser, name, interrupts, rule) {
  const { ruler } = new MarkdownIt().block;
  ruler.enableOnly(name);
  parser.block.ruler.at(name, rule.bind(null, ruler.getRules("")[0]), { alt: interrupts });
}

const isArithmetic = (text) =>
  /[\d=]/.test(text) && !/[a-z]{3}|(?![a-z])\p{L}|[\\`]|\*\*|\$.*\$|:$/iu.test(text);

function isSign(state, line, end, isInterrupting) {
  const text = lineAt(state, line);
  if (state.sCount[line] < state.blkIndent) return false; // the next item of a list
  const followsSum =
    isInterrupting && state.parentType === "paragraph" && isArithmetic(lineAt(state, line - 1));
  if (followsSum && /^[-+*] /.test(text) && (isArithmetic(text) || text.length === 3)) return true;
  if (!LONE_MARKER.test(text) && !(SIGNED_NUMBER.test(text) && (!state.blkIndent || isArithmetic(text))))
    return false;
  // Only a second item, or more of the first, shows that this is a list.
  const next = state.skipEmptyLines(line + 1);
  if (next >= end) return true;
  return state.sCount[next] <= state.sCount[line] && !lineAt(state, next).startsWith(`${text[0]} `);
}

function isComparison(state, line, end) {
  const next = line + 1 < end ? lineAt(state, line + 1) : "";
  const isQuoteNext = next.startsWith(">") && (next === ">" || !COMPARISON.test(next));
  return COMPARISON.test(lineAt(state, line)) && !isQuoteNext;
}

const isEmptyOrCount = (state, line) => /^(#+$|# of )/.test(lineAt(state, line));

/** A line under a sum, or a lone `=` or `-`, makes no heading. */
const isNoTitle = (state, line) =>
  !/^(={3,}|-{3,})$/.test(lineAt(state, line + 1)) || !/\p{L}{2}/u.test(lineAt(state, line));

/** Definitions count, and also stay on the screen: they are often a reply's list of sources. */
function noteDefinitions(reference, state, start, end) {
  let line = start;
  for (; line < end && reference(state, line, end, false); line = state.line) state.tokens.pop();
  state.line = start;
  return false;
}

/** Items keep their own numbers, unless each is a 1, which is Markdown's way to ask for a count. */
function number(items) {
  const isCounted = items.every(({ info }) => info === "1");
  for (const [place, item] of items.entries()) {
    const shown = isCounted ? `${place + 1}` : item.info;
    item.attrSet("value", shown);
    item.attrSet("data-number", shown + item.markup);
    if (shown.length > 2) item.attrJoin("class", "long-number");
  }
}

function markItems({ tokens, Token }) {
  const lists = []; // the items of the numbered list that is open at each level
  for (const [index, token] of tokens.entries()) {
    // A paragraph keeps its line breaks and has a direction, so a tight list needs it too.
    if (token.hidden && token.nesting > 0) token.attrSet("class", "tight");
    token.hidden = false;
    if (token.type === "ordered_list_open") lists[token.level + 1] = [];
    if (token.type === "ordered_list_close") number(lists[token.level + 1]);
    if (token.type !== "list_item_open") continue;
    if (token.info) lists[token.level].push(token);
    const text = tokens[index + 1].type === "paragraph_open" && tokens[index + 2];
    const task = text && TASK.exec(text.content);
    if (!task) continue;
    text.content = text.content.slice(task[0].length);
    text.children.push(Object.assign(new Token("task", "input", 0), { meta: { isDone: task[1] !== " " } }));
    token.attrJoin("class", "task");
  }
}

export function blocks(parser) {
  const unless = (isText) => (rule, state, line, end, isSilent) =>
    state.level < DEEPEST &&
    rule(state, line, end, true) &&
    !isText(state, line, end, isSilent) &&
    rule(state, line, end, isSilent);
  wrapRule(parser, "list", INTERRUPTS.slice(0, 3), unless(isSign));
  wrapRule(parser, "blockquote", INTERRUPTS, unless(isComparison));
  wrapRule(parser, "heading", INTERRUPTS.slice(0, 3), unless(isEmptyOrCount));
  wrapRule(
    parser,
    "lheading",
    [],
    (rule, state, line, end) => !isNoTitle(state, line) && rule(state, line, end),
  );
  wrapRule(parser, "reference", [], noteDefinitions);
  parser.core.ruler.before("inline", "items", markItems);
  parser.renderer.rules.task = (tokens, index) =>
    tokens[index].meta.isDone
      ? '<input type="checkbox" disabled checked aria-label="Done">'
      : '<input type="checkbox" disabled aria-label="To do">';
}
