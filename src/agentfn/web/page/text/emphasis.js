// Which `*`, `_` and `~~` are emphasis. CommonMark also takes those of `2*3*4`, `*.py,*.js` and `__init__`.

// What a variable or a number is made of. Other scripts, such as Chinese, put emphasis between letters.
const OPERAND = String.raw`[\p{sc=Latin}\p{sc=Greek}\p{sc=Cyrillic}\p{N}]`;
const NEARBY = 60;

/** In a pattern, `§` stands for the run of marks that is being judged, and `Ω` for an operand. */
const anyOf = (...patterns) =>
  new RegExp(patterns.map(({ source }) => source.replaceAll("Ω", OPERAND)).join("|"), "u");

const NEVER_OPENS = [/§(\s|$)/, /§[)\]},;]/, /\\§/, /(Ω|[)\]}])§(Ω|[!-~])/u, /"§"|'§'/];
const NEVER_CLOSES = [/(\s|^)§/, /[([{]§/, /(Ω|[)\]}])§Ω/u, /"§"|'§'/];
const RULES = {
  double: { notOpening: anyOf(...NEVER_OPENS), notClosing: anyOf(...NEVER_CLOSES, /[/\\]§[/\\]/) },
  star: {
    notOpening: anyOf(...NEVER_OPENS, /(Ω|[.^=|)\]])§/u, /§([/\\_=?|]|\.(?!\.))/, /\p{L}§\d/u),
    notClosing: anyOf(...NEVER_CLOSES, /[/\\_=,^|-]§[^\s,]|[/\\_]§/, /§(Ω|[(\\]|\.Ω)/u),
  },
  underscore: {
    notOpening: anyOf(...NEVER_OPENS, /([\p{L}\p{N}./$@#=^)\]}]|Ω[-([:])§/u, /§[./\\{]/, /(^|[^*])\*§/),
    notClosing: anyOf(...NEVER_CLOSES, /[/\\]§/, /§([\p{L}\p{N}/\\({=]|[.*]Ω|\*\.)/u),
  },
};
// Bold may begin or end a word, as in `walk**ed**` and `**A**pple`.
const OPENS_IN_WORD = /\p{L}{2}§\p{L}+\*\*(?![\p{L}\p{N}(])/u;
const CLOSES_IN_WORD = /(^|[\s(])\*\*\p{L}+§\p{L}|(^|[\s\p{sc=Han}])\*\*\p{Lu}[\p{L}\p{N} ]*§\p{L}{2}/u;

/** Some marks can be told from emphasis only as a pair. `§` stands for each of the two. */
const NOT_A_PAIR = {
  "*": /\p{L}§\p{L}§\p{L}|[=＝] ?\p{L}+§\p{L}+§\p{L}|\p{L}§\p{L}+§\p{L}+ ?[=＝]/u, // 长*宽*高
  "**": anyOf(
    /§\/[^]*\/§/, // **/tests/**
    /\p{L}§\d[^]*\p{L}§\d/u, // 长**2 + 宽**2
  ),
  _: /§\w*_[^]*§|_\w*§[^§]*$/, // the first or the last word is a name
  __: /§[\w.]+§/,
};

const plain = (source, start, end) => source.slice(Math.max(start, 0), end).replaceAll("§", "¶");

function scan(source, start, limit) {
  let end = start;
  while (end < limit && source[end] === source[start]) end++;
  const run = { start, end, marks: source.slice(start, end) };
  const around = (reach) => `${plain(source, start - reach, start)}§${plain(source, end, end + reach)}`;
  const near = around(2);
  const rules = RULES[source[start] === "_" ? "underscore" : run.marks === "*" ? "star" : "double"];
  const allows = (never, inWord) =>
    run.marks.length <= 3 && (!never.test(near) || (run.marks === "**" && inWord.test(around(NEARBY))));
  // markdown-it keeps these two values with each mark, which is how `unpair` finds the runs.
  return {
    length: end - start,
    can_open: allows(rules.notOpening, OPENS_IN_WORD) && run,
    can_close: allows(rules.notClosing, CLOSES_IN_WORD) && run,
  };
}

function isEmphasis(source, opening, closing) {
  const inside =
    closing.start - opening.end > 2 * NEARBY
      ? `${plain(source, opening.end, opening.end + 2)} ${plain(source, closing.start - 2, closing.start)}`
      : plain(source, opening.end, closing.start);
  const before = plain(source, opening.start - 8, opening.start);
  const pair = `${before}§${inside}§${plain(source, closing.end, closing.end + 8)}`;
  return !NOT_A_PAIR[opening.marks]?.test(pair);
}

function unpair({ src, delimiters, tokens_meta: inLinks }) {
  for (const marks of [delimiters, ...inLinks.filter(Boolean).map((meta) => meta.delimiters)]) {
    for (const mark of marks) {
      if (mark.end >= 0 && !isEmphasis(src, mark.open, marks[mark.end].close)) mark.end = -1;
    }
  }
}

export function emphasis(parser) {
  parser.inline.State = class extends parser.inline.State {
    scanDelims(start) {
      return scan(this.src, start, this.posMax);
    }
  };
  parser.inline.ruler2.after("balance_pairs", "unpair", unpair);
}
